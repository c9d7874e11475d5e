// The patterns that make each element from a few others.

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "worker/tensor/patterns.h"

namespace farshore::tensor {

void Map(Kernel& kernel, const Tensor& output, std::span<const Tensor> inputs,
         std::string_view expression, std::string_view statements) {
  // To saturate a GPU's memory, each thread needs several loads in flight.
  const int items = kernel.device().cpu() ? 1 : 4;
  std::vector<Walk> walks;
  std::string loads;
  for (int index = 0; const Tensor& input : inputs) {
    const std::string name = absl::StrCat("input", index);
    std::string at = input.elements() == output.elements() ? "i" : "0";
    if (at == "0" && input.elements() != 1) {
      walks.push_back({name, BroadcastStrides(input.shape, output.shape)});
      at = name + "_at";
    }
    kernel.Bind(name, input);
    absl::SubstituteAndAppend(&loads, "const $0 x$1 = $2($3);\n",
                              TraitsOf(input.dtype).type, index++, name, at);
  }
  if (!walks.empty()) loads.insert(0, kernel.Locate(output.shape, walks));
  kernel.Bind("result", output)
      .Index("count", output.elements())
      .Launch(CeilDiv(output.elements(), int64_t{items} * kThreads),
              absl::Substitute(R"(
const idx first = GROUP * ($0 * THREADS) + THREAD;
$1 results[$0];
UNROLL for (int u = 0; u < $0; ++u) {
  const idx i = min(first + u * THREADS, count - 1);
  $2$3
  results[u] = $4;
}
UNROLL for (int u = 0; u < $0; ++u) {
  if (first + u * THREADS < count) set_result(first + u * THREADS, results[u]);
})",
                               items, TraitsOf(output.dtype).type, loads,
                               statements, expression));
}

void Fill(Step& step, const Tensor& output, Number value) {
  Map(Kernel(step).Value("value", output.dtype, value), output, {}, "value");
}

Tensor Converted(Step& step, const Tensor& tensor, Dtype dtype) {
  if (tensor.dtype == dtype) return tensor;
  Tensor converted = step.Scratch(dtype, tensor.shape);
  Kernel kernel(step);
  Map(kernel, converted, {&tensor, 1}, Convert("x0", tensor.dtype, dtype));
  return converted;
}

void Copy(Step& step, Dimensions shape, const Strided& from,
          const Strided& to) {
  Kernel kernel(step);
  kernel.BindBits("from", from.tensor)
      .BindBits("to", to.tensor)
      .Index("from_offset", from.offset)
      .Index("to_offset", to.offset);
  const std::vector<Walk> walks = {{"from", from.strides}, {"to", to.strides}};
  kernel.ForEach(Elements(shape),
                 kernel.Locate(shape, walks) +
                     "set_to(to_offset + to_at, from(from_offset + from_at));");
}

Strided Permuted(const Tensor& from, Dimensions order) {
  const Shape strides = StridesOf(from.shape);
  Strided permuted{from.Reshaped({})};
  for (const int64_t axis : order) {
    permuted.tensor.shape.push_back(from.shape[axis]);
    permuted.strides.push_back(strides[axis]);
  }
  return permuted;
}

std::string Unravel(std::string_view index,
                    std::initializer_list<std::string_view> names,
                    std::initializer_list<std::string_view> sizes) {
  std::string code;
  std::string rest(index);
  for (size_t axis = sizes.size(); axis > 0; --axis) {
    const std::string_view size = sizes.begin()[axis - 1];
    // Not `%`, which a shader's compiler may take for a second division.
    absl::SubstituteAndAppend(&code, "const idx $0 = $1 - $1 / $2 * $2;\n",
                              names.begin()[axis], rest, size);
    absl::StrAppend(&rest, " / ", size);
  }
  return absl::Substitute("$0const idx $1 = $2;\n", code, *names.begin(), rest);
}

}  // namespace farshore::tensor
