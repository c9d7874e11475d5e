#ifndef FARSHORE_WORKER_TENSOR_OPERATION_H_
#define FARSHORE_WORKER_TENSOR_OPERATION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/v1/tensor.pb.h"
#include "worker/tensor/kernel.h"

namespace farshore::tensor {

// One invocation of an operation. Once OperationOf has accepted it, its
// attributes' types and its number of inputs match the declaration.
class Call {
 public:
  // `op` and `step` must outlive the call. Element-wise operations add only
  // checks to `step`.
  Call(const v1::TensorOp& op, std::vector<Tensor> inputs, Step& step)
      : op_(op), inputs_(std::move(inputs)), step_(step) {}

  const v1::TensorOp& op() const { return op_; }
  const v1::Device& device() const { return step_.device(); }
  Step& step() { return step_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }
  const Tensor& input(size_t index = 0) const { return inputs_[index]; }

  bool Has(std::string_view attr) const { return op_.attrs().contains(attr); }
  // Reads an int or a bool attribute.
  int64_t Int(std::string_view attr, int64_t otherwise = 0) const;
  Shape Ints(std::string_view attr) const;
  Number Num(std::string_view attr, Number otherwise = int64_t{0}) const;
  // Like Num, but fails unless the value fits `dtype`.
  absl::StatusOr<Number> NumIn(Dtype dtype, std::string_view attr,
                               Number otherwise = int64_t{0}) const;
  double Real(std::string_view attr, double otherwise = 0) const;
  std::string_view Text(std::string_view attr,
                        std::string_view otherwise = "") const;
  // The attribute `dtype`.
  Dtype DtypeOr(Dtype otherwise) const;
  absl::StatusOr<int> Axis(int rank, int64_t otherwise = 0) const {
    return AxisOf(Int("axis", otherwise), rank);
  }

  // Allocates the next output.
  absl::StatusOr<Tensor> NewOutput(Dtype dtype, Shape shape,
                                   bool zeroed = false);
  // Makes the first input, in another shape, the next output.
  absl::Status ShareInput(Shape shape);
  const std::vector<Tensor>& outputs() const { return outputs_; }

  // For an operation whose shape depends on its data, such as Where. The first
  // plan sets `wanted` to an int64 scalar that will hold the size, and makes no
  // outputs. The second plan gets that size in `known`.
  struct Count {
    std::optional<Tensor> wanted;
    std::optional<int64_t> known;
  };
  Count& count() { return count_; }

 private:
  const v1::Attr* Find(std::string_view attr) const;

  const v1::TensorOp& op_;
  const std::vector<Tensor> inputs_;
  Step& step_;
  std::vector<Tensor> outputs_;
  Count count_;
};

struct Formula;

struct Operation {
  // These three are lists of words; see v1::TensorOpInfo.
  std::string_view names;
  std::string_view inputs;
  std::string_view attrs;
  std::string_view summary;
  // Checks a call, and adds its work to the step.
  absl::Status (*plan)(Call&) = nullptr;
  // The highest category that an input may have.
  Category takes = Category::kComplex;
  std::string_view outputs = "output";
  // Set instead of `plan` for an element-wise operation.
  const Formula* formula = nullptr;
};

std::vector<Operation> ElementwiseOperations();
std::span<const Operation> ReductionOperations();
std::span<const Operation> ShapeOperations();
std::span<const Operation> CopyOperations();
std::span<const Operation> IndexOperations();
std::span<const Operation> ProductOperations();
std::span<const Operation> ConvolutionOperations();
std::span<const Operation> ImageOperations();

// Formats an attribute for an error message.
std::string Show(const v1::Attr& attr);
// Such as "Neg(float32 [2, 3])".
std::string Show(const Call& call);

bool HasKernel(std::string_view name);
absl::Status NoSuchOperation(std::string_view name);

// Finds the call's operation, and checks the call against its declaration.
absl::StatusOr<const Operation*> OperationOf(const Call& call);

// Puts the operation and its inputs before an error.
absl::Status InCall(const Call& call, const absl::Status& status);

v1::TensorAbilities AbilitiesOf(const v1::Device& device);

// The outputs' dtypes and shapes, on a device with every feature and no limits.
absl::StatusOr<std::vector<Tensor>> InferOutputs(const v1::TensorOp& op,
                                                 std::vector<Tensor> inputs);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_OPERATION_H_
