#include <cstdint>

#include "worker/tensor/patterns.h"

namespace farshore::tensor {

void RangeCheck::Run(Step& step) const {
  if (values.elements() == 0 || allowed.Holds(RangeOf(values.dtype))) return;
  Kernel(step)
      .Address("check", step.AddCheck(message))
      .Bind("values", values)
      .Index("first", first)
      .Index("stride", stride)
      .Value("least", v1::DTYPE_INT64, allowed.least)
      .Value("most", v1::DTYPE_INT64, allowed.most)
      .ForEach(values.elements() / stride, R"(
const int64_t value = values(first + i * stride);
if (value < least || value > most) report(check, value);)");
}

}  // namespace farshore::tensor
