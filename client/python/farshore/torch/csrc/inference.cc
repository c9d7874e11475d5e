#include "csrc/inference.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorIterator.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "csrc/python.h"

namespace farshore::extension {
namespace {

using c10::DispatchKey;

// The key of the kernel that is being run dry, if any.
thread_local DispatchKey dry_run = DispatchKey::Undefined;
thread_local const std::function<void()>* attempted = nullptr;

// Returns whether `work` succeeded. Python catches its errors, since only
// Python can clear one of its own, or tell it from Ctrl-C.
bool Attempt(const std::function<void()>& work) {
  static const PythonFunction kAttempt("farshore_python::attempt");
  const auto restore = c10::make_scope_exit(
      [before = std::exchange(attempted, &work)] { attempted = before; });
  return kAttempt()[0].toBool();
}

// Leaves only the dispatch keys of the arguments themselves.
c10::impl::ForceDispatchKeyGuard WithoutModes() {
  return {c10::default_included_set,
          c10::default_excluded_set |
              c10::autograd_dispatch_keyset_with_ADInplaceOrView};
}

Outcome OutcomeOf(const Operator& op, const c10::Stack& results) {
  Outcome outcome;
  for (size_t i = 0; i < results.size(); ++i) {
    if (op.returned_arguments[i]) continue;
    const c10::IValue& result = results[i];
    Outcome::Return& described = outcome.returns.emplace_back();
    if (result.isTensor()) {
      outcome.tensors.push_back(Layout::Of(result.toTensor()));
    } else if (result.isTensorList()) {
      described.count = result.toListRef().size();
      for (const c10::IValue& element : result.toListRef()) {
        outcome.tensors.push_back(Layout::Of(element.toTensor()));
      }
    } else {
      described.value = result;
    }
  }
  return outcome;
}

// Runs a composite kernel on the real tensors. For a structured operator, that
// is the very code that gives CUDA its layouts and its errors, and it takes a
// hundredth of the time of a meta kernel in Python.
Outcome DryRun(const Arguments& arguments, DispatchKey key) {
  const auto modes = WithoutModes();
  const auto restore = c10::make_scope_exit(
      [before = std::exchange(dry_run, key)] { dry_run = before; });
  c10::Stack stack = arguments.values().vec();
  arguments.op().handle.callBoxedForDispatchKey(key, stack);
  return OutcomeOf(arguments.op(), stack);
}

// Adds the stand-in of each tensor on the device to `tensors`.
c10::IValue ToMeta(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isDevice()) return c10::Device(c10::kMeta);
  if (value.isGenerator()) return {};
  if (value.isTensor() && value.toTensor().is_privateuseone()) {
    return tensors.emplace_back(Layout::Of(value.toTensor()).Empty(c10::kMeta));
  }
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef())
    list.push_back(ToMeta(element, tensors));
  return list;
}

// Meta kernels make a resized `out` contiguous, whereas real element-wise
// kernels order it as their inputs.
Layout ElementwiseLayout(const at::Tensor& out, const Arguments& arguments,
                         const std::vector<at::Tensor>& tensors) {
  at::TensorIteratorConfig config;
  config.check_all_same_dtype(false).declare_static_dtype_and_device(
      out.scalar_type(), c10::kMeta);
  config.add_owned_output(at::Tensor());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!arguments.tensors()[i].parameter->written)
      config.add_owned_const_input(tensors[i]);
  }
  const at::Tensor ordered = config.build().output();
  return Layout::Of(ordered.sizes() == out.sizes() ? ordered : out);
}

Outcome RunOnMeta(const Arguments& arguments, const Policy& policy) {
  const auto modes = WithoutModes();
  const Operator& op = arguments.op();
  std::vector<at::Tensor> tensors;
  c10::Stack stack;
  for (const c10::IValue& value : arguments.values())
    stack.push_back(ToMeta(value, tensors));
  if (policy.has_rule) {
    c10::OperatorName name = op.handle.operator_name();
    name.name.replace(
        0, name.name.find(':'),
        arguments.session().options().cuda ? "farshore_cuda" : "farshore_cpu");
    c10::Dispatcher::singleton().findSchema(name).value().callBoxed(stack);
  } else {
    op.handle.redispatchBoxed(c10::DispatchKeySet(DispatchKey::Meta), &stack);
  }
  Outcome outcome = OutcomeOf(op, stack);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto& [tensor, parameter] = arguments.tensors()[i];
    if (tensors[i].sizes() == tensor->sizes()) continue;
    TORCH_CHECK(parameter->schema->is_out(), "only an `out` is resized");
    outcome.resized.emplace_back(
        i, op.pointwise ? ElementwiseLayout(tensors[i], arguments, tensors)
                        : Layout::Of(tensors[i]));
  }
  return outcome;
}

