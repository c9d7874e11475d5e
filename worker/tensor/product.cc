// Divides a Product among workgroups, and fetches its factors. See tiling.h.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "worker/tensor/patterns.h"
#include "worker/tensor/tiling.h"

namespace farshore::tensor {
namespace {

// With fewer workgroups than this, a GPU has idle cores.
constexpr int64_t kBusyGroups = 128;
// What one load can take.
constexpr int kPackBytes = 16;

// A tensor that is a view of a buffer may start anywhere.
constexpr std::string_view kLoadPack = R"(
FN Pack load_pack(uint64_t p, idx i) {
  if ((uint(p) & 15u) == 0u) return to_pack(load_128(p + uint64_t(i) * (16 / PACK), 0));
  Pack pack = no_pack();
  UNROLL for (int j = 0; j < PACK; ++j) load_element(pack, j, p, i + j);
  return pack;
})";

// Consecutive threads take packs that are adjacent in memory.
constexpr std::string_view kPackPlaces = R"(
#define $SIDE_PACKS ($TILE * SLICE / PACK / THREADS)
#define $SIDE_ACROSS (($SIDE_ALONG_K ? SLICE : $TILE) / PACK)
#define $SIDE_MINOR (THREAD % $SIDE_ACROSS * PACK)
#define $SIDE_MAJOR(u) (THREAD / $SIDE_ACROSS + (u) * (THREADS / $SIDE_ACROSS))
#define $SIDE_K(u) ($SIDE_ALONG_K ? $SIDE_MINOR : $SIDE_MAJOR(u))
#define $SIDE_LINE(u) ($SIDE_ALONG_K ? $SIDE_MAJOR(u) : $SIDE_MINOR))";

// A pack takes one load of $EACH elements, or a load for each. `line` is
// clamped rather than tested, since results past the edge are dropped. So the
// factor's code runs unconditionally, and the compiler can move what depends on
// `line` alone out of the loop.
constexpr std::string_view kFetchSlice = R"(
UNROLL for (int u = 0; u < $SIDE_PACKS; ++u) {
  Pack pack = no_pack();
  UNROLL for (int j = 0; j < PACK; j += $EACH) {
    const idx unclamped = (first) + $SIDE_K(u) + ($SIDE_ALONG_K ? j : 0);
    const idx k = min(unclamped, depth - 1);
    const idx line = min(tile_$line * $TILE + $SIDE_LINE(u) + ($SIDE_ALONG_K ? 0 : j),
                         $lines - ($SIDE_ALONG_K ? 1 : $EACH));
    idx at = -1;
    { $LOCATE }
    if (at >= 0 && unclamped < end) $LOAD;
  }
  $side_packs[u] = pack;
})";

constexpr std::string_view kProductLocals = R"(
const idx begin = split * span;
const idx end = min(depth, begin + span);
Pack left_packs[LEFT_PACKS];
Pack right_packs[RIGHT_PACKS];
)";

// Defines LEFT_WHOLE, RIGHT_WHOLE and OUTPUT_WHOLE: whether that tensor's rows
// consist of packs that one load or store can take. For a small tile this is an
// argument, so that one kernel serves all shapes. A large tile has no registers
// to spare for both cases.
void DefineWholePacks(Kernel& kernel, const Tiling& tiling,
                      const Product& product, const Tensor& output) {
  int64_t flags = 0;
  for (int bit = 1; const auto& [name, tensor] :
                    {std::pair("LEFT_WHOLE", &product.left.tensor),
                     {"RIGHT_WHOLE", &product.right.tensor},
                     {"OUTPUT_WHOLE", &output}}) {
    const bool possible =
        tiling.pack * TraitsOf(tensor->dtype).size == kPackBytes;
    const bool whole = possible && tensor->shape.back() % tiling.pack == 0;
    if (possible && tiling.size == TileSize::kSmall) {
      kernel.Define(name, absl::StrCat("((whole_packs & ", bit, ") != 0)"));
    } else {
      kernel.Define(name, whole ? "true" : "false");
    }
    if (whole) flags |= bit;
    bit *= 2;
  }
  kernel.Index("whole_packs", flags);
}

