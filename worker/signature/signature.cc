#include "worker/signature/signature.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "worker/signature/cuda_types.h"
#include "worker/signature/numbers.h"

namespace farshore {

namespace {

using internal::v1::ShaderMember;

constexpr size_t kMaxNameBytes = 200;

// Lists the dtypes whose arrays may be passed for an array of `element`. For a
// non-numeric `element` the list stays empty, which accepts any dtype.
void ListCompatible(v1::Dtype element,
                    google::protobuf::RepeatedField<int>& dtypes) {
  const NumberType* wanted = NumberType::Of(element);
  if (!wanted) return;
  for (const NumberType& type : NumberType::All()) {
    const bool raw_bytes = type.dtype == v1::DTYPE_UINT8;
    const bool integers = type.integral() && wanted->integral();
    const bool pairs = type.kind == NumberType::Kind::kComplex &&
                       !wanted->integral() && type.size == 2 * wanted->size;
    // NumPy has no bfloat16, so arrays hold its bits.
    const bool bits =
        type.dtype == v1::DTYPE_UINT16 && element == v1::DTYPE_BFLOAT16;
    if (&type == wanted || raw_bytes || integers || pairs || bits) {
      dtypes.Add(type.dtype);
    }
  }
}

void AcceptBuffers(v1::Dtype element, v1::KernelParameter& parameter) {
  parameter.set_takes_buffer(true);
  ListCompatible(element, *parameter.mutable_buffer_dtypes());
}

void AcceptNumbers(const NumberType& wanted, v1::KernelParameter& parameter) {
  parameter.set_dtype(wanted.dtype);
  *parameter.mutable_numbers() = wanted.Range();
  auto& dtypes = *parameter.mutable_scalar_dtypes();
  ListCompatible(wanted.dtype, dtypes);
  dtypes.erase(
      std::remove_if(
          dtypes.begin(), dtypes.end(),
          [&](int dtype) {
            return NumberType::Of(static_cast<v1::Dtype>(dtype))->size !=
                   wanted.size;
          }),
      dtypes.end());
}

// A pointer also takes an address as a number, such as 0.
void AcceptPointers(v1::Dtype element, v1::KernelParameter& parameter) {
  AcceptBuffers(element, parameter);
  AcceptNumbers(*NumberType::Of(v1::DTYPE_UINT64), parameter);
}

void AcceptAsCuda(const CudaType& type, v1::KernelParameter& parameter) {
  const bool address_sized = parameter.size() == sizeof(uint64_t);
  if (type.pointer && address_sized) {
    return AcceptPointers(type.dtype, parameter);
  }
  const NumberType* number = NumberType::Of(type.dtype);
  if (type.scalar && number->size == parameter.size()) {
    AcceptNumbers(*number, parameter);
    if (type.any_sign) {
      auto& range = *parameter.mutable_numbers();
      range.set_least(-range.limit() / 2);
    }
  } else {
    ListCompatible(type.dtype, *parameter.mutable_scalar_dtypes());
  }
  // An 8-byte integer or struct may be meant to hold an address.
  parameter.set_takes_buffer(address_sized &&
                             (!number || (type.scalar && number->integral())));
}

v1::KernelParameter& AddParameter(std::string_view name, std::string_view type,
                                  uint64_t size, v1::KernelSignature& to) {
  v1::KernelParameter& parameter = *to.add_parameters();
  parameter.set_name(CleanText(name, kMaxNameBytes));
  parameter.set_type(type.empty() && size > 0
                         ? absl::StrCat(size, " bytes of an unknown type")
                         : CleanText(type, kMaxNameBytes));
  parameter.set_size(size);
  parameter.set_padded_size(size);
  return parameter;
}

void AddMembers(const internal::v1::ShaderBlock& block, bool takes_addresses,
                v1::KernelSignature& to) {
  for (const ShaderMember& member : block.members()) {
    v1::KernelParameter& parameter =
        AddParameter(member.name(), member.type(), member.size(), to);
    parameter.set_padded_size(std::max(member.size(), member.padded_size()));
    parameter.set_takes_buffer(takes_addresses);
    if (member.form() == ShaderMember::FORM_POINTER) {
      AcceptPointers(member.dtype(), parameter);
    } else if (const NumberType* number = NumberType::Of(member.dtype());
               number && member.form() == ShaderMember::FORM_SCALAR) {
      AcceptNumbers(*number, parameter);
    } else {
      ListCompatible(member.dtype(), *parameter.mutable_scalar_dtypes());
    }
    if (&member != &block.members(0)) continue;
    v1::KernelParameter::Block& whole = *parameter.mutable_block();
    whole.set_members(block.members_size());
    whole.set_size(block.size());
    whole.set_padded_size(std::max(block.size(), block.padded_size()));
  }
}

}  // namespace

v1::KernelSignature CudaSignature(const internal::v1::CompiledProgram& program,
                                  std::span<const size_t> sizes) {
  const CudaPrototype prototype = Demangle(program.entry());
  v1::KernelSignature signature;
  signature.set_name(CleanText(prototype.name, kMaxNameBytes));
  for (int i = 0; const size_t size : sizes) {
    internal::v1::CudaParameter declared;
    if (program.parameters().size() == std::ssize(sizes)) {
      declared = program.parameters(i);
    } else if (prototype.types.size() == sizes.size()) {
      declared.set_type(prototype.types[i]);
    }
    AcceptAsCuda(
        ParseCudaType(declared.type()),
        AddParameter(declared.name(), declared.type(), size, signature));
    ++i;
  }
  return signature;
}

v1::KernelSignature ShaderSignature(
    std::string_view entry, const internal::v1::ShaderInterface& shader) {
  v1::KernelSignature signature;
  signature.set_name(CleanText(entry, kMaxNameBytes));
  *signature.mutable_threads() = shader.threads();
  for (const internal::v1::ShaderBinding& binding : shader.bindings()) {
    if (binding.has_uniform() || binding.has_image()) continue;
    const ShaderMember& storage = binding.storage();
    AcceptBuffers(storage.dtype(),
                  AddParameter(storage.name(), storage.type(), 0, signature));
  }
  signature.set_bindings(signature.parameters_size());
  for (const internal::v1::ShaderBinding& binding : shader.bindings()) {
    AddMembers(binding.uniform(), shader.takes_addresses(), signature);
  }
  AddMembers(shader.push_constants(), shader.takes_addresses(), signature);
  return signature;
}

}  // namespace farshore
