#include "worker/torch/module/operation.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "worker/torch/module/errors.h"

namespace farshore::pytorch {
namespace {

using Kind = Value::Kind;

// In-place operators that read nothing of their first argument.
constexpr auto kOverwriting = std::to_array<std::string_view>(
    {"aten::_foreach_copy_", "aten::_foreach_zero_", "aten::bernoulli_",
     "aten::copy_", "aten::exponential_", "aten::fill_", "aten::normal_",
     "aten::random_", "aten::uniform_", "aten::zero_"});

const Value* FindArgument(const OperationSpec& spec, std::string_view name) {
  const auto found = std::ranges::find(spec.arguments, name, &Value::name);
  return found == spec.arguments.end() ? nullptr : &*found;
}

// The schemas of most batch norms do not say that they update their statistics.
bool UpdatesStatistics(const OperationSpec& spec, std::string_view argument) {
  const Value* training = FindArgument(spec, "training");
  return argument.starts_with("running_") &&
         spec.name.find("backward") == std::string::npos &&
         spec.name.find("_no_") == std::string::npos &&
         (!training || training->integer != 0);
}

template <typename Visit>
void ForEachBuffer(const Value& value, const Visit& visit) {
  if (value.kind == Kind::kTensor && !value.tensor.dtype.empty() &&
      !value.tensor.on_host) {
    visit(value.tensor);
  }
  for (const Value& element : value.list) ForEachBuffer(element, visit);
}

// Visits each return of an operator that is not one of its arguments.
template <typename Visit>
void ForEachNewResult(const c10::FunctionSchema& schema,
                      const c10::Stack& stack, const Visit& visit) {
  for (size_t i = 0; i < stack.size(); ++i) {
    if (!schema.returns()[i].alias_info()) visit(stack[i]);
  }
}

// Whether `tensor`'s storage can become a buffer as it is.
bool IsAdoptable(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  return tensor.device() == Heap::Get().device() &&
         tensor.storage_offset() == 0 &&
         storage.data_ptr().get_deleter() == &Heap::Free;
}

bool Contains(std::span<const c10::Storage> storages,
              const c10::Storage& storage) {
  return std::ranges::any_of(storages, [&](const c10::Storage& other) {
    return other.is_alias_of(storage);
  });
}

// Returns a storage that has `tensor` in the layout of `maker`, and that no
// other buffer shares.
c10::Storage Deliver(const at::Tensor& tensor, const TensorMaker& maker,
                     std::span<const c10::Storage> inputs,
                     std::span<const c10::Storage> outputs) {
  if (tensor.defined()) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        tensor.has_storage() && !tensor.is_quantized() && !tensor.is_nested(),
        "farshore has only dense tensors, and no sparse, nested or quantized "
        "ones");
    if (maker.Describes(tensor) && IsAdoptable(tensor) &&
        (tensor.storage().unique() || (!Contains(inputs, tensor.storage()) &&
                                       !Contains(outputs, tensor.storage())))) {
      return tensor.storage();
    }
    maker.CheckShapeOf(tensor);
  }
  c10::Storage storage = NewStorage(maker.extent());
  if (maker.extent() == 0) return storage;
  if (tensor.defined()) {
    maker.Over(storage, 0).copy_(tensor, /*non_blocking=*/true);
  } else {
    // As everywhere in autograd, an undefined tensor stands for zeros.
    BytesOf(storage, maker.extent()).zero_();
  }
  return storage;
}

