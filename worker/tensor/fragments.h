#ifndef FARSHORE_WORKER_TENSOR_FRAGMENTS_H_
#define FARSHORE_WORKER_TENSOR_FRAGMENTS_H_

// Extends the dialect of dialect.h with fragments: square matrices that the
// threads of a subgroup hold together, and multiply on tensor cores. They are
// WMMA's fragments on CUDA, and cooperative matrices on Vulkan.
//
//   FRAGMENT                  the length of a fragment's side
//   SUBGROUP, LANE            the subgroup's index, and the thread's within it
//   LeftFragment, RightFragment, SumFragment   types; a sum has float32
//   zero_sum(), multiply_add(left, right, sum), subgroupBarrier()
//   load_left(fragment, array, offset, pitch), and load_right and store_sum
//
// `array` is shared memory of uvec4, which is also the unit of `offset` and
// `pitch`. `offset` is even if a side is 16. A sum is stored row by row.

#include <string>

#include "farshore/v1/device.pb.h"
#include "worker/tensor/dtype.h"

namespace farshore::tensor {

struct Fragments {
  // Of the factors: float16 or bfloat16.
  Dtype dtype = v1::DTYPE_UNSPECIFIED;
  int side = 0;
  // Whether the factor is stored row by row, rather than column by column.
  bool left_row_major = true;
  bool right_row_major = true;
};

// The side of `device`'s fragments of `dtype`, or 0 if it has none.
int FragmentSide(const v1::Device& device, Dtype dtype);

std::string DeclareFragments(const v1::Device& device,
                             const Fragments& fragments);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_FRAGMENTS_H_
