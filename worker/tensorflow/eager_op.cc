#include "worker/tensorflow/eager_op.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/names.h"
#include "common/text.h"
#include "worker/tensor/operation.h"
#include "worker/tensor/tensor.h"
#include "worker/tensorflow/dtypes.h"
#include "worker/tensorflow/library.h"

namespace farshore::model {
namespace {

using internal::v1::TfAttr;
using internal::v1::TfOperation;
using tensor::InvalidOp;

// Splits a list attribute into scalar attributes. A scalar becomes a list of
// one, and so does a list of integers if `type` is "shape".
std::vector<v1::Attr> ItemsOf(const v1::Attr& value, std::string_view type) {
  if (value.has_ints() && type == "shape") return {value};
  std::vector<v1::Attr> items;
  const auto next = [&]() -> v1::Attr& { return items.emplace_back(); };
  for (const int64_t each : value.ints().values()) next().set_i(each);
  for (const double each : value.floats().values()) next().set_f(each);
  for (const bool each : value.bools().values()) next().set_b(each);
  for (const std::string& each : value.strings().values()) next().set_s(each);
  for (const int each : value.dtypes().values()) {
    next().set_dtype(static_cast<v1::Dtype>(each));
  }
  for (const auto& each : value.shapes().values())
    *next().mutable_ints() = each;
  if (value.value_case() < v1::Attr::kInts) next() = value;
  return items;
}

std::optional<TfAttr> ScalarOf(const v1::Attr& value, std::string_view type) {
  TfAttr attr;
  if (type == "int" && value.has_i()) attr.set_i(value.i());
  if (type == "float" && value.has_i())
    attr.set_f(static_cast<float>(value.i()));
  if (type == "float" && value.has_f())
    attr.set_f(static_cast<float>(value.f()));
  if (type == "bool" && value.has_b()) attr.set_b(value.b());
  if (type == "string" && value.has_s()) attr.set_s(value.s());
  if (const int dtype =
          TfNumberOf(ValueNamed<v1::Dtype>(value.s()).value_or(value.dtype()));
      type == "type" && dtype != 0) {
    attr.set_type(dtype);
  }
  if (type == "shape" && (value.has_ints() || value.has_i())) {
    internal::v1::TfShape& shape = *attr.mutable_shape();
    for (const v1::Attr& size : ItemsOf(value, "int")) {
      shape.add_dimensions()->set_size(size.i());
    }
  }
  if (attr.value_case() == TfAttr::VALUE_NOT_SET) return std::nullopt;
  return attr;
}

std::optional<TfAttr> ValueOf(const v1::Attr& value, std::string_view type) {
  if (!value.unknown_fields().empty()) return std::nullopt;
  if (!absl::ConsumePrefix(&type, "list(")) return ScalarOf(value, type);
  type.remove_suffix(1);
  TfAttr attr;
  TfAttr::List& list = *attr.mutable_list();
  if (value.has_ints() && value.ints().values().empty()) return attr;
  for (const v1::Attr& given : ItemsOf(value, type)) {
    const std::optional<TfAttr> item = ScalarOf(given, type);
    if (!item) return std::nullopt;
    if (item->has_i()) list.add_i(item->i());
    if (item->has_f()) list.add_f(item->f());
    if (item->has_b()) list.add_b(item->b());
    if (item->has_s()) list.add_s(item->s());
    if (item->has_type()) list.add_type(item->type());
    if (item->has_shape()) *list.add_shape() = item->shape();
  }
  return attr;
}

template <typename Named>
std::string NamesIn(const google::protobuf::RepeatedPtrField<Named>& list) {
  return absl::StrJoin(list, ", ", [](std::string* out, const Named& each) {
    *out += each.name();
  });
}

// How many tensors an argument takes. Nothing for a list of unknown length.
std::optional<int64_t> LengthOf(const TfOperation::Argument& argument,
                                const TfAttrs& attrs) {
  if (const auto count = attrs.find(argument.number_attr());
      count != attrs.end()) {
    return std::clamp<int64_t>(count->second.i(), 0, INT32_MAX);
  }
  if (const auto types = attrs.find(argument.type_list_attr());
      types != attrs.end()) {
    return types->second.list().type_size();
  }
  if (argument.number_attr().empty() && argument.type_list_attr().empty()) {
    return 1;
  }
  return std::nullopt;
}

// Infers attributes, such as `T` and `N`, from the inputs. Lists of unknown
// length divide evenly the inputs that the other arguments leave.
absl::Status InferFromInputs(const TfOperation& declared,
                             std::span<const v1::Dtype> inputs,
                             TfAttrs& attrs) {
  int64_t spare = std::ssize(inputs);
  int64_t open_lists = 0;
  for (const TfOperation::Argument& argument : declared.inputs()) {
    const std::optional<int64_t> length = LengthOf(argument, attrs);
    spare -= length.value_or(0);
    open_lists += !length;
  }
  if (spare < 0 || (open_lists == 0 ? spare : spare % open_lists) != 0) {
    return InvalidOp("it takes the inputs (", NamesIn(declared.inputs()),
                     "), and has ", inputs.size());
  }
  const int64_t share = spare / std::max<int64_t>(open_lists, 1);
  for (const TfOperation::Argument& argument : declared.inputs()) {
    const auto own = inputs.first(LengthOf(argument, attrs).value_or(share));
    inputs = inputs.subspan(own.size());
    const auto lacks = [&](const std::string& name) {
      return !name.empty() && !attrs.contains(name);
    };
    if (lacks(argument.number_attr())) {
      attrs[argument.number_attr()].set_i(std::ssize(own));
    }
    if (lacks(argument.type_attr()) && !own.empty()) {
      attrs[argument.type_attr()].set_type(TfNumberOf(own[0]));
    }
    if (lacks(argument.type_list_attr())) {
      TfAttr::List& types = *attrs[argument.type_list_attr()].mutable_list();
      for (const v1::Dtype dtype : own) types.add_type(TfNumberOf(dtype));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TfAttrs> CheckEagerOp(const TfOperation& declared,
                                     const v1::TensorOp& op,
                                     std::span<const v1::Dtype> inputs) {
  if (IsRefused(declared)) {
    return InvalidOp("it is refused, since it may touch files or the network");
  }
  TfAttrs attrs;
  for (const auto& [name, value] : op.attrs()) {
    const auto attr =
        std::ranges::find(declared.attrs(), name, &TfOperation::Attr::name);
    if (attr == declared.attrs().end()) {
      return InvalidOp("there is no attribute ", Quoted(name), "; it has (",
                       NamesIn(declared.attrs()), ")");
    }
    std::optional<TfAttr> converted = ValueOf(value, attr->type());
    if (!converted) {
      return InvalidOp("the attribute ", name, " takes the type ", attr->type(),
                       ", and is ", tensor::Show(value));
    }
    attrs[name] = *std::move(converted);
  }
  ABSL_RETURN_IF_ERROR(InferFromInputs(declared, inputs, attrs));
  for (const TfOperation::Attr& attr : declared.attrs()) {
    if (!attr.has_default_value() && !attrs.contains(attr.name())) {
      return InvalidOp("it needs the attribute ", attr.name());
    }
  }
  return attrs;
}

}  // namespace farshore::model