Value Describe(const c10::IValue& result, Operation::Storages& outputs,
               std::span<const c10::Storage> inputs) {
  if (result.isNone()) return {};
  if (result.isBool()) return {.kind = Kind::kFlag, .integer = result.toBool()};
  if (result.isInt())
    return {.kind = Kind::kInteger, .integer = result.toInt()};
  if (result.isDouble())
    return {.kind = Kind::kNumber, .number = result.toDouble()};
  if (result.isList()) {
    Value list{.kind = Kind::kList};
    for (const c10::IValue& element : result.toListRef()) {
      list.list.push_back(Describe(element, outputs, inputs));
    }
    return list;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(result.isTensor(), "a result is a ",
                              result.tagKind());
  const at::Tensor& tensor = result.toTensor();
  Value value{.kind = Kind::kTensor, .tensor = LayoutOf(tensor)};
  if (tensor.defined()) {
    outputs.push_back(
        Deliver(tensor, TensorMaker(value.tensor), inputs, outputs));
  }
  return value;
}

// A tensor that the operator writes to. It may also resize the tensor, or give
// it another storage.
struct Written {
  // Leaves the values in the original storage: in the original layout, or with
  // `report`, in the tensor's new one.
  void Settle(Report* report) const {
    const bool in_place =
        tensor.storage().is_alias_of(*storage) &&
        std::cmp_equal(tensor.storage_offset() * tensor.element_size(), offset);
    if (!report) {
      if (in_place && maker->Describes(tensor)) return;
      maker->CheckShapeOf(tensor);
      maker->Over(*storage, offset).copy_(tensor.clone());
      return;
    }
    const TensorMaker now(report->written.emplace_back(LayoutOf(tensor)));
    if (in_place) return;
    const at::Tensor values = tensor.clone();
    if (offset + now.extent() > storage->nbytes()) {
      BytesOf(*storage, 0)
          .resize_({static_cast<int64_t>(offset + now.extent())});
    }
    now.Over(*storage, offset).copy_(values);
  }

  at::Tensor tensor;
  const TensorMaker* maker;
  const c10::Storage* storage;
  uint64_t offset;
};

template <typename T>
const T& TakeFirst(std::span<const T>& values, const char* what) {
  TORCH_CHECK_VALUE(!values.empty(), "the call has too few ", what);
  const T& first = values.front();
  values = values.subspan(1);
  return first;
}

}  // namespace

bool IsAllowed(std::string_view name) {
  // Other namespaces have collectives, which open sockets, and profilers.
  return name.starts_with("aten::") && !name.starts_with("aten::from_file") &&
         !name.starts_with("aten::save") && !name.starts_with("aten::_print");
}

struct Operation::Cursor {
  std::span<const c10::Storage> storages;
  std::span<const uint64_t> offsets;
  Variables variables;
  size_t next_storage = 0;
  bool requires_grad = false;
  c10::SmallVector<Written, 2> written;
};

Operation::Operation(Context& context, const OperationSpec& spec)
    : context_(context) {
  const size_t dot = spec.name.find('.');
  if (IsAllowed(spec.name)) {
    op_ = c10::Dispatcher::singleton().findSchema(
        {spec.name.substr(0, dot),
         dot == std::string::npos ? "" : spec.name.substr(dot + 1)});
  }
  FindAccesses(spec);
  try {
    Translated([&] { Prepare(spec); });
  } catch (const Error& error) {
    error_ = error;
  }
}

void Operation::FindAccesses(const OperationSpec& spec) {
  for (const Value& value : spec.arguments) {
    // What the worker does not know may be written.
    bool written = true;
    bool overwritten = false;
    if (const std::optional<int> position =
            op_ ? op_->schema().argumentIndexWithName(value.name)
                : std::nullopt) {
      const c10::Argument& argument = op_->schema().arguments()[*position];
      written = (argument.alias_info() && argument.alias_info()->isWrite()) ||
                UpdatesStatistics(spec, value.name);
      overwritten =
          argument.is_out() ||
          (*position == 0 &&
           std::ranges::count(kOverwriting, op_->schema().name()) > 0);
    }
    ForEachBuffer(value, [&](const Layout& layout) {
      Access& access = accesses_.emplace_back(Access{.written = written});
      if (!overwritten) return;
      try {
        const TensorMaker maker(layout);
        if (maker.dense()) access.overwritten = maker.extent();
      } catch (const c10::Error&) {
        return;  // Prepare reports it.
      }
    });
  }
}

