#ifndef FARSHORE_WORKER_SESSION_CHECK_TORCH_CHECKER_H_
#define FARSHORE_WORKER_SESSION_CHECK_TORCH_CHECKER_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "farshore/v1/torch.pb.h"
#include "worker/session/check/handle_table.h"

namespace farshore {

// Checks the numbers in PyTorch's operations. Only the executor has the
// operators' schemas, so it checks their arguments and layouts.
//
// Each method returns how many bytes the operation may add to the reply.
struct TorchChecker {
  absl::StatusOr<uint64_t> Check(const v1::TorchDefine& op) const;
  absl::StatusOr<uint64_t> Check(const v1::TorchCall& op) const;
  absl::StatusOr<uint64_t> Check(const v1::TorchResize& op) const;
  absl::StatusOr<uint64_t> Check(const v1::TorchSettings&) const { return 0; }
  absl::StatusOr<uint64_t> Check(const v1::TorchGenerator& op) const;
  absl::StatusOr<uint64_t> Check(const v1::TorchEvent& op) const;
  absl::StatusOr<uint64_t> Check(const v1::TorchQuery& op) const;

  HandleTable& handles;
  HandleTable::Position at;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_TORCH_CHECKER_H_
