#include "worker/signature/arguments.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/names.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/op_fields.h"
#include "worker/signature/numbers.h"
#include "worker/signature/tensor_map.h"

namespace farshore {

namespace {

// An empty list accepts every dtype, and every list accepts untyped bytes.
bool Lists(const google::protobuf::RepeatedField<int>& dtypes,
           v1::Dtype dtype) {
  return dtype == v1::DTYPE_UNSPECIFIED || dtypes.empty() ||
         std::ranges::find(dtypes, dtype) != dtypes.end();
}

v1::Dtype ScalarDtype(const v1::Arg& arg) {
  switch (arg.value_case()) {
    case v1::Arg::kI32:
      return v1::DTYPE_INT32;
    case v1::Arg::kU32:
      return v1::DTYPE_UINT32;
    case v1::Arg::kI64:
      return v1::DTYPE_INT64;
    case v1::Arg::kU64:
      return v1::DTYPE_UINT64;
    case v1::Arg::kF32:
      return v1::DTYPE_FLOAT32;
    case v1::Arg::kF64:
      return v1::DTYPE_FLOAT64;
    default:
      return arg.dtype();
  }
}

// `room` is a parameter or a block.
bool HasRoom(const auto& room, size_t bytes) {
  return bytes >= room.size() && bytes <= room.padded_size();
}

bool FillsBlock(const v1::Arg& arg, const v1::KernelParameter& first) {
  return arg.has_raw() && arg.dtype() == v1::DTYPE_UNSPECIFIED &&
         first.has_block() && !HasRoom(first, arg.raw().size()) &&
         HasRoom(first.block(), arg.raw().size());
}

absl::Status WrongCount(const v1::KernelSignature& signature,
                        const v1::ProgramExec& launch) {
  const auto name = [](std::string* out, const v1::KernelParameter& parameter) {
    absl::StrAppend(out, parameter.name(), parameter.name().empty() ? "" : ": ",
                    parameter.type());
  };
  const auto buffers =
      std::ranges::count_if(launch.args(), &v1::Arg::has_buffer);
  return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                 Quoted(signature.name()), " takes ",
                 signature.parameters_size(), " arguments (",
                 absl::StrJoin(signature.parameters(), ", ", name),
                 "), and the launch has ", launch.args_size(), ", of which ",
                 buffers, buffers == 1 ? " is a buffer" : " are buffers");
}

}  // namespace

absl::Status ArgumentSlot::Mismatch(std::string_view given) const {
  const std::string& name = parameter_->name();
  return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                 Quoted(signature_->name()), " takes ", parameter_->type(),
                 name.empty() ? "" : absl::StrCat(" for ", Quoted(name)),
                 ", and argument ", index_, " is ", given);
}

absl::Status ArgumentSlot::CheckBuffer(const v1::Arg& arg) const {
  if (arg.has_tensor_map()) {
    return parameter_->size() == kTensorMapBytes ? absl::OkStatus()
                                                 : Mismatch("a tensor map");
  }
  if (!parameter_->takes_buffer()) return Mismatch("a buffer");
  if (Lists(parameter_->buffer_dtypes(), arg.dtype())) return absl::OkStatus();
  return Mismatch(absl::StrCat("an array of ", NameOf(arg.dtype()),
                               "; convert it, or pass a view of its bytes"));
}

absl::StatusOr<std::string> ArgumentSlot::EncodeNumber(
    long double value) const {
  if (parameter_->has_numbers() && Fits(value, parameter_->numbers())) {
    return NumberType::Of(parameter_->dtype())->Encode(value);
  }
  const bool whole = value == std::trunc(value) && std::abs(value) < 1e20;
  return Mismatch(absl::StrCat(
      "the number ", absl::StrFormat("%.*Lg", whole ? 20 : 15, value),
      parameter_->has_numbers() ? ", which does not fit"
                                : "; pass a typed scalar, or bytes"));
}

absl::StatusOr<std::string> ArgumentSlot::Encode(const v1::Arg& arg) const {
  if (arg.has_texture()) {
    // A CUDA kernel takes a texture as a 64-bit handle.
    if (!parameter_ ||
        (parameter_->takes_buffer() && parameter_->buffer_dtypes().empty())) {
      return "";
    }
    return Mismatch("a texture");
  }
  if (arg.has_integer()) return EncodeNumber(arg.integer());
  if (arg.has_number()) return EncodeNumber(arg.number());

  std::string bytes = ScalarBytes(arg);
  const v1::Dtype dtype = ScalarDtype(arg);
  if (whole_block_ && HasRoom(parameter_->block(), bytes.size())) {
    bytes.resize(parameter_->block().size());
    return bytes;
  }
  const bool sized = !whole_block_ && HasRoom(*parameter_, bytes.size());
  if (sized && Lists(parameter_->scalar_dtypes(), dtype)) {
    // An integer of the other signedness keeps its value. Only a `u32` may be
    // raw bits, which the CLOUD protocol and 0.2.0's Python client rely on.
    const NumberType* given = NumberType::Of(dtype);
    if (given && given->integral() && parameter_->numbers().whole() &&
        given->size == bytes.size() && !arg.has_u32()) {
      return EncodeNumber(given->Decode(bytes));
    }
    bytes.resize(parameter_->size());
    return bytes;
  }
  const std::string type =
      dtype == v1::DTYPE_UNSPECIFIED ? "raw" : NameOf(dtype);
  if (sized) return Mismatch(type);
  return Mismatch(absl::StrCat(
      type, ", of ", bytes.size(), " bytes, where it takes ",
      whole_block_ ? parameter_->block().size() : parameter_->size(),
      " bytes"));
}

absl::StatusOr<ArgumentSlots> MatchArguments(
    const v1::KernelSignature& signature, const v1::ProgramExec& launch) {
  const bool shader = !signature.threads().empty();
  const int bindings = static_cast<int>(signature.bindings());
  int next_binding = 0;
  int next = bindings;
  ArgumentSlots slots;
  for (int index = 0; const v1::Arg& arg : launch.args()) {
    const v1::KernelParameter* parameter = nullptr;
    bool whole_block = false;
    if (arg.has_buffer() && next_binding < bindings) {
      parameter = &signature.parameters(next_binding++);
    } else if (!shader || !arg.has_texture()) {
      if (next >= signature.parameters_size()) {
        return WrongCount(signature, launch);
      }
      parameter = &signature.parameters(next);
      whole_block = FillsBlock(arg, *parameter);
      next += whole_block ? static_cast<int>(parameter->block().members()) : 1;
    }
    slots.emplace_back(signature, index++, parameter, whole_block);
  }
  if (next_binding < bindings || next < signature.parameters_size()) {
    return WrongCount(signature, launch);
  }
  return slots;
}

absl::Status CheckWorkgroupSize(const v1::KernelSignature& signature,
                                absl::Span<const uint32_t> threads) {
  if (threads.empty()) return absl::OkStatus();
  for (int i = 0; i < signature.threads_size(); ++i) {
    if (signature.threads(i) == (i < std::ssize(threads) ? threads[i] : 1))
      continue;
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                   Quoted(signature.name()), " declares workgroups of [",
                   absl::StrJoin(signature.threads(), ", "),
                   "], and the launch asks for [", absl::StrJoin(threads, ", "),
                   "]; a shader runs only with the size that it declares");
  }
  return absl::OkStatus();
}

}  // namespace farshore