void Operation::Prepare(const OperationSpec& spec) {
  TORCH_CHECK(IsAllowed(spec.name), spec.name,
              " is refused: a session runs only the operators of the namespace "
              "aten that touch no file");
  TORCH_CHECK_NOT_IMPLEMENTED(op_, "the worker's PyTorch has no ", spec.name);
  const c10::FunctionSchema& schema = op_->schema();
  for (const c10::Argument& argument : schema.arguments()) {
    TORCH_CHECK_TYPE(
        argument.default_value() || FindArgument(spec, argument.name()),
        "the worker's ", spec.name, " needs the argument ", argument.name());
    initial_stack_.push_back(argument.default_value().value_or(c10::IValue()));
  }
  for (const Value& value : spec.arguments) {
    const std::optional<int> position =
        schema.argumentIndexWithName(value.name);
    TORCH_CHECK_TYPE(position, "the worker's ", spec.name, " has no argument ",
                     value.name);
    arguments_.push_back({static_cast<size_t>(*position),
                          ToNode(value, schema.arguments()[*position].type())});
    // The forward pass returned these on the host.
    if (spec.name.find("efficient_attention_backward") != std::string::npos &&
        value.name.starts_with("philox_")) {
      host_arguments_.push_back(*position);
    }
    if (spec.name.starts_with("aten::native_group_norm") &&
        value.kind == Kind::kTensor && !value.tensor.dtype.empty() &&
        !schema.arguments()[*position].is_out()) {
      contiguous_arguments_.push_back(*position);
    }
  }
  for (const Layout& layout : spec.results) promises_.emplace_back(layout);
}

Operation::Node Operation::ToNode(const Value& value, c10::TypePtr type) {
  if (type->kind() == c10::TypeKind::OptionalType)
    type = type->containedType(0);
  Node node{.kind = value.kind};
  switch (value.kind) {
    case Kind::kNone:
      node.constant.emplace();
      break;
    case Kind::kTensor:
      if (!node.tensor.emplace(value.tensor).defined())
        node.constant = at::Tensor();
      break;
    case Kind::kFlag:
      node.constant = value.integer != 0;
      break;
    case Kind::kInteger:
      node.constant = value.integer;
      break;
    case Kind::kNumber:
      node.constant = value.number;
      break;
    case Kind::kText:
      node.constant = value.text;
      break;
    case Kind::kDtype:
      node.constant = DtypeNamed(value.text);
      break;
    case Kind::kGenerator:
      node.constant = context_.GeneratorAt(value.integer);
      break;
    case Kind::kDevice:
      node.constant = Heap::Get().device();
      break;
    case Kind::kNextInteger:
    case Kind::kNextNumber:
    case Kind::kNextComplex:
      break;
    case Kind::kList:
      TORCH_CHECK_TYPE(type->kind() == c10::TypeKind::ListType,
                       "a list was given for ", type->str());
      node.element_type = type->containedType(0);
      for (const Value& element : value.list) {
        node.list.push_back(ToNode(element, node.element_type));
      }
      if (std::ranges::all_of(node.list, [](const Node& element) {
            return element.constant.has_value();
          })) {
        Cursor nothing;
        node.constant = Build(node, nothing);
        node.list = {};
      }
      break;
  }
  return node;
}

