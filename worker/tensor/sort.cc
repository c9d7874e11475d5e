#include <utility>

#include "worker/tensor/patterns.h"

namespace farshore::tensor {
namespace {

// Merges sorted runs in pairs: each element finds how many of the other run go
// before it.
constexpr std::string_view kMergeBody = R"(
const idx row = i - i % terms;
const idx place = i - row;
if (place % run >= wanted) return;
const idx pair = place - place % (2 * run);
const bool second = place - pair >= run;
const idx other = second ? pair : min(pair + run, terms);
const int mine = run == 1 ? int(place) : order(i);
const T key = keys(row + mine);
idx low = other;
idx high = min(other + min(run, wanted), terms);
while (low < high) {
  const idx middle = low + (high - low) / 2;
  const T theirs = keys(row + (run == 1 ? middle : idx(order(row + middle))));
  if (second ? !PRECEDES(key, theirs) : PRECEDES(theirs, key)) {
    low = middle + 1;
  } else {
    high = middle;
  }
}
set_merged(i - (second ? run : idx(0)) + low - other, mine);)";

}  // namespace

Tensor SortingOrder(Step& step, const Tensor& keys, int64_t length,
                    int64_t wanted, bool descending) {
  Tensor order = step.Scratch(v1::DTYPE_INT32, keys.shape, length == 1);
  Tensor merged = step.Scratch(v1::DTYPE_INT32, keys.shape);
  for (int64_t run = 1; run < length; run *= 2) {
    Kernel(step)
        .Define("T", TraitsOf(keys.dtype).type)
        .Define(descending ? "PRECEDES(b, a)" : "PRECEDES(a, b)",
                "(!is_nan(a) && (is_nan(b) || a < b))")
        .Bind("keys", keys)
        .Bind("order", order)
        .Bind("merged", merged)
        .Index("terms", length)
        .Index("run", run)
        .Index("wanted", wanted)
        .ForEach(keys.elements(), kMergeBody);
    std::swap(order, merged);
  }
  return order;
}

}  // namespace farshore::tensor
