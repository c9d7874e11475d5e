#ifndef FARSHORE_WORKER_TENSOR_PRODUCT_H_
#define FARSHORE_WORKER_TENSOR_PRODUCT_H_

#include <cstdint>
#include <functional>
#include <string>

#include "worker/tensor/kernel.h"

namespace farshore::tensor {

// A batch of matrix products whose factors are given as code, so that a
// convolution needs no copy of its patches.
struct Product {
  struct Factor {
    // Statements that set `v` from `matrix`, `k` and `line` (the output's row
    // or column), or leave it 0.
    std::string fetch;
    // Whether neighbours in `k` are neighbours in memory.
    bool along_k = false;
  };

  // As [batch, rows, columns].
  Tensor output;
  int64_t depth = 0;
  Factor left;
  Factor right;
  // Binds the names that the factors' code uses.
  std::function<void(Kernel&)> bind;

  void Run(Step& step) const;
};

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_PRODUCT_H_
