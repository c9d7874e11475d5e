#include "worker/compile/address_analysis.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace farshore {

namespace {

// What a value may be the address of, as a set of bits.
using Targets = uint8_t;
constexpr Targets kModuleSymbol = 1;
// A variable that is initialised with addresses, such as a virtual table. The
// loader fills those in, so a checkpoint leaves the variable out.
constexpr Targets kRelocatedVariable = 2;
constexpr Targets kSessionBuffer = 4;

// A data-flow graph whose nodes are registers, symbols and whole state spaces.
class FlowGraph {
 public:
  using Node = size_t;

  Node Named(const std::string& name) {
    const auto [it, added] = index_.try_emplace(name, nodes_.size());
    if (added) nodes_.emplace_back();
    return it->second;
  }
  void Seed(Node node, Targets targets) { nodes_[node].targets |= targets; }
  void AddCopy(Node from, Node to) { nodes_[from].copies.push_back(to); }
  void AddLoad(Node address, Node to) { nodes_[address].loads.push_back(to); }
  Targets TargetsOf(Node node) const { return nodes_[node].targets; }

  // `initial` is what a load from a relocated variable may give.
  void Solve(Targets initial) {
    std::vector<Node> pending(nodes_.size());
    for (Node node = 0; node < pending.size(); ++node) pending[node] = node;
    const auto pass = [&](Targets targets, std::span<const Node> receivers) {
      for (const Node to : receivers) {
        if ((targets & ~nodes_[to].targets) != 0) pending.push_back(to);
        Seed(to, targets);
      }
    };
    while (!pending.empty()) {
      const Edges& from = nodes_[pending.back()];
      pending.pop_back();
      pass(from.targets, from.copies);
      if (from.targets & kRelocatedVariable) pass(initial, from.loads);
    }
  }

 private:
  struct Edges {
    Targets targets = 0;
    std::vector<Node> copies;
    std::vector<Node> loads;
  };

  absl::flat_hash_map<std::string, Node> index_;
  std::vector<Edges> nodes_;
};

class AddressAnalysis {
 public:
  explicit AddressAnalysis(const PtxModule& module) {
    for (const PtxModule::Function& function : module.functions) {
      AddSymbol(function.name);
      if (!function.body.empty()) defined_.insert(function.name);
    }
    for (const PtxModule::Variable& variable : module.variables) {
      AddSymbol(variable.name);
    }
    std::vector<Node> pointees;
    for (const PtxModule::Variable& variable : module.variables) {
      for (const std::string& symbol : variable.initial_symbols) {
        if (!symbols_.contains(symbol)) continue;
        graph_.Seed(graph_.Named(variable.name), kRelocatedVariable);
        pointees.push_back(graph_.Named(symbol));
      }
    }
    Targets initial = 0;
    for (const Node pointee : pointees) initial |= graph_.TargetsOf(pointee);

    for (const PtxModule::Function& function : module.functions) {
      function_ = &function;
      for (const PtxModule::Instruction& instruction : function.body) {
        Visit(instruction);
      }
    }
    graph_.Solve(initial);
  }

  void Report(internal::v1::CompiledProgram& program) const {
    const Targets stored = graph_.TargetsOf(stored_);
    program.set_stores_buffer_addresses(stored & kSessionBuffer);
    if (uses_heap_) {
      program.set_unkept_address(kHeapAddress);
    } else if (stored & kModuleSymbol) {
      program.set_unkept_address(kModuleAddress);
    } else if (graph_.TargetsOf(written_) & kRelocatedVariable) {
      program.set_unkept_address(
          "a value in a variable that starts out with an address in it");
    }
  }

 private:
  using Node = FlowGraph::Node;
  using Nodes = std::vector<Node>;

  // An instruction's operands by their roles.
  struct Operands {
    Nodes results;
    Nodes addresses;
    Nodes values;
  };

  void AddSymbol(const std::string& name) {
    symbols_.insert(name);
    graph_.Seed(graph_.Named(name), kModuleSymbol);
  }

