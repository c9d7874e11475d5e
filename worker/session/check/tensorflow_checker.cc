#include "worker/session/check/tensorflow_checker.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

using tensor::InvalidOp;

std::vector<uint32_t> InputsOf(const v1::Op& op) {
  std::vector inputs(op.tensor_op().inputs().begin(),
                     op.tensor_op().inputs().end());
  for (const v1::NamedTensor& input : op.model_run().inputs()) {
    inputs.push_back(input.tensor());
  }
  return inputs;
}

absl::Status CheckRun(const v1::ModelRun& op, const HandleTable& handles) {
  ABSL_RETURN_IF_ERROR(CheckKnown(op));
  for (const auto* list : {&op.inputs(), &op.outputs()}) {
    for (const v1::NamedTensor& each : *list) {
      ABSL_RETURN_IF_ERROR(CheckKnown(each));
    }
  }
  if (op.outputs().empty()) return InvalidOp("it needs at least one output");
  return handles.Find({ObjectKind::kModel, op.model()}).status();
}

absl::Status CheckOperation(const v1::TensorOp& op,
                            const model::Library& library, HostCall& call) {
  ABSL_RETURN_IF_ERROR(CheckKnown(op));
  const absl::Status present = library.Check();
  const auto declared = library.operations.find(op.name());
  if (declared == library.operations.end() && !op.on_tensorflow()) {
    return InvalidOp(tensor::NoSuchOperation(op.name()).message(),
                     present.ok() ? "" : ", and ", present.message());
  }
  ABSL_RETURN_IF_ERROR(present);
  if (declared == library.operations.end()) {
    return InvalidOp("TensorFlow ", library.info.version(),
                     " has no such operation");
  }
  std::vector<v1::Dtype> dtypes;
  dtypes.reserve(call.inputs.size());
  for (const auto& input : call.inputs) dtypes.push_back(input->tensor.dtype);
  ABSL_ASSIGN_OR_RETURN(call.attrs,
                        model::CheckEagerOp(declared->second, op, dtypes));
  return absl::OkStatus();
}

}  // namespace

bool IsHostCall(const v1::Op& op) {
  if (!op.has_tensor_op()) return op.has_model_run() || op.has_model_describe();
  return op.tensor_op().on_tensorflow() ||
         !tensor::HasKernel(op.tensor_op().name());
}

bool NeedsLibrary(const v1::Op& op) {
  return op.tensor_list().tensorflow() ||
         (IsHostCall(op) && !op.has_model_describe());
}

std::string ContextOfCall(const v1::Op& op) {
  if (op.has_tensor_op()) return CleanText(op.tensor_op().name(), 100);
  return absl::StrCat("model ",
                      std::max({op.model_load().model(), op.model_run().model(),
                                op.model_describe().model()}));
}

absl::StatusOr<HostCall> TensorFlowChecker::Prepare(const v1::Op& op) const {
  const std::vector<uint32_t> inputs = InputsOf(op);
  const auto outputs = Describe(op).creates;
  if (std::cmp_greater(std::max(inputs.size(), outputs.size()), kMaxOperands)) {
    return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "it has more than ",
                   kMaxOperands, " inputs or outputs");
  }
  HostCall call;
  uint64_t bytes = 0;
  for (const uint32_t number : inputs) {
    ABSL_ASSIGN_OR_RETURN(const TensorEntry entry, tensors.Use(number));
    bytes += call.inputs.emplace_back(entry.held)->region.size;
  }
  if (op.has_tensor_op()) {
    ABSL_RETURN_IF_ERROR(CheckOperation(op.tensor_op(), *library, call));
  } else if (op.has_model_run()) {
    ABSL_RETURN_IF_ERROR(CheckRun(op.model_run(), handles));
  } else {
    ABSL_RETURN_IF_ERROR(CheckKnown(op.model_describe()));
    ABSL_RETURN_IF_ERROR(
        handles.Find({ObjectKind::kModel, op.model_describe().model()})
            .status());
  }
  if (bytes > kMaxTensorFlowBytes) {
    return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "its inputs have ",
                   FormatBytes(bytes), ", and TensorFlow is given at most ",
                   FormatBytes(kMaxTensorFlowBytes));
  }
  // The call may change a variable, so test its output handles beforehand.
  const absl::Cleanup undo = [&] { handles.RollBack(at); };
  for (const ObjectId& output : outputs) {
    ABSL_RETURN_IF_ERROR(handles.Add(at, output));
  }
  return call;
}

absl::StatusOr<uint64_t> TensorFlowChecker::Accept(
    const v1::Op& op, const HostAnswer& answer) const {
  const auto numbers = Describe(op).creates;
  if (numbers.size() != answer.outputs.size()) {
    return InvalidOp("it has ", answer.outputs.size(),
                     " outputs, and is given numbers for ", numbers.size());
  }
  internal::v1::LoweredStep& step = tensors.NewStep();
  step.set_provisional(true);
  v1::OpResult& result = *step.mutable_result() = answer.result;
  if (!op.has_model_describe()) {
    result.set_ran_on(library->info.gpu() ? "tensorflow:gpu"
                                          : "tensorflow:cpu");
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(
        *result.add_tensors(),
        tensors.Allocate(numbers[i].second, answer.outputs[i]));
  }
  constexpr uint64_t kEnvelopeBytes = 32;
  return kEnvelopeBytes + result.ByteSizeLong();
}

}  // namespace farshore
