#ifndef FARSHORE_WORKER_TORCH_MESSAGES_H_
#define FARSHORE_WORKER_TORCH_MESSAGES_H_

// Converts between the contract's messages and the module's plain types.

#include "absl/status/status.h"
#include "farshore/v1/torch.pb.h"
#include "worker/torch/module/module.h"

namespace farshore::pytorch {

OperationSpec FromMessage(const v1::TorchOperation& operation);
GraphSpec FromMessage(const v1::TorchGraph& graph);
v1::TorchResults ToMessage(const Report& report);
absl::Status ToStatus(const Error& error);

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MESSAGES_H_
