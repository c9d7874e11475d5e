#ifndef FARSHORE_TORCH_CSRC_ARGUMENTS_H_
#define FARSHORE_TORCH_CSRC_ARGUMENTS_H_

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/SmallVector.h>

#include <optional>
#include <string>
#include <vector>

#include "csrc/session.h"

namespace farshore::extension {

// What the extension needs of an operator's schema, worked out once.
struct Operator {
  struct Parameter {
    const c10::Argument* schema;
    // Its numbers go with each call, and not into the definition.
    bool varies = false;
    bool is_dtype = false;
    bool written = false;
    // It may be a CPU tensor with dimensions, which stays one.
    bool on_host = false;
  };

  // Only for the namespace aten, whose operators are never removed.
  static const Operator& Of(const c10::OperatorHandle& handle);

  c10::OperatorHandle handle;
  // Such as "aten::add.Tensor".
  std::string name;
  std::vector<Parameter> parameters;
  // For each return, the argument that it is, if any.
  std::vector<std::optional<size_t>> returned_arguments;
  bool has_out = false;
  bool pointwise = false;
};

// One call's arguments, in the contract's form.
class Arguments {
 public:
  struct DeviceTensor {
    const at::Tensor* tensor;
    const Operator::Parameter* parameter;
  };

  // Throws if the tensors are on several devices. `values` must outlive this.
  Arguments(const Operator& op, c10::ArrayRef<c10::IValue> values);

  const Operator& op() const { return op_; }
  c10::ArrayRef<c10::IValue> values() const { return values_; }
  Session& session() const { return *session_; }
  // A serialised TorchOperation without results. Calls with equal signatures
  // give equal layouts, unless those depend on data.
  const std::string& signature() const { return signature_; }
  c10::ArrayRef<DeviceTensor> tensors() const { return tensors_; }
  // Without outputs.
  Call TakeCall();

 private:
  void Write(const c10::IValue& value, const Operator::Parameter& parameter);
  void WriteTensor(const at::Tensor& tensor,
                   const Operator::Parameter& parameter);
  void WriteList(const c10::IValue& list, const Operator::Parameter& parameter);

  const Operator& op_;
  c10::ArrayRef<c10::IValue> values_;
  Session* session_ = nullptr;
  std::string signature_;
  Writer out_{signature_};
  std::string variables_;
  c10::SmallVector<DeviceTensor, 6> tensors_;
};

// The device of the first argument that is on one of Farshore's, or -1.
c10::DeviceIndex DeviceOf(c10::ArrayRef<c10::IValue> values);

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_ARGUMENTS_H_
