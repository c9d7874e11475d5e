#ifndef FARSHORE_TORCH_CSRC_PYTHON_H_
#define FARSHORE_TORCH_CSRC_PYTHON_H_

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <utility>

namespace farshore::extension {

// One of the functions of _callbacks.py. They are operators, so PyTorch takes
// the GIL for them and carries their exceptions, and the extension needs no
// headers of Python. Never call one while holding GlobalMutex(), which a thread
// with the GIL may be waiting for.
class PythonFunction {
 public:
  explicit PythonFunction(const char* name)
      : op_(c10::Dispatcher::singleton().findSchemaOrThrow(name, "")) {}

  template <typename... Arguments>
  c10::Stack operator()(Arguments&&... arguments) const {
    c10::Stack stack{c10::IValue(std::forward<Arguments>(arguments))...};
    // Directly, so that no tracer or other mode sees the call.
    op_.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd,
                                stack);
    return stack;
  }

 private:
  c10::OperatorHandle op_;
};

inline int64_t AddressOf(const void* data) {
  return reinterpret_cast<intptr_t>(data);
}

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_PYTHON_H_
