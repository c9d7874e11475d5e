#ifndef FARSHORE_WORKER_COMPILE_PTX_H_
#define FARSHORE_WORKER_COMPILE_PTX_H_

// Parses as much of PTX as the checks of launches and addresses need. Accepts
// any text: rejecting bad PTX is left to the driver.

#include <string>
#include <string_view>
#include <vector>

namespace farshore {

struct PtxModule {
  struct Instruction {
    // With its modifiers, such as "ld.global.u32".
    std::string opcode;
    std::vector<std::string> operands;
  };

  struct Function {
    std::string name;
    bool kernel = false;
    // A kernel's parameter types, such as ".f32". A struct's entry is empty.
    std::vector<std::string> parameter_types;
    // Empty if it is only declared, as `malloc` and `vprintf` are.
    std::vector<Instruction> body;
  };

  // In global or constant memory.
  struct Variable {
    std::string name;
    // The identifiers in its initializer.
    std::vector<std::string> initial_symbols;
  };

  static PtxModule Parse(std::string_view text);

  std::vector<Function> functions;
  std::vector<Variable> variables;
};

// The names of registers, variables and functions in `text`.
std::vector<std::string> PtxIdentifiers(std::string_view text);

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_PTX_H_
