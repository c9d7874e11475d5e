// Matrix products.

#include <algorithm>
#include <array>

#include "absl/status/status_macros.h"
#include "absl/strings/substitute.h"
#include "worker/device/cuda/toolkit.h"
#include "worker/tensor/operation.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

struct Matrices {
  Tensor tensor;
  bool transposed;
  // The size after any transposition.
  int64_t rows;
  int64_t columns;
  // The elements from one matrix of the batch to the next.
  int64_t stride;
};

// Broadcasts `x` to the batch's dimensions, unless it is a single matrix.
Matrices MatricesOf(Step& step, const Tensor& x, bool transposed,
                    const Shape& batch) {
  const Dimensions sides = From(x.shape, x.rank() - 2);
  Matrices matrices{x, transposed, sides[transposed], sides[!transposed],
                    Elements(sides)};
  const int64_t count = Elements(Before(x.shape, x.rank() - 2));
  if (count == 1) {
    matrices.stride = 0;
  } else if (count != Elements(batch)) {
    const Shape shape = Joined({batch, sides});
    matrices.tensor = step.Scratch(x.dtype, shape);
    Copy(step, shape, {x, BroadcastStrides(x.shape, shape)},
         Strided::Whole(matrices.tensor));
  }
  return matrices;
}

bool MultiplyByLibrary(Step& step, const Matrices& left, const Matrices& right,
                       const Tensor& output) {
  const auto [least, most] =
      std::minmax({output.shape[0], left.rows, left.columns, right.columns});
  if (!HasFeature(step.device(), "cublas") || least == 0 || most > INT32_MAX ||
      CategoryOf(output.dtype) != Category::kFloat) {
    return false;
  }
  // cuBLAS has bfloat16 only from Ampere on.
  if (output.dtype == v1::DTYPE_BFLOAT16 &&
      CudaCard::Of(step.device()).architecture < 80) {
    return false;
  }
  internal::v1::LoweredLaunch& launch = step.AddLaunch();
  for (const Tensor* tensor : {&left.tensor, &right.tensor, &output}) {
    launch.add_places()->set_key(tensor->key);
  }
  internal::v1::MatrixProduct& product = *launch.mutable_product();
  product.set_dtype(output.dtype);
  product.set_batch(output.shape[0]);
  product.set_rows(left.rows);
  product.set_columns(right.columns);
  product.set_depth(left.columns);
  product.set_transpose_left(left.transposed);
  product.set_transpose_right(right.transposed);
  product.set_left_stride(left.stride);
  product.set_right_stride(right.stride);
  return true;
}

// `stride` and `lines` name kernel arguments.
Product::Factor FactorOf(const Tensor& tensor, bool along_k,
                         std::string_view stride, std::string_view lines) {
  return {tensor,
          absl::Substitute("at = matrix * $0 + $1;", stride,
                           along_k ? "line * depth + k"
                                   : absl::StrCat("k * ", lines, " + line")),
          along_k};
}

absl::Status PlanMatMul(Call& call) {
  Step& step = call.step();
  Tensor a = call.input(0);
  Tensor b = call.input(1);
  const Dtype dtype = Promote(a.dtype, b.dtype);
  if (a.rank() == 0 || b.rank() == 0) {
    return InvalidOp("a factor has at least 1 dimension");
  }
  // As in NumPy, a vector is a row on the left and a column on the right, and
  // the product lacks that added axis.
  const bool row = a.rank() == 1;
  const bool column = b.rank() == 1;
  if (row) a.shape = {1, a.shape[0]};
  if (column) b.shape = {b.shape[0], 1};
  const bool turn_a = !row && (call.Int("transpose_a") || call.Int("adj_x"));
  const bool turn_b = !column && (call.Int("transpose_b") || call.Int("adj_y"));
  const Dimensions a_sides = From(a.shape, a.rank() - 2);
  const Dimensions b_sides = From(b.shape, b.rank() - 2);
  if (a_sides[!turn_a] != b_sides[turn_b]) {
    return InvalidOp("the inner sizes ", a_sides[!turn_a], " and ",
                     b_sides[turn_b], " differ");
  }
  ABSL_ASSIGN_OR_RETURN(
      const Shape batch,
      Broadcast(Before(a.shape, a.rank() - 2), Before(b.shape, b.rank() - 2)));
  const Shape sides = {a_sides[turn_a], b_sides[!turn_b]};
  ABSL_RETURN_IF_ERROR(CheckShape(Joined({batch, a_sides})));
  ABSL_RETURN_IF_ERROR(CheckShape(Joined({batch, b_sides})));
  Shape shape = batch;
  if (!row) shape.push_back(sides[0]);
  if (!column) shape.push_back(sides[1]);
  ABSL_ASSIGN_OR_RETURN(Tensor y, call.NewOutput(dtype, shape));
  y.shape = {Elements(batch), sides[0], sides[1]};
  const Matrices left =
      MatricesOf(step, Converted(step, a, dtype), turn_a, batch);
  const Matrices right =
      MatricesOf(step, Converted(step, b, dtype), turn_b, batch);
  if (MultiplyByLibrary(step, left, right, y)) return absl::OkStatus();
  Product{y, left.columns,
          FactorOf(left.tensor, !turn_a, "left_stride", "rows"),
          FactorOf(right.tensor, turn_b, "right_stride", "columns"),
          [&](Kernel& kernel) {
            kernel.Index("left_stride", left.stride)
                .Index("right_stride", right.stride);
          }}
      .Run(step);
  return absl::OkStatus();
}

// clang-format off
constexpr auto kProducts = std::to_array<Operation>({
    {"MatMul", "a b", "transpose_a:bool? transpose_b:bool?", "matrix products over the last two axes. The others broadcast. A vector is a row as a, and a column as b", PlanMatMul, Category::kFloat},
    {"BatchMatMulV2 BatchMatMul", "a b", "adj_x:bool? adj_y:bool?", "as MatMul", PlanMatMul, Category::kFloat},
});
// clang-format on

}  // namespace

std::span<const Operation> ProductOperations() { return kProducts; }

}  // namespace farshore::tensor
