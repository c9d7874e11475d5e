#ifndef FARSHORE_WORKER_TENSOR_FUSION_H_
#define FARSHORE_WORKER_TENSOR_FUSION_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "worker/tensor/operation.h"

namespace farshore::tensor {

// One element-wise operation that has been checked.
struct Node {
  struct Operand {
    std::variant<Tensor, Number> value;
    // What it is converted to.
    Dtype dtype;
  };

  // It has no key yet.
  Tensor output;
  absl::InlinedVector<Operand, 3> operands;
  // Of the operands `a`, `b` and `c`. $T is the last one's type, and $L ends a
  // literal of full precision.
  std::string_view expression;
  // What the expression is rounded to, before it becomes the output.
  Dtype dtype = v1::DTYPE_UNSPECIFIED;
};

absl::StatusOr<Node> NodeOf(const Formula& formula, Call& call);

// Adds one kernel for each of `nodes` that is `stored`, in which the others
// that it needs are computed in place. Each rounds as if it had been stored, so
// fusing changes no result.
void Fuse(std::span<const Node> nodes,
          absl::FunctionRef<bool(const Tensor&)> stored, Step& step);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_FUSION_H_
