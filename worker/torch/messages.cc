#include "worker/torch/messages.h"

#include <vector>

#include "protocol/errors.h"

namespace farshore::pytorch {
namespace {

template <typename Repeated>
auto VectorOf(const Repeated& field) {
  return std::vector(field.begin(), field.end());
}

Layout LayoutOf(const v1::TorchTensor& tensor) {
  return {.dtype = tensor.dtype(),
          .sizes = VectorOf(tensor.sizes()),
          .strides = VectorOf(tensor.strides()),
          .conjugate = tensor.conjugate(),
          .negative = tensor.negative(),
          .requires_grad = tensor.requires_grad(),
          .on_host = tensor.on_host(),
          .wrapped_number = tensor.wrapped_number()};
}

Value::Kind KindOf(v1::TorchPlaceholder placeholder) {
  switch (placeholder) {
    case v1::TORCH_PLACEHOLDER_INTEGER:
      return Value::Kind::kNextInteger;
    case v1::TORCH_PLACEHOLDER_NUMBER:
      return Value::Kind::kNextNumber;
    case v1::TORCH_PLACEHOLDER_COMPLEX:
      return Value::Kind::kNextComplex;
    case v1::TORCH_PLACEHOLDER_DEVICE:
      return Value::Kind::kDevice;
    default:
      return Value::Kind::kNone;
  }
}

Value ValueOf(const v1::TorchValue& value) {
  using enum Value::Kind;
  switch (value.kind_case()) {
    case v1::TorchValue::KIND_NOT_SET:
      break;
    case v1::TorchValue::kTensor:
      return {.kind = kTensor, .tensor = LayoutOf(value.tensor())};
    case v1::TorchValue::kFlag:
      return {.kind = kFlag, .integer = value.flag()};
    case v1::TorchValue::kInteger:
      return {.kind = kInteger, .integer = value.integer()};
    case v1::TorchValue::kNumber:
      return {.kind = kNumber, .number = value.number()};
    case v1::TorchValue::kText:
      return {.kind = kText, .text = value.text()};
    case v1::TorchValue::kDtype:
      return {.kind = kDtype, .text = value.dtype()};
    case v1::TorchValue::kGenerator:
      return {.kind = kGenerator, .integer = value.generator()};
    case v1::TorchValue::kPlaceholder:
      return {.kind = KindOf(value.placeholder())};
    case v1::TorchValue::kList: {
      Value list{.kind = kList};
      for (const v1::TorchValue& element : value.list().values()) {
        list.list.push_back(ValueOf(element));
      }
      for (const int64_t integer : value.list().integers()) {
        list.list.push_back({.kind = kInteger, .integer = integer});
      }
      return list;
    }
  }
  return {};
}

void WriteLayout(const Layout& layout, v1::TorchTensor& tensor) {
  tensor.set_dtype(layout.dtype);
  tensor.mutable_sizes()->Add(layout.sizes.begin(), layout.sizes.end());
  tensor.mutable_strides()->Add(layout.strides.begin(), layout.strides.end());
  tensor.set_conjugate(layout.conjugate);
  tensor.set_negative(layout.negative);
}

void WriteResult(const Value& value, v1::TorchValue& message) {
  using enum Value::Kind;
  if (value.kind == kTensor)
    WriteLayout(value.tensor, *message.mutable_tensor());
  if (value.kind == kFlag) message.set_flag(value.integer != 0);
  if (value.kind == kInteger) message.set_integer(value.integer);
  if (value.kind == kNumber) message.set_number(value.number);
  if (value.kind != kList) return;
  v1::TorchList& list = *message.mutable_list();
  for (const Value& element : value.list)
    WriteResult(element, *list.add_values());
}

absl::StatusCode CodeOfType(Error::Type type) {
  switch (type) {
    case Error::Type::kValue:
      return absl::StatusCode::kInvalidArgument;
    case Error::Type::kIndex:
      return absl::StatusCode::kOutOfRange;
    case Error::Type::kType:
      return absl::StatusCode::kFailedPrecondition;
    case Error::Type::kNotImplemented:
      return absl::StatusCode::kUnimplemented;
    case Error::Type::kLinAlg:
      return absl::StatusCode::kAborted;
    case Error::Type::kOutOfMemory:
      return absl::StatusCode::kResourceExhausted;
    case Error::Type::kRuntime:
      break;
  }
  return absl::StatusCode::kUnknown;
}

}  // namespace

OperationSpec FromMessage(const v1::TorchOperation& operation) {
  OperationSpec spec{.name = operation.name()};
  for (const v1::TorchValue& argument : operation.arguments()) {
    spec.arguments.emplace_back(ValueOf(argument)).name = argument.name();
  }
  for (const v1::TorchTensor& result : operation.results()) {
    spec.results.push_back(LayoutOf(result));
  }
  return spec;
}

GraphSpec FromMessage(const v1::TorchGraph& graph) {
  GraphSpec spec{.inputs = VectorOf(graph.inputs()),
                 .outputs = VectorOf(graph.outputs())};
  for (const v1::TorchOperation& operation : graph.operations()) {
    spec.operations.push_back(FromMessage(operation));
  }
  for (const v1::TorchCall& call : graph.calls()) {
    spec.steps.push_back({.operation = call.definition(),
                          .buffers = VectorOf(call.buffers()),
                          .offsets = VectorOf(call.offsets()),
                          .numbers = VectorOf(call.numbers()),
                          .integers = VectorOf(call.integers()),
                          .data = VectorOf(call.data()),
                          .sizes = VectorOf(call.sizes())});
  }
  return spec;
}

v1::TorchResults ToMessage(const Report& report) {
  v1::TorchResults results;
  for (const Value& value : report.values) {
    WriteResult(value, *results.add_values());
  }
  for (const Layout& layout : report.written) {
    WriteLayout(layout, *results.add_written());
  }
  return results;
}

absl::Status ToStatus(const Error& error) {
  return WithReason({CodeOfType(error.type), error.message},
                    error.type == Error::Type::kOutOfMemory
                        ? v1::ERROR_REASON_OUT_OF_MEMORY
                        : v1::ERROR_REASON_TORCH_FAILED);
}

}  // namespace farshore::pytorch
