#include "csrc/arguments.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "csrc/allocator.h"
#include "csrc/generator.h"

namespace farshore::extension {
namespace {

// See v1::TorchPlaceholder.
enum Placeholder : uint8_t { kInteger = 1, kNumber, kComplex, kDevice };

c10::TypeKind InnermostKind(c10::TypePtr type) {
  while (!type->containedTypes().empty()) type = type->containedType(0);
  return type->kind();
}

Operator Describe(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  Operator op{.handle = handle,
              .name = c10::toString(handle.operator_name()),
              .pointwise = handle.hasTag(at::Tag::pointwise)};
  // The numbers of these decide a shape.
  const bool numbers_decide =
      schema.name() == "aten::arange" || schema.name() == "aten::range";
  for (const c10::Argument& argument : schema.arguments()) {
    const c10::TypeKind kind = InnermostKind(argument.real_type());
    op.has_out |= argument.is_out();
    op.parameters.push_back(
        {.schema = &argument,
         .varies = !numbers_decide && (kind == c10::TypeKind::NumberType ||
                                       kind == c10::TypeKind::FloatType),
         .is_dtype = kind == c10::TypeKind::ScalarTypeType,
         .written = argument.alias_info() && argument.alias_info()->isWrite(),
         .on_host = argument.name() == "scalars" ||
                    argument.name().ends_with("_lengths")});
  }
  for (const c10::Argument& result : schema.returns()) {
    const auto same = std::ranges::find_if(
        schema.arguments(), [&](const c10::Argument& argument) {
          return result.alias_info() && argument.alias_info() &&
                 *argument.alias_info() == *result.alias_info();
        });
    op.returned_arguments.emplace_back();
    if (same != schema.arguments().end()) {
      op.returned_arguments.back() = same - schema.arguments().begin();
    }
  }
  return op;
}

// Leaving out defaults lets a worker run the call even if its PyTorch lacks the
// parameter.
bool IsDefault(const c10::IValue& value, const c10::Argument& parameter) {
  const std::optional<c10::IValue>& standard = parameter.default_value();
  if (!standard) return false;
  if (value.isNone()) return standard->isNone();
  if (value.isBool())
    return standard->isBool() && standard->toBool() == value.toBool();
  if (value.isInt())
    return standard->isInt() && standard->toInt() == value.toInt();
  return value.isString() && *standard == value;
}

}  // namespace

const Operator& Operator::Of(const c10::OperatorHandle& handle) {
  thread_local std::unordered_map<const c10::FunctionSchema*, Operator> known;
  auto found = known.find(&handle.schema());
  if (found == known.end())
    found = known.emplace(&handle.schema(), Describe(handle)).first;
  return found->second;
}

c10::DeviceIndex DeviceOf(c10::ArrayRef<c10::IValue> values) {
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().is_privateuseone()) {
      return value.toTensor().device().index();
    }
    if (value.isDevice() && value.toDevice().is_privateuseone())
      return value.toDevice().index();
    if (!value.isList()) continue;
    if (const c10::DeviceIndex index = DeviceOf(value.toListRef()); index >= 0)
      return index;
  }
  return -1;
}

Arguments::Arguments(const Operator& op, c10::ArrayRef<c10::IValue> values)
    : op_(op), values_(values), session_(&Session::At(DeviceOf(values))) {
  signature_.reserve(256);
  out_.Bytes(field::kOperationName, op.name);
  for (size_t i = 0; i < values.size(); ++i) {
    const Operator::Parameter& parameter = op.parameters[i];
    if (IsDefault(values[i], *parameter.schema)) continue;
    out_.Message(field::kOperationArguments, [&] {
      out_.Bytes(field::kValueName, parameter.schema->name());
      Write(values[i], parameter);
    });
  }
}

Call Arguments::TakeCall() {
  Call call{.variables = std::move(variables_)};
  for (const DeviceTensor& each : tensors_) {
    call.AddInput(BufferOf(each.tensor->storage()), OffsetOf(*each.tensor));
  }
  return call;
}