// Whether the tensors have one floating-point dtype, apart from a loss's
// labels.
bool HasOneDtype(const Arguments& arguments) {
  const c10::ScalarType dtype = arguments.tensors()[0].tensor->scalar_type();
  const std::string& name = arguments.op().name;
  const bool has_labels = name.find("nll_loss") != std::string::npos;
  return std::ranges::all_of(
      arguments.tensors(), [&](const Arguments::DeviceTensor& each) {
        if (has_labels && each.parameter->schema->name() == "target") {
          return each.tensor->scalar_type() == c10::kLong;
        }
        return each.tensor->scalar_type() == dtype &&
               !c10::isIntegralType(dtype, true);
      });
}

// These are in every model's loop, and their meta kernels are slow.
std::optional<Outcome> InferAssignment(const Arguments& arguments) {
  const at::Tensor& self = *arguments.tensors().front().tensor;
  const at::Tensor& source = *arguments.tensors().back().tensor;
  const bool overlaps = arguments.op().name == "aten::copy_" &&
                        at::has_internal_overlap(self) == at::MemOverlap::Yes;
  if (overlaps || !at::is_expandable_to(source.sizes(), self.sizes()))
    return std::nullopt;
  return Outcome();
}

}  // namespace

bool InDryRun() { return dry_run != DispatchKey::Undefined; }

bool InStructuredDryRun() {
  return dry_run == DispatchKey::CompositeExplicitAutogradNonFunctional;
}

void ResumeInference() { (*attempted)(); }

bool DependsOnData(const Arguments& arguments) {
  const c10::OperatorHandle& op = arguments.op().handle;
  const std::string& name = op.schema().name();
  if (name == "aten::index") {
    return std::ranges::any_of(
        arguments.tensors().slice(1), [](const auto& each) {
          const c10::ScalarType dtype = each.tensor->scalar_type();
          return !each.parameter->written &&
                 (dtype == c10::kBool || dtype == c10::kByte);
        });
  }
  if (name == "aten::repeat_interleave") return arguments.values()[1].isNone();
  // An operator without tensors to return or write gives a value, or checks
  // one.
  const auto is_tensor = [](const c10::Argument& result) {
    return result.type()->str().starts_with("Tensor");
  };
  return op.hasTag(at::Tag::dynamic_output_shape) ||
         op.hasTag(at::Tag::data_dependent_output) ||
         (!op.schema().is_mutable() &&
          std::ranges::none_of(op.schema().returns(), is_tensor));
}

std::optional<Outcome> Infer(const Arguments& arguments, const Policy& policy) {
  const Operator& op = arguments.op();
  if (policy.ask || DependsOnData(arguments) ||
      (policy.checks_dtypes && !HasOneDtype(arguments))) {
    return std::nullopt;
  }
  if (op.name == "aten::copy_" || op.name == "aten::fill_.Scalar" ||
      op.name == "aten::zero_") {
    return InferAssignment(arguments);
  }
  const DispatchKey composite =
      op.name.starts_with("aten::_foreach")
          ? DispatchKey::CompositeExplicitAutograd
          : DispatchKey::CompositeExplicitAutogradNonFunctional;
  const bool dry = !policy.has_rule && !op.has_out &&
                   op.handle.hasKernelForDispatchKey(composite);
  std::optional<Outcome> outcome;
  const bool succeeded = Attempt([&] {
    outcome = dry ? DryRun(arguments, composite) : RunOnMeta(arguments, policy);
  });
  return succeeded ? outcome : std::nullopt;
}

}  // namespace farshore::extension
