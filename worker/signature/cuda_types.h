#ifndef FARSHORE_WORKER_SIGNATURE_CUDA_TYPES_H_
#define FARSHORE_WORKER_SIGNATURE_CUDA_TYPES_H_

// Reads the types of CUDA kernels' parameters from text.

#include <string>
#include <string_view>
#include <vector>

#include "farshore/v1/tensor.pb.h"

namespace farshore {

struct CudaPrototype {
  std::string name;
  // As the demangler spells them, such as "float const*".
  std::vector<std::string> types;
};

// A symbol that is not mangled gives only its name.
CudaPrototype Demangle(const std::string& symbol);

// Splits at the commas outside brackets of any kind, and trims each part.
std::vector<std::string> SplitParameters(std::string_view list);

struct CudaType {
  // The dtype of the value, or of what it points to. Unspecified for `void*`,
  // `char*`, and any struct except CUDA's vectors.
  v1::Dtype dtype = v1::DTYPE_UNSPECIFIED;
  bool pointer = false;
  // A single number, as opposed to a vector, a struct or a pointer.
  bool scalar = false;
  // PTX declares signed integers as unsigned too.
  bool any_sign = false;
};

// `spelling` is the demangler's, or PTX's, such as ".f32".
CudaType ParseCudaType(std::string_view spelling);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SIGNATURE_CUDA_TYPES_H_
