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

  // NodeOf leaves its key unset.
  Tensor output;
  absl::InlinedVector<Operand, 3> operands;
  // An expression of the operands `a`, `b` and `c`. $T is the last operand's
  // type, and $L is the suffix of a full-precision literal.
  std::string_view expression;
  // What the expression is rounded to, before it becomes the output.
  Dtype dtype = v1::DTYPE_UNSPECIFIED;
};

absl::StatusOr<Node> NodeOf(const Formula& formula, Call& call);

// Adds one kernel for each node whose output is `stored`. The unstored nodes
// that it needs are computed inline, and rounded as if they had been stored, so
// fusing changes no result.
void Fuse(std::span<const Node> nodes,
          absl::FunctionRef<bool(const Tensor&)> stored, Step& step);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_FUSION_H_
