#ifndef FARSHORE_WORKER_COMPILE_PTX_H_
#define FARSHORE_WORKER_COMPILE_PTX_H_

// Reads as much of PTX as the checks of launches and addresses need. It takes
// any text: refusing bad PTX is up to the driver.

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
    // Of a kernel, such as ".f32". Empty for a struct.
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
