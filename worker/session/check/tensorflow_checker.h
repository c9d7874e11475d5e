#ifndef FARSHORE_WORKER_SESSION_CHECK_TENSORFLOW_CHECKER_H_
#define FARSHORE_WORKER_SESSION_CHECK_TENSORFLOW_CHECKER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "worker/session/check/tensor_checker.h"
#include "worker/tensorflow/host.h"

namespace farshore {

// A checked operation that has to run in the session's model::Host before its
// outputs and result are known.
struct HostCall {
  std::vector<std::shared_ptr<const HeldTensor>> inputs;
  // Set only for a TensorOp.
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

// Checks one operation for which IsHostCall is true.
struct TensorFlowChecker {
  // Null unless NeedsLibrary is true for one of the batch's operations.
  const model::Library* library;
  HandleTable& handles;
  TensorChecker& tensors;
  const HandleTable::Position at;

  // The check before the call. Changes no handles.
  absl::StatusOr<HostCall> Prepare(const v1::Op& op) const;
  // After the call: creates the output tensors, and returns the result's size.
  absl::StatusOr<uint64_t> Accept(const v1::Op& op,
                                  const HostAnswer& answer) const;
};

// The prefix for the errors of a host call or a ModelLoad, such as "model 3".
std::string ContextOfCall(const v1::Op& op);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_TENSORFLOW_CHECKER_H_
