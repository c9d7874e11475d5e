#include "worker/tensor/fusion.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "worker/tensor/dialect.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

using Unstored = absl::flat_hash_map<uint64_t, const Node*>;

class FusedKernel {
 public:
  FusedKernel(const Unstored& unstored, Step& step)
      : unstored_(unstored), kernel_(step) {}

  void Launch(const Node& last) {
    const std::string result = Compute(last);
    Map(kernel_, last.output, inputs_, result, code_);
  }

 private:
  // ValueOf and Compute return the name of the kernel variable with the value.
  std::string ValueOf(const Tensor& tensor) {
    if (const auto known = variables_.find(tensor.key);
        known != variables_.end()) {
      return known->second;
    }
    if (const auto node = unstored_.find(tensor.key); node != unstored_.end()) {
      const std::string variable = Compute(*node->second);
      return variables_[tensor.key] = variable;
    }
    inputs_.push_back(tensor);
    return variables_[tensor.key] = absl::StrCat("x", inputs_.size() - 1);
  }

  std::string Compute(const Node& node) {
    std::string operands;
    for (char name = 'a'; const auto& [value, dtype] : node.operands) {
      std::string converted;
      if (const auto* tensor = std::get_if<Tensor>(&value)) {
        converted = Convert(ValueOf(*tensor), tensor->dtype, dtype);
      } else {
        converted = absl::StrCat("number", numbers_++);
        kernel_.Value(converted, dtype, std::get<Number>(value));
      }
      absl::SubstituteAndAppend(&operands, "const $0 $1 = $2; ",
                                TraitsOf(dtype).type, name++, converted);
    }
    const std::string_view type = TraitsOf(node.operands.back().dtype).type;
    const std::string rounded = absl::Substitute(
        "round_$0($1)", TraitsOf(node.dtype).name,
        absl::StrReplaceAll(
            node.expression,
            {{"$T", type}, {"$L", DoubleSuffix(kernel_.device())}}));
    std::string variable = absl::StrCat("v", computed_++);
    absl::SubstituteAndAppend(&code_, "EXACT $0 $1; { $2$1 = $3; }\n",
                              TraitsOf(node.output.dtype).type, variable,
                              operands,
                              Convert(rounded, node.dtype, node.output.dtype));
    return variable;
  }

  const Unstored& unstored_;
  Kernel kernel_;
  std::vector<Tensor> inputs_;
  absl::flat_hash_map<uint64_t, std::string> variables_;
  std::string code_;
  int numbers_ = 0;
  int computed_ = 0;
};

}  // namespace

void Fuse(std::span<const Node> nodes,
          absl::FunctionRef<bool(const Tensor&)> stored, Step& step) {
  Unstored unstored;
  for (const Node& node : nodes) {
    if (stored(node.output)) {
      FusedKernel(unstored, step).Launch(node);
    } else {
      unstored[node.output.key] = &node;
    }
  }
}

}  // namespace farshore::tensor
