#ifndef FARSHORE_WORKER_TENSORFLOW_DTYPES_H_
#define FARSHORE_WORKER_TENSORFLOW_DTYPES_H_

#include <array>
#include <cstdint>
#include <utility>

#include "farshore/v1/tensor.pb.h"

namespace farshore::model {

// Farshore's dtypes, each with its number in TensorFlow's DataType enum.
inline constexpr auto kTfDtypes = std::to_array<std::pair<v1::Dtype, int>>({
    {v1::DTYPE_FLOAT32, 1},
    {v1::DTYPE_FLOAT64, 2},
    {v1::DTYPE_INT32, 3},
    {v1::DTYPE_UINT8, 4},
    {v1::DTYPE_INT16, 5},
    {v1::DTYPE_INT8, 6},
    {v1::DTYPE_STRING, 7},
    {v1::DTYPE_COMPLEX64, 8},
    {v1::DTYPE_INT64, 9},
    {v1::DTYPE_BOOL, 10},
    {v1::DTYPE_BFLOAT16, 14},
    {v1::DTYPE_UINT16, 17},
    {v1::DTYPE_COMPLEX128, 18},
    {v1::DTYPE_FLOAT16, 19},
    {v1::DTYPE_RESOURCE, 20},
    {v1::DTYPE_UINT32, 22},
    {v1::DTYPE_UINT64, 23},
});

// Both give 0 for a dtype that the other side lacks.
constexpr int TfNumberOf(int dtype) {
  for (const auto& [ours, theirs] : kTfDtypes) {
    if (ours == dtype) return theirs;
  }
  return 0;
}

constexpr v1::Dtype DtypeOfTfNumber(int64_t number) {
  for (const auto& [ours, theirs] : kTfDtypes) {
    if (theirs == number) return ours;
  }
  return v1::DTYPE_UNSPECIFIED;
}

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_DTYPES_H_
