#include "csrc/kernel.h"

#include <ATen/native/CPUFallback.h>
#include <torch/library.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "csrc/allocator.h"
#include "csrc/arguments.h"
#include "csrc/capture.h"
#include "csrc/inference.h"
#include "csrc/python.h"

namespace farshore::extension {
namespace {

// Touching this many bytes takes a GPU about as long as a launch.
constexpr size_t kBytesPerLaunch = 4 << 20;
// A list of results is seldom longer than the list of arguments.
constexpr size_t kLeastListOutputs = 64;

using Tensors = c10::SmallVector<at::Tensor, 4>;

std::shared_ptr<Definition> Define(const Arguments& arguments,
                                   Outcome outcome) {
  auto definition = std::make_shared<Definition>(Definition{
      arguments.signature(), arguments.signature(), std::move(outcome)});
  Writer out(definition->body);
  size_t bytes = 0;
  for (const Layout& layout : definition->outcome.tensors) {
    out.Message(field::kOperationResults, [&] { layout.Write(out); });
    bytes += layout.bytes;
  }
  for (const auto& each : arguments.tensors()) bytes += each.tensor->nbytes();
  definition->weight += bytes / kBytesPerLaunch;
  arguments.session().Remember(definition);
  return definition;
}

// Replaces the arguments on the stack with the returns.
void Return(const Operator& op, const Outcome& outcome, Tensors tensors,
            c10::Stack& stack) {
  const size_t first = stack.size() - op.parameters.size();
  c10::SmallVector<c10::IValue, 4> returns;
  auto described = outcome.returns.begin();
  at::Tensor* tensor = tensors.begin();
  for (const std::optional<size_t>& argument : op.returned_arguments) {
    if (argument) {
      returns.push_back(stack[first + *argument]);
      continue;
    }
    const auto& [value, count] = *described++;
    if (value) {
      returns.push_back(*value);
    } else if (count) {
      returns.emplace_back(std::vector<at::Tensor>(tensor, tensor + *count));
      tensor += *count;
    } else {
      returns.emplace_back(std::move(*tensor++));
    }
  }
  stack.resize(first);
  std::ranges::move(returns, std::back_inserter(stack));
}

void ResizeOuts(const Arguments& arguments, const Outcome& outcome) {
  for (const auto& [index, layout] : outcome.resized) {
    const at::Tensor& tensor = *arguments.tensors()[index].tensor;
    if (const size_t size = OffsetOf(tensor) + layout.bytes;
        layout.bytes > 0 && size > tensor.storage().nbytes()) {
      ResizeStorage(tensor.storage(), size);
    }
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(layout.sizes,
                                                        layout.strides);
  }
}

void ParseReturn(std::string_view message, Outcome& outcome) {
  Outcome::Return& described = outcome.returns.emplace_back();
  Reader in(message);
  if (!in.Next()) {
    described.value.emplace();
  } else if (in.field() == field::kValueTensor) {
    outcome.tensors.push_back(Layout::Parse(in.bytes()));
  } else if (in.field() == field::kValueList) {
    described.count = 0;
    for (Reader list(in.bytes()); list.Next(); ++*described.count) {
      outcome.tensors.push_back(
          Layout::Parse(Reader(list.bytes()).Find(field::kValueTensor)));
    }
  } else if (in.field() == field::kValueFlag) {
    described.value = in.varint() != 0;
  } else if (in.field() == field::kValueInteger) {
    described.value = in.zigzag();
  } else {
    described.value = in.number();
  }
}

Outcome ParseResults(const Arguments& arguments, std::string_view message) {
  Outcome outcome;
  std::vector<Layout> written;
  for (Reader in(message); in.Next();) {
    if (in.field() == field::kResultsValues) {
      ParseReturn(in.bytes(), outcome);
    } else {
      written.push_back(Layout::Parse(in.bytes()));
    }
  }
  // Only an `out` can have changed, and those are the last arguments.
  for (size_t i = arguments.tensors().size(); i-- > 0 && !written.empty();
       written.pop_back()) {
    const auto& [tensor, parameter] = arguments.tensors()[i];
    if (!parameter->schema->is_out()) break;
    if (!tensor->sizes().equals(written.back().sizes) ||
        (tensor->numel() > 1 &&
         !tensor->strides().equals(written.back().strides))) {
      outcome.resized.emplace_back(i, written.back());
    }
  }
  return outcome;
}

// Runs the call now, and has the worker say what it gave.
void Ask(Arguments& arguments, c10::Stack& stack) {
  TORCH_CHECK(!InDryRun(), "a dry run cannot wait for ", arguments.op().name);
  Session& session = arguments.session();
  const Operator& op = arguments.op();
  Call call = arguments.TakeCall();
  std::vector<c10::Storage> storages;
  for (const c10::Argument& result : op.handle.schema().returns()) {
    const bool is_list = result.type()->kind() == c10::TypeKind::ListType;
    const size_t count =
        is_list ? std::max(call.inputs.size(), kLeastListOutputs) : 1;
    for (size_t i = 0; i < count && !result.alias_info(); ++i) {
      call.outputs.push_back(
          &BufferOf(storages.emplace_back(NewStorage(session, 0))));
    }
  }
  Outcome outcome =
      ParseResults(arguments, session.Ask(arguments.signature(), call));
  Tensors tensors;
  for (auto storage = storages.begin();
       const Layout& layout : outcome.tensors) {
    if (layout.defined()) ResizeStorage(*storage, layout.bytes);
    tensors.push_back(layout.defined() ? layout.Over(*storage++)
                                       : at::Tensor());
  }
  if (!DependsOnData(arguments) && !session.Find(arguments.signature()))
    Define(arguments, outcome);
  ResizeOuts(arguments, outcome);
  session.NoteFits();
  Return(op, outcome, std::move(tensors), stack);
}

// For an operator that the worker has no kernel for.
void RunOnClient(const c10::OperatorHandle& op, c10::Stack* stack) {
  using enum c10::DispatchKey;
  for (const c10::DispatchKey key :
       {CompositeExplicitAutogradNonFunctional, CompositeExplicitAutograd,
        CompositeImplicitAutograd}) {
    // Only another session's worker has a kernel of its own.
    if (op.hasKernelForDispatchKey(key))
      return op.callBoxedForDispatchKey(key, *stack);
  }
  TORCH_CHECK(!InDryRun(), "a dry run cannot wait for ", op.operator_name());
  static const PythonFunction kAllowFallback("farshore_python::allow_fallback");
  const size_t count = op.schema().arguments().size();
  kAllowFallback(int64_t{Session::At(DeviceOf(torch::jit::last(*stack, count)))
                             .device()
                             .index()},
                 c10::toString(op.operator_name()),
                 op.hasKernelForDispatchKey(CPU));
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

// As on CUDA, indices may be on the CPU.
void UploadIndices(const Operator& op, c10::Stack& stack) {
  const auto values = torch::jit::last(stack, op.parameters.size());
  if (!values[0].toTensor().is_privateuseone()) return;
  c10::List<std::optional<at::Tensor>> indices;
  for (const c10::IValue& index : values[1].toListRef()) {
    const bool on_cpu = index.isTensor() && index.toTensor().defined() &&
                        index.toTensor().is_cpu();
    indices.push_back(on_cpu
                          ? index.toTensor().to(values[0].toTensor().device())
                          : index.toOptional<at::Tensor>());
  }
  stack[stack.size() - values.size() + 1] = std::move(indices);
}

void Run(const Operator& op, c10::Stack& stack, bool may_resize) {
  Arguments arguments(op, torch::jit::last(stack, op.parameters.size()));
  Session& session = arguments.session();
  std::shared_ptr<Definition> definition = session.Find(arguments.signature());
  if (!definition) {
    const auto policy = session.options().operators.find(op.name);
    if (policy == session.options().operators.end())
      return RunOnClient(op.handle, &stack);
    std::optional<Outcome> outcome = Infer(arguments, policy->second);
    if (!outcome) return Ask(arguments, stack);
    definition = Define(arguments, *std::move(outcome));
  }
  const Outcome& outcome = definition->outcome;
  if (!outcome.resized.empty()) {
    if (!may_resize) return Ask(arguments, stack);
    ResizeOuts(arguments, outcome);
    return Run(op, stack, /*may_resize=*/false);
  }
  size_t bytes = 0;
  for (const Layout& layout : outcome.tensors) bytes += layout.bytes;
  if (!InDryRun() && (session.options().blocking || session.MayRunOut(bytes))) {
    return Ask(arguments, stack);
  }
  Call call = arguments.TakeCall();
  Tensors tensors;
  for (const Layout& layout : outcome.tensors) {
    at::Tensor& tensor = tensors.emplace_back();
    if (!layout.defined()) continue;
    tensor = layout.Over(NewStorage(session, layout.bytes));
    call.outputs.push_back(&BufferOf(tensor.storage()));
  }
  if (!InDryRun()) {
    if (Capture* capture = Capture::Current()) {
      for (const auto& each : arguments.tensors())
        capture->Hold(each.tensor->storage());
    }
    session.Record(definition, call, /*uses_settings=*/!op.pointwise);
  }
  Return(op, outcome, std::move(tensors), stack);
}

void RefuseLayout(const c10::OperatorHandle& op, c10::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      false, op.operator_name(),
      " cannot run on farshore, which has no sparse, nested or quantized "
      "tensors; make the tensor dense, or keep it on the CPU");
}

}  // namespace

void RunRemotely(const c10::OperatorHandle& handle, c10::Stack* stack) {
  if (!handle.schema().name().starts_with("aten::"))
    return RunOnClient(handle, stack);
  const Operator& op = Operator::Of(handle);
  if (op.has_out && InStructuredDryRun()) return Return(op, {}, {}, *stack);
  if (op.parameters.size() > 1 &&
      op.parameters[1].schema->name() == "indices" &&
      torch::jit::peek(*stack, 1, op.parameters.size())
          .isOptionalTensorList()) {
    UploadIndices(op, *stack);
  }
  Run(op, *stack, /*may_resize=*/true);
}

void SendWhole(const std::string& name) {
  using enum c10::DispatchKey;
  static auto* const kLibrary = new torch::Library(
      torch::Library::IMPL, "aten", PrivateUse1, __FILE__, __LINE__);
  const std::optional<c10::OperatorHandle> op =
      c10::Dispatcher::singleton().findSchema(torch::jit::parseName(name));
  if (op && !op->hasKernelForDispatchKey(PrivateUse1) &&
      (op->hasKernelForDispatchKey(CompositeExplicitAutogradNonFunctional) ||
       op->hasKernelForDispatchKey(CompositeExplicitAutograd) ||
       op->hasKernelForDispatchKey(CompositeImplicitAutograd))) {
    kLibrary->impl(name.c_str(),
                   torch::CppFunction::makeFromBoxedFunction<&RunRemotely>());
  }
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&RunRemotely>());
}

TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&RefuseLayout>());
}

TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&RefuseLayout>());
}

TORCH_LIBRARY_IMPL(_, NestedTensorPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&RefuseLayout>());
}

TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, m) {
  m.fallback(torch::CppFunction::makeFromBoxedFunction<&RefuseLayout>());
}

}  // namespace farshore::extension