// Binds a factor, and returns its part of FETCH. `side` is "left" or "right",
// and `line` is "row" or "column".
std::string BindFactor(Kernel& kernel, const Product::Factor& factor,
                       std::string_view side, std::string_view line) {
  const std::string address = absl::StrCat(side, "_address");
  const std::string prefix = absl::AsciiStrToUpper(side);
  const auto filled = [&](std::string_view code) {
    return absl::StrReplaceAll(
        code,
        {{"$side", side},
         {"$SIDE", prefix},
         {"$line", line},
         {"$TILE", absl::StrCat("TILE_", absl::AsciiStrToUpper(line), "S")},
         {"$LOCATE", factor.locate}});
  };
  const auto fetch = [](std::string_view each, std::string_view load) {
    return absl::StrReplaceAll(kFetchSlice, {{"$EACH", each}, {"$LOAD", load}});
  };
  kernel.Address(address, factor.tensor.key)
      .Reaches(factor.tensor.elements())
      .Define(prefix + "_ALONG_K", factor.along_k ? "true" : "false")
      .Declare(filled(kPackPlaces));
  return filled(absl::StrCat(
      "if ($SIDE_WHOLE) {",
      fetch("PACK", "pack = load_pack($side_address, at)"), "} else {",
      fetch("1", "load_element(pack, j, $side_address, at)"), "}"));
}

int64_t TilesOf(const Shape& shape, const Tiling& tiling) {
  return shape[0] * CeilDiv(shape[1], tiling.rows) *
         CeilDiv(shape[2], tiling.columns);
}

Tiling ChooseTiling(const v1::Device& device, const Product& product) {
  const auto tiling = [&](TileSize size) {
    std::optional<Tiling> tensor_cores =
        TensorCoreTiling(device, product, size);
    return tensor_cores ? *std::move(tensor_cores)
                        : ScalarTiling(product, size);
  };
  const Shape& shape = product.output.shape;
  Tiling large =
      tiling(shape[2] > 64 ? TileSize::kLarge : TileSize::kLargeAndNarrow);
  // A long inner dimension makes up for few tiles, since it is split.
  const int64_t groups =
      TilesOf(shape, large) * std::max<int64_t>(product.depth / 4096, 1);
  if (2 * shape[1] > large.rows && 2 * shape[2] > large.columns &&
      groups >= kBusyGroups) {
    return large;
  }
  return tiling(TileSize::kSmall);
}

// How much of the inner dimension one workgroup takes. It is split to fill the
// device, or to keep loops short.
int64_t SpanOf(const v1::Device& device, const Product& product,
               const Tiling& tiling) {
  const int64_t wanted_splits = std::max<int64_t>(
      tiling.concurrent / TilesOf(product.output.shape, tiling), 1);
  const int64_t slices = std::max<int64_t>(
      32, CeilDiv(product.depth, wanted_splits * tiling.slice));
  return tiling.slice *
         (device.cpu() ? std::min<int64_t>(slices, 512) : slices);
}

}  // namespace

void Product::Run(Step& step) const {
  if (output.elements() == 0) return;
  if (depth == 0) {
    Fill(step, output, int64_t{0});
    return;
  }
  const Dtype dtype = Accumulator(output.dtype);
  const Shape& shape = output.shape;
  const Tiling tiling = ChooseTiling(step.device(), *this);
  const int64_t span = SpanOf(step.device(), *this, tiling);
  const int64_t splits = CeilDiv(depth, span);
  const Tensor product =
      splits == 1 ? output
                  : step.Scratch(dtype, Joined({Shape{splits}, shape}));

  Kernel kernel(step);
  bind(kernel);
  kernel.Define("TILE_ROWS", tiling.rows)
      .Define("TILE_COLUMNS", tiling.columns)
      .Define("SLICE", tiling.slice)
      .Define("PACK", tiling.pack);
  DefineWholePacks(kernel, tiling, *this, product);
  std::string fetch = BindFactor(kernel, left, "left", "row");
  fetch += BindFactor(kernel, right, "right", "column");
  kernel.Define("FETCH(first)", absl::StrReplaceAll(fetch, {{"\n", " "}}))
      .Define(
          "OUTPUT_AT(row, column)",
          "(((split * matrices + matrix) * rows + (row)) * columns + (column))")
      .Bind("product", product)
      .Address("product_address", product.key)
      .Declare(tiling.declarations)
      .Declare(kLoadPack)
      .Index("matrices", shape[0])
      .Index("rows", shape[1])
      .Index("columns", shape[2])
      .Index("depth", depth)
      .Index("span", span)
      .Index("tile_rows", CeilDiv(shape[1], tiling.rows))
      .Index("tile_columns", CeilDiv(shape[2], tiling.columns))
      .Launch(
          splits * TilesOf(shape, tiling),
          absl::StrCat(
              Unravel("GROUP", {"split", "matrix", "tile_row", "tile_column"},
                      {"matrices", "tile_rows", "tile_columns"}),
              kProductLocals, tiling.body),
          tiling.threads);
  if (splits == 1) return;
  Fold{.output = output,
       .length = splits,
       .dtype = dtype,
       .term = "v = parts(j * outputs + o);",
       .bind = [&](Kernel& sum) { sum.Bind("parts", product); }}
      .Run(step);
}

}  // namespace farshore::tensor
