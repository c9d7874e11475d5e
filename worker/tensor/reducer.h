#ifndef FARSHORE_WORKER_TENSOR_REDUCER_H_
#define FARSHORE_WORKER_TENSOR_REDUCER_H_

#include <cstdint>

#include "farshore/v1/texture.pb.h"
#include "protocol/texture_format.h"
#include "worker/tensor/step.h"

namespace farshore::tensor {

// A reduction's source, which has been checked against its buffer.
struct Texels {
  uint32_t buffer = 0;
  uint64_t offset = 0;
  TextureFormat format;
  int64_t width = 0;
  int64_t height = 0;
};

absl::StatusOr<TextureFormat> FormatOfElements(Dtype dtype);

// Adds the single launch of `op`, and returns how many bytes it writes.
absl::StatusOr<uint64_t> PlanReduce(const v1::Reduce& op, const Texels& source,
                                    Step& step);
// PlanReduce's checks and size, without a device.
absl::StatusOr<uint64_t> InferReduce(const v1::Reduce& op,
                                     const Texels& source);

// Refuses a dtype that cannot hold every value of the format, unless a `load`
// expression converts the values.
absl::Status CheckReducedDtype(const v1::Reduce& op,
                               const TextureFormat& format);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_REDUCER_H_
