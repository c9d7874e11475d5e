#ifndef FARSHORE_WORKER_TORCH_MODULE_OPERATION_H_
#define FARSHORE_WORKER_TORCH_MODULE_OPERATION_H_

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/SmallVector.h>

#include <optional>
#include <span>
#include <vector>

#include "worker/torch/module/backend.h"
#include "worker/torch/module/module.h"
#include "worker/torch/module/tensors.h"

namespace farshore::pytorch {

// Whether sessions may call the operator of this name, such as "aten::add".
bool IsAllowed(std::string_view name);

// One operator, with its constant arguments and its promised results.
class Operation final : public Callable {
 public:
  using Storages = c10::SmallVector<c10::Storage, 8>;

  Operation(Context& context, const OperationSpec& spec);

  const std::vector<Access>& accesses() const override { return accesses_; }
  void Call(std::span<const Input> inputs, const Variables& variables,
            Results& results, Report* report) override;

  // Takes one storage for each access, and returns the outputs'. Missing
  // `offsets` are 0. May throw any of libtorch's errors.
  Storages Run(std::span<const c10::Storage> storages,
               std::span<const uint64_t> offsets, const Variables& variables,
               Report* report);

 private:
  // An argument, or an element of one.
  struct Node {
    Value::Kind kind = Value::Kind::kNone;
    // Set unless it differs from call to call.
    std::optional<c10::IValue> constant;
    std::optional<TensorMaker> tensor;
    std::vector<Node> list;
    c10::TypePtr element_type;
  };
  struct Argument {
    size_t position;
    Node node;
  };
  // What the arguments of the current call have yet to take.
  struct Cursor;

  void Prepare(const OperationSpec& spec);
  void FindAccesses(const OperationSpec& spec);
  Node ToNode(const Value& value, c10::TypePtr type);
  c10::IValue Build(const Node& node, Cursor& cursor) const;
  void KeepPromises(const c10::Stack& stack, Storages& outputs,
                    std::span<const c10::Storage> inputs) const;

  Context& context_;
  // Set if the definition is wrong.
  std::optional<Error> error_;
  std::optional<c10::OperatorHandle> op_;
  // With the defaults in place.
  c10::Stack initial_stack_;
  std::vector<Argument> arguments_;
  std::vector<Access> accesses_;
  std::vector<TensorMaker> promises_;
  // Arguments that this operator reads on the host, unless it is being
  // captured.
  std::vector<size_t> host_arguments_;
  // Arguments that older kernels take to be contiguous without a check, and
  // that newer clients no longer make so.
  std::vector<size_t> contiguous_arguments_;
};

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_OPERATION_H_
