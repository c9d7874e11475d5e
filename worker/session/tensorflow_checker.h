#ifndef FARSHORE_WORKER_SESSION_TENSORFLOW_CHECKER_H_
#define FARSHORE_WORKER_SESSION_TENSORFLOW_CHECKER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "worker/session/tensor_checker.h"
#include "worker/tensorflow/host.h"

namespace farshore {

// An operation that has passed its checks, and whose outputs and result only
// the session's model::Host can tell.
struct HostCall {
  std::vector<std::shared_ptr<const HeldTensor>> inputs;
  // Of a TensorOp.
  model::TfAttrs attrs;
};

struct HostAnswer {
  v1::OpResult result;
  model::Values outputs;
};

// Whether an operation is checked in two parts, around a HostCall.
bool IsHostCall(const v1::Op& op);

// Whether checking an operation takes the worker's model::Library.
bool NeedsLibrary(const v1::Op& op);

// Checks one operation that IsHostCall names.
struct TensorFlowChecker {
  // Null unless the batch NeedsLibrary.
  const model::Library* library;
  HandleTable& handles;
  TensorChecker& tensors;
  const HandleTable::Position at;

  // Changes no handles.
  absl::StatusOr<HostCall> Prepare(const v1::Op& op) const;
  // Makes the outputs' tensors, and returns the size of the result.
  absl::StatusOr<uint64_t> Accept(const v1::Op& op,
                                  const HostAnswer& answer) const;
};

// What an error of such an operation, or of a ModelLoad, starts with.
std::string ContextOfCall(const v1::Op& op);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_TENSORFLOW_CHECKER_H_
