// Products on a device's ordinary cores. See tiling.h.

#include "absl/strings/substitute.h"
#include "worker/tensor/tiling.h"

namespace farshore::tensor {
namespace {

// $0 is the dtype, $1 the type of its sums, and $2 is SIDE.
constexpr std::string_view kScalarDeclarations = R"(
#define T $1
#define SIDE $2
#define LEFT_PITCH (TILE_ROWS + 4)
#define RIGHT_PITCH (TILE_COLUMNS + 4)
SHARED T left_slice[SLICE * LEFT_PITCH];
SHARED T right_slice[SLICE * RIGHT_PITCH];
struct Pack { T elements[PACK]; };
#define load_element(pack, j, p, i) pack.elements[j] = load_$0(p, i)
FN Pack no_pack() {
  Pack pack;
  UNROLL for (int j = 0; j < PACK; ++j) pack.elements[j] = T(0);
  return pack;
}
FN Pack to_pack(uvec4 bits) {
  Pack pack;
  UNROLL for (int j = 0; j < PACK; ++j) pack.elements[j] = decode_$0(bits[j]);
  return pack;
})";

// Each thread computes SIDE by SIDE elements, as 4 by 4 squares that are spread
// evenly over the tile.
constexpr std::string_view kScalarBody = R"(
#define ROW(u) (THREAD / (TILE_COLUMNS / SIDE) * 4 + (u) % 4 + (u) / 4 * (TILE_ROWS / 2))
#define COLUMN(u) (THREAD % (TILE_COLUMNS / SIDE) * 4 + (u) % 4 + (u) / 4 * (TILE_COLUMNS / 2))
T sums[SIDE * SIDE];
UNROLL for (int u = 0; u < SIDE * SIDE; ++u) sums[u] = T(0);
FETCH(begin)
for (idx first = begin; first < end; first += SLICE) {
  UNROLL for (int j = 0; j < PACK; ++j) {
    UNROLL for (int u = 0; u < LEFT_PACKS; ++u) {
      left_slice[LEFT_K(u) * LEFT_PITCH + LEFT_LINE(u) + j * (LEFT_ALONG_K ? LEFT_PITCH : 1)] =
          left_packs[u].elements[j];
    }
    UNROLL for (int u = 0; u < RIGHT_PACKS; ++u) {
      right_slice[RIGHT_K(u) * RIGHT_PITCH + RIGHT_LINE(u) + j * (RIGHT_ALONG_K ? RIGHT_PITCH : 1)] =
          right_packs[u].elements[j];
    }
  }
  barrier();
  FETCH(first + SLICE)
  UNROLL for (int k = 0; k < SLICE; ++k) {
    T a[SIDE];
    T b[SIDE];
    UNROLL for (int u = 0; u < SIDE; ++u) {
      a[u] = left_slice[k * LEFT_PITCH + ROW(u)];
      b[u] = right_slice[k * RIGHT_PITCH + COLUMN(u)];
    }
    UNROLL for (int u = 0; u < SIDE * SIDE; ++u) {
      sums[u] = add(sums[u], multiply(a[u / SIDE], b[u % SIDE]));
    }
  }
  barrier();
}
UNROLL for (int u = 0; u < SIDE * SIDE; ++u) {
  const idx row = tile_row * TILE_ROWS + ROW(u / SIDE);
  const idx column = tile_column * TILE_COLUMNS + COLUMN(u % SIDE);
  if (row < rows && column < columns) set_product(OUTPUT_AT(row, column), sums[u]);
})";

}  // namespace

Tiling ScalarTiling(const Product& product, TileSize size) {
  const Dtype dtype = product.output.dtype;
  const std::string_view type = TraitsOf(Accumulator(dtype)).type;
  // Sums of 64 bits would take too many registers, and too much shared memory.
  if (type != "float" && type != "int") size = TileSize::kSmall;
  const int side = size == TileSize::kSmall ? 4 : 8;
  const int columns = size == TileSize::kLarge ? 128 : 64;
  return {.size = size,
          .rows = kThreads * side * side / columns,
          .columns = columns,
          .slice = 16,
          .pack = 4,
          .threads = kThreads,
          .concurrent = 256,
          .declarations = absl::Substitute(kScalarDeclarations,
                                           TraitsOf(dtype).name, type, side),
          .body = kScalarBody};
}

}  // namespace farshore::tensor
