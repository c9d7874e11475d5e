#ifndef FARSHORE_WORKER_SIGNATURE_ARGUMENTS_H_
#define FARSHORE_WORKER_SIGNATURE_ARGUMENTS_H_

// Checks a launch against its kernel's signature, once for both back ends. All
// errors are ERROR_REASON_BAD_ARGUMENTS.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "farshore/v1/kernel.pb.h"
#include "farshore/v1/ops.pb.h"

namespace farshore {

// Where one argument of a launch goes. The signature must outlive it.
class ArgumentSlot {
 public:
  // `parameter` is null for a shader's texture. With `whole_block`, the
  // argument fills the whole block whose first member is `parameter`.
  ArgumentSlot(const v1::KernelSignature& signature, int index,
               const v1::KernelParameter* parameter, bool whole_block)
      : signature_(&signature),
        parameter_(parameter),
        index_(index),
        whole_block_(whole_block) {}

  absl::Status CheckBuffer(const v1::Arg& arg) const;
  // Encodes an argument that is not a buffer, to exactly the size of its
  // parameter or block. Empty for a texture.
  absl::StatusOr<std::string> Encode(const v1::Arg& arg) const;

 private:
  absl::StatusOr<std::string> EncodeNumber(long double value) const;
  absl::Status Mismatch(std::string_view given) const;

  const v1::KernelSignature* signature_;
  const v1::KernelParameter* parameter_;
  int index_;
  bool whole_block_;
};

using ArgumentSlots = absl::InlinedVector<ArgumentSlot, 8>;

// One slot for each argument, if they fill all the parameters.
absl::StatusOr<ArgumentSlots> MatchArguments(
    const v1::KernelSignature& signature, const v1::ProgramExec& launch);

// Refuses a workgroup size that differs from a shader's own.
absl::Status CheckWorkgroupSize(const v1::KernelSignature& signature,
                                absl::Span<const uint32_t> threads);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_ARGUMENTS_H_
