#ifndef FARSHORE_WORKER_TENSORFLOW_EAGER_OP_H_
#define FARSHORE_WORKER_TENSORFLOW_EAGER_OP_H_

#include <map>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/tensorflow.pb.h"
#include "farshore/v1/tensor.pb.h"

namespace farshore::model {

using TfAttrs = std::map<std::string, internal::v1::TfAttr>;

// Checks `op`, whose inputs have these dtypes, against its declaration. Returns
// its attributes in TensorFlow's form, with those that follow from the inputs.
absl::StatusOr<TfAttrs> CheckEagerOp(const internal::v1::TfOperation& declared,
                                     const v1::TensorOp& op,
                                     std::span<const v1::Dtype> inputs);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_EAGER_OP_H_
