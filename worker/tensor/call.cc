#include <utility>

#include "absl/status/status_macros.h"
#include "common/names.h"
#include "worker/tensor/operation.h"

namespace farshore::tensor {

const v1::Attr* Call::Find(std::string_view attr) const {
  const auto it = op_.attrs().find(attr);
  return it == op_.attrs().end() ? nullptr : &it->second;
}

int64_t Call::Int(std::string_view attr, int64_t otherwise) const {
  const v1::Attr* found = Find(attr);
  if (!found) return otherwise;
  return found->has_b() ? found->b() : found->i();
}

Shape Call::Ints(std::string_view attr) const {
  const v1::Attr* found = Find(attr);
  if (!found) return {};
  if (found->has_i()) return {found->i()};
  return {found->ints().values().begin(), found->ints().values().end()};
}

Number Call::Num(std::string_view attr, Number otherwise) const {
  const v1::Attr* found = Find(attr);
  if (!found) return otherwise;
  return found->has_f() ? Number(found->f()) : Number(Int(attr));
}

absl::StatusOr<Number> Call::NumIn(Dtype dtype, std::string_view attr,
                                   Number otherwise) const {
  const Number value = Num(attr, otherwise);
  ABSL_RETURN_IF_ERROR(CheckFits(dtype, value));
  return value;
}

double Call::Real(std::string_view attr, double otherwise) const {
  return std::visit([](auto value) { return static_cast<double>(value); },
                    Num(attr, otherwise));
}

std::string_view Call::Text(std::string_view attr,
                            std::string_view otherwise) const {
  const v1::Attr* found = Find(attr);
  return found ? found->s() : otherwise;
}

Dtype Call::DtypeOr(Dtype otherwise) const {
  const v1::Attr* found = Find("dtype");
  if (!found) return otherwise;
  return ValueNamed<Dtype>(found->s()).value_or(found->dtype());
}

absl::StatusOr<Tensor> Call::NewOutput(Dtype dtype, Shape shape, bool zeroed) {
  ABSL_RETURN_IF_ERROR(CheckTensor(step_.device(), dtype, shape));
  outputs_.push_back(step_.Scratch(dtype, std::move(shape), zeroed));
  step_.Keep(outputs_.back());
  return outputs_.back();
}

absl::Status Call::ShareInput(Shape shape) {
  ABSL_RETURN_IF_ERROR(CheckShape(shape));
  if (Elements(shape) != input().elements()) {
    return InvalidOp("the shape ", Show(shape), " has ", Elements(shape),
                     " elements, and not ", input().elements());
  }
  outputs_.push_back(input().Reshaped(std::move(shape)));
  return absl::OkStatus();
}

}  // namespace farshore::tensor
