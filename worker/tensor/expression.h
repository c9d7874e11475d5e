#ifndef FARSHORE_WORKER_TENSOR_EXPRESSION_H_
#define FARSHORE_WORKER_TENSOR_EXPRESSION_H_

// Makes the expressions that users write mean the same in CUDA and in GLSL.

#include <string>
#include <string_view>

#include "farshore/v1/device.pb.h"

namespace farshore::tensor {

// Declares the helpers that the generated code calls, and `is_whole(value)`,
// which tells whether a value's type is an integer or a bool.
std::string_view ExpressionPrelude(v1::Api api);

// `expression` in parentheses, with C's meaning of `%`. GLSL leaves that
// operator undefined for negative numbers.
std::string Portable(v1::Api api, std::string_view expression);

// Like Portable, but the code does not compile if the expression is a float,
// whose fraction a conversion would silently drop.
std::string PortableInteger(v1::Api api, std::string_view expression);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_EXPRESSION_H_