c10::IValue Operation::Build(const Node& node, Cursor& cursor) const {
  if (node.constant) return *node.constant;
  Variables& variables = cursor.variables;
  if (node.kind == Kind::kNextInteger)
    return TakeFirst(variables.integers, "integers");
  if (node.kind == Kind::kNextNumber)
    return TakeFirst(variables.numbers, "numbers");
  if (node.kind == Kind::kNextComplex) {
    const double real = TakeFirst(variables.numbers, "numbers");
    return c10::complex<double>(real, TakeFirst(variables.numbers, "numbers"));
  }
  if (node.kind == Kind::kList) {
    c10::impl::GenericList list(node.element_type);
    list.reserve(node.list.size());
    for (const Node& element : node.list)
      list.push_back(Build(element, cursor));
    return list;
  }
  const TensorMaker& maker = *node.tensor;
  if (maker.layout().on_host)
    return maker.OnHost(TakeFirst(variables.data, "data"));
  const size_t i = cursor.next_storage++;
  const uint64_t offset = i < cursor.offsets.size() ? cursor.offsets[i] : 0;
  at::Tensor tensor = maker.Over(cursor.storages[i], offset);
  if (accesses_[i].written) {
    cursor.written.push_back({tensor, &maker, &cursor.storages[i], offset});
  }
  cursor.requires_grad |= maker.layout().requires_grad;
  return tensor;
}

Operation::Storages Operation::Run(std::span<const c10::Storage> storages,
                                   std::span<const uint64_t> offsets,
                                   const Variables& variables, Report* report) {
  if (error_) throw Error(*error_);
  Cursor cursor{storages, offsets, variables};
  c10::Stack stack = initial_stack_;
  for (const auto& [position, node] : arguments_)
    stack[position] = Build(node, cursor);
  for (const size_t i : contiguous_arguments_)
    stack[i] = stack[i].toTensor().contiguous();
  const bool has_dropout =
      !variables.numbers.empty() && variables.numbers[0] != 0;
  if (has_dropout && !context_.backend->capturing()) {
    for (const size_t i : host_arguments_) stack[i] = stack[i].toTensor().cpu();
  }

  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::AutoGradMode grad_mode(cursor.requires_grad);
  op_->callBoxed(stack);

  for (const Written& written : cursor.written) written.Settle(report);
  Storages outputs;
  if (report) {
    ForEachNewResult(op_->schema(), stack, [&](const c10::IValue& result) {
      report->values.push_back(Describe(result, outputs, storages));
    });
  } else {
    KeepPromises(stack, outputs, storages);
  }
  return outputs;
}

void Operation::KeepPromises(const c10::Stack& stack, Storages& outputs,
                             std::span<const c10::Storage> inputs) const {
  std::span<const TensorMaker> promises = promises_;
  const auto keep = [&](const c10::IValue& result) {
    if (!result.isTensor()) return;
    const TensorMaker& promise = TakeFirst(promises, "promised results");
    if (promise.defined()) {
      outputs.push_back(Deliver(result.toTensor(), promise, inputs, outputs));
    }
  };
  ForEachNewResult(op_->schema(), stack, [&](const c10::IValue& result) {
    if (!result.isList()) return keep(result);
    for (const c10::IValue& element : result.toListRef()) keep(element);
  });
  TORCH_CHECK_VALUE(promises.empty(), "the call has too many promised results");
}

void Operation::Call(std::span<const Input> inputs, const Variables& variables,
                     Results& results, Report* report) {
  Translated([&] {
    // Operators look for overlap between arguments that share a storage. None
    // looks that far in a list.
    constexpr size_t kNeighbours = 16;
    Storages storages;
    c10::SmallVector<uint64_t, 8> offsets;
    for (size_t i = 0; i < inputs.size(); ++i) {
      size_t twin = i - std::min(i, kNeighbours);
      while (inputs[twin].data != inputs[i].data ||
             inputs[twin].size != inputs[i].size)
        ++twin;
      storages.push_back(twin < i
                             ? c10::Storage(storages[twin])
                             : BorrowedStorage(inputs[i].data, inputs[i].size,
                                               /*resizable=*/true));
      offsets.push_back(inputs[i].offset);
    }
    const Storages outputs = Run(storages, offsets, variables, report);
    for (size_t i = 0; i < inputs.size(); ++i) {
      void* data = storages[i].mutable_data();
      if (data != inputs[i].data) results.MoveInput(i, data);
    }
    for (const c10::Storage& output : outputs)
      results.AddOutput(output.mutable_data());
  });
}

}  // namespace farshore::pytorch