  Operands Sort(const PtxModule::Instruction& instruction) {
    Operands sorted;
    for (const std::string& operand : instruction.operands) {
      Nodes& role = operand.starts_with('[')                  ? sorted.addresses
                    : &operand == instruction.operands.data() ? sorted.results
                                                              : sorted.values;
      for (const std::string& name : PtxIdentifiers(operand)) {
        role.push_back(
            graph_.Named(symbols_.contains(name)
                             ? name
                             : absl::StrCat(function_->name, " ", name)));
      }
    }
    return sorted;
  }

  void Copy(std::span<const Node> from, std::span<const Node> to) {
    // An intermediate node takes m + n edges instead of m * n.
    const Node between = graph_.Named(absl::StrCat(" ", ++copies_));
    for (const Node source : from) graph_.AddCopy(source, between);
    for (const Node receiver : to) graph_.AddCopy(between, receiver);
  }

  void Visit(const PtxModule::Instruction& instruction) {
    const std::vector<std::string_view> parts =
        absl::StrSplit(instruction.opcode, absl::ByAnyChar(".:"));
    const auto has = [&](auto... modifiers) {
      return (... || (std::ranges::count(parts, modifiers) > 0));
    };
    const std::string_view name = parts[0];
    if (name == "call" || name == "ret") return Call(instruction);
    // These give only a truth value.
    if (name == "setp" || name == "set" || name == "isspacep") return;

    const Operands operands = Sort(instruction);
    if (operands.addresses.empty()) {
      // The kernel's arguments are then read through a register, which the
      // analysis cannot follow. Assume that a buffer's address is stored.
      if (name == "cvta" && has("param")) graph_.Seed(stored_, kSessionBuffer);
      return Copy(operands.values, operands.results);
    }
    if (name == "st" || name == "atom" || name == "red") {
      Copy(operands.addresses, {&written_, 1});
    }
    if (has("param")) {
      arguments_.insert(arguments_.end(), operands.values.begin(),
                        operands.values.end());
    } else {
      Copy(operands.values, {has("local", "shared") ? &scratch_ : &stored_, 1});
    }
    // An address is loaded whole, or byte by byte as memcpy does.
    if (!has("b64", "u64", "s64", "b128", "b8", "u8")) return;
    for (const Node result : operands.results) {
      if (has("param")) {
        graph_.AddCopy(passed_, result);
        if (function_->kernel && has("b64", "u64", "s64"))
          graph_.Seed(result, kSessionBuffer);
      } else if (!has("global", "const")) {
        graph_.AddCopy(scratch_, result);
      }
      for (const Node address : operands.addresses)
        graph_.AddLoad(address, result);
    }
  }

  // Handles a call or a return. printf and assert do not keep their arguments.
  void Call(const PtxModule::Instruction& instruction) {
    const Nodes arguments = std::exchange(arguments_, {});
    const auto callee = std::ranges::find_if(
        instruction.operands,
        [](const std::string& operand) { return !operand.starts_with('('); });
    const std::string name =
        callee == instruction.operands.end() ? "" : *callee;
    uses_heap_ |= absl::StrContains(name, "alloc") && symbols_.contains(name) &&
                  !defined_.contains(name);
    if (name != "vprintf" && name != "__assertfail")
      Copy(arguments, {&passed_, 1});
  }

  FlowGraph graph_;
  // The values that reach global memory, and the addresses that are written to.
  const Node stored_ = graph_.Named(" stored");
  const Node written_ = graph_.Named(" written");
  // What is in local or shared memory, and what functions take and return.
  const Node scratch_ = graph_.Named(" scratch");
  const Node passed_ = graph_.Named(" passed");
  absl::flat_hash_set<std::string> symbols_;
  absl::flat_hash_set<std::string> defined_;
  const PtxModule::Function* function_ = nullptr;
  // The values passed to the next call or return.
  Nodes arguments_;
  size_t copies_ = 0;
  bool uses_heap_ = false;
};

}  // namespace

void FindStoredAddresses(const PtxModule& module,
                         internal::v1::CompiledProgram& program) {
  AddressAnalysis(module).Report(program);
}

}  // namespace farshore
