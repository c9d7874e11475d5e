// The table of all operations, and what follows from their declarations alone.

#include <algorithm>
#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/names.h"
#include "common/text.h"
#include "google/protobuf/text_format.h"
#include "protocol/limits.h"
#include "protocol/version.h"
#include "worker/tensor/fusion.h"
#include "worker/tensor/operation.h"

namespace farshore::tensor {
namespace {

struct DeclaredAttr {
  std::string_view name;
  std::string_view type;
  bool required;
};

struct Declared {
  Operation operation;
  std::vector<DeclaredAttr> attrs;
  size_t least_inputs = 0;
  size_t most_inputs = 0;
};

std::vector<std::string_view> Words(std::string_view text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

Declared Declare(const Operation& operation) {
  Declared declared{operation};
  for (std::string_view word : Words(operation.attrs)) {
    const bool optional = absl::ConsumeSuffix(&word, "?");
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(word, ':');
    declared.attrs.push_back({parts.first, parts.second, !optional});
  }
  for (const std::string_view word : Words(operation.inputs)) {
    declared.least_inputs += !word.ends_with('?');
    declared.most_inputs += word.ends_with("...") ? kMaxOperands : 1;
  }
  return declared;
}

const std::map<std::string_view, Declared>& Table() {
  static const absl::NoDestructor kTable([] {
    std::map<std::string_view, Declared> table;
    const std::vector<Operation> elementwise = ElementwiseOperations();
    for (const std::span<const Operation> family :
         {std::span(elementwise), ReductionOperations(), ShapeOperations(),
          CopyOperations(), IndexOperations(), ProductOperations(),
          ConvolutionOperations(), ImageOperations()}) {
      for (const Operation& operation : family) {
        for (const std::string_view name : Words(operation.names)) {
          table.emplace(name, Declare(operation));
        }
      }
    }
    return table;
  }());
  return *kTable;
}

bool IsOfType(const v1::Attr& attr, std::string_view type) {
  if (!attr.unknown_fields().empty()) return false;
  if (type == "int") return attr.has_i();
  if (type == "ints") return attr.has_ints() || attr.has_i();
  if (type == "number") return attr.has_f() || attr.has_i() || attr.has_b();
  if (type == "bool") return attr.has_b();
  if (type == "string") return attr.has_s();
  return attr.has_dtype() || ValueNamed<Dtype>(attr.s());
}

absl::Status CheckAttrs(const Declared& declared, const v1::TensorOp& op) {
  for (const auto& [name, value] : op.attrs()) {
    const auto attr =
        std::ranges::find(declared.attrs, name, &DeclaredAttr::name);
    if (attr == declared.attrs.end()) {
      return InvalidOp(
          "there is no attribute ", Quoted(name), "; it has ",
          declared.attrs.empty() ? "none" : declared.operation.attrs);
    }
    if (!IsOfType(value, attr->type)) {
      return InvalidOp("the attribute ", name, " takes the type ", attr->type,
                       ", and is ", Show(value));
    }
  }
  for (const auto& [name, type, required] : declared.attrs) {
    if (required && !op.attrs().contains(name)) {
      return InvalidOp("it needs the attribute ", name);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckInputs(const Declared& declared,
                         const std::vector<Tensor>& inputs) {
  if (inputs.size() < declared.least_inputs ||
      inputs.size() > declared.most_inputs) {
    return InvalidOp("it takes the inputs (", declared.operation.inputs,
                     "), and has ", inputs.size());
  }
  for (const Tensor& input : inputs) {
    if (CategoryOf(input.dtype) > declared.operation.takes) {
      return InvalidOp(
          "it takes no ", NameOf(input.dtype),
          declared.operation.takes < Category::kFloat
              ? ""
              : " on a device; a session can send it to TensorFlow");
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::string Show(const v1::Attr& attr) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  std::ignore = printer.PrintToString(attr, &text);
  return absl::StrCat("{ ", CleanText(text, 200), "}");
}

bool HasKernel(std::string_view name) { return Table().contains(name); }

absl::Status NoSuchOperation(std::string_view name) {
  const auto similar = std::ranges::find_if(Table(), [&](const auto& entry) {
    return absl::EqualsIgnoreCase(entry.first, name);
  });
  return InvalidOp("Farshore ", Version(), " has no such operation; ",
                   similar == Table().end()
                       ? "tensorList tells which there are"
                       : absl::StrCat("there is ", similar->first));
}

absl::StatusOr<const Operation*> OperationOf(const Call& call) {
  const auto found = Table().find(call.op().name());
  if (found == Table().end()) return NoSuchOperation(call.op().name());
  ABSL_RETURN_IF_ERROR(CheckAttrs(found->second, call.op()));
  ABSL_RETURN_IF_ERROR(CheckInputs(found->second, call.inputs()));
  if (call.Has("dtype")) {
    const Dtype dtype = call.DtypeOr({});
    ABSL_RETURN_IF_ERROR(CheckDtype(call.device(), dtype));
    if (dtype == v1::DTYPE_STRING) return InvalidOp("it gives no strings");
  }
  return &found->second.operation;
}

std::string Show(const Call& call) {
  constexpr size_t kShown = 8;
  std::vector<std::string> inputs;
  for (const Tensor& input : call.inputs()) {
    inputs.push_back(inputs.size() < kShown ? input.ToString() : "...");
    if (inputs.size() > kShown) break;
  }
  return absl::StrCat(CleanText(call.op().name(), 100), "(",
                      absl::StrJoin(inputs, ", "), ")");
}

absl::Status InCall(const Call& call, const absl::Status& status) {
  return status.ok() ? status : InContext(Show(call), status);
}

v1::TensorAbilities AbilitiesOf(const v1::Device& device) {
  v1::TensorAbilities abilities;
  for (const DtypeTraits& traits : AllDtypes()) {
    if (CheckDtype(device, traits.dtype).ok()) {
      abilities.add_dtypes(traits.dtype);
    }
  }
  if (abilities.dtypes().empty()) return abilities;
  for (const auto& [name, declared] : Table()) {
    const Operation& operation = declared.operation;
    v1::TensorOpInfo& info = *abilities.add_ops();
    info.set_name(name);
    info.set_summary(operation.summary);
    for (const auto word : Words(operation.inputs)) info.add_inputs(word);
    for (const auto word : Words(operation.outputs)) info.add_outputs(word);
    for (const auto word : Words(operation.attrs)) info.add_attrs(word);
  }
  return abilities;
}

absl::StatusOr<std::vector<Tensor>> InferOutputs(const v1::TensorOp& op,
                                                 std::vector<Tensor> inputs) {
  const v1::Device& device = UnlimitedDevice();
  Lowering lowering{device, [] { return 0; }};
  internal::v1::LoweredStep unused;
  Step step(lowering, unused);
  Call call(op, std::move(inputs), step);
  const auto infer = [&]() -> absl::StatusOr<std::vector<Tensor>> {
    for (const Tensor& input : call.inputs()) {
      ABSL_RETURN_IF_ERROR(CheckTensor(device, input.dtype, input.shape));
    }
    ABSL_ASSIGN_OR_RETURN(const Operation* operation, OperationOf(call));
    if (operation->formula) {
      ABSL_ASSIGN_OR_RETURN(const Node node, NodeOf(*operation->formula, call));
      return std::vector{node.output};
    }
    ABSL_RETURN_IF_ERROR(operation->plan(call));
    if (call.count().wanted) return InvalidOp("its shape depends on its data");
    return call.outputs();
  };
  absl::StatusOr<std::vector<Tensor>> outputs = infer();
  ABSL_RETURN_IF_ERROR(InCall(call, outputs.status()));
  return outputs;
}

}  // namespace farshore::tensor