void Arguments::Write(const c10::IValue& value,
                      const Operator::Parameter& parameter) {
  Writer variables(variables_);
  if (value.isTensor()) {
    out_.Message(field::kValueTensor,
                 [&] { WriteTensor(value.toTensor(), parameter); });
  } else if (value.isInt() && parameter.is_dtype) {
    out_.Bytes(field::kValueDtype, NameOf(value.toScalarType()));
  } else if (value.isInt() && parameter.varies) {
    out_.Varint(field::kValuePlaceholder, kInteger);
    variables.Varint(field::kCallIntegers, Writer::ZigZag(value.toInt()));
  } else if (value.isInt()) {
    out_.Varint(field::kValueInteger, Writer::ZigZag(value.toInt()));
  } else if (value.isDouble() && parameter.varies) {
    out_.Varint(field::kValuePlaceholder, kNumber);
    variables.Double(field::kCallNumbers, value.toDouble());
  } else if (value.isDouble()) {
    out_.Double(field::kValueNumber, value.toDouble());
  } else if (value.isComplexDouble()) {
    out_.Varint(field::kValuePlaceholder, kComplex);
    variables.Double(field::kCallNumbers, value.toComplexDouble().real());
    variables.Double(field::kCallNumbers, value.toComplexDouble().imag());
  } else if (value.isBool()) {
    out_.Varint(field::kValueFlag, value.toBool());
  } else if (value.isList()) {
    out_.Message(field::kValueList, [&] { WriteList(value, parameter); });
  } else if (value.isString()) {
    out_.Bytes(field::kValueText, value.toStringView());
  } else if (value.isDevice()) {
    out_.Varint(field::kValuePlaceholder, kDevice);
  } else if (value.isGenerator()) {
    out_.Varint(field::kValueGenerator,
                NumberOf(value.toGenerator(), *session_));
  } else {
    TORCH_CHECK_NOT_IMPLEMENTED(value.isNone(), "farshore cannot send the ",
                                value.tagKind(), " ", parameter.schema->name(),
                                " of ", op_.name);
  }
}

void Arguments::WriteList(const c10::IValue& list,
                          const Operator::Parameter& parameter) {
  if (list.isIntList()) {
    out_.Message(field::kListIntegers, [&] {
      for (const c10::IValue& element : list.toListRef())
        out_.Raw(Writer::ZigZag(element.toInt()));
    });
    return;
  }
  for (const c10::IValue& element : list.toListRef()) {
    out_.Message(field::kListValues, [&] { Write(element, parameter); });
  }
}

void Arguments::WriteTensor(const at::Tensor& tensor,
                            const Operator::Parameter& parameter) {
  if (!tensor.defined()) return;
  if (tensor.device() == session_->device()) {
    Layout::Write(tensor, out_);
    if (tensor.requires_grad() && op_.name == "aten::_fused_sdp_choice") {
      out_.Flag(field::kTensorRequiresGrad, true);
    }
    tensors_.push_back({&tensor, &parameter});
    return;
  }
  TORCH_CHECK(tensor.is_cpu() && !parameter.written &&
                  (tensor.dim() == 0 || parameter.on_host),
              "Expected all tensors to be on the same device, but found at "
              "least two devices, ",
              session_->device(), " and ", tensor.device(),
              "! (when checking argument ", parameter.schema->name(), " of ",
              op_.name, ")");
  const bool plain =
      tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg();
  const at::Tensor host =
      plain ? tensor : tensor.resolve_conj().resolve_neg().contiguous();
  Layout::Write(host, out_);
  out_.Flag(field::kTensorOnHost, true);
  out_.Flag(field::kTensorWrappedNumber,
            tensor.unsafeGetTensorImpl()->is_wrapped_number());
  Writer(variables_)
      .Bytes(field::kCallData,
             {static_cast<const char*>(host.const_data_ptr()), host.nbytes()});
}

}  // namespace farshore::extension
