// Products of 16-bit floats on tensor cores. See tiling.h.

#include "absl/strings/substitute.h"
#include "worker/tensor/fragments.h"
#include "worker/tensor/tiling.h"

namespace farshore::tensor {
namespace {

// A slice keeps its factor's layout. Its pitch is an odd number of packs, so
// that a fragment's rows lie in different banks. $0 is the dtype, $1 the size
// of a subgroup, and $2 is SIDE.
constexpr std::string_view kTensorCoreDeclarations = R"(
#define LANES $1
#define SIDE $2
#define LEFT_PITCH (LEFT_ACROSS + 1)
#define RIGHT_PITCH (RIGHT_ACROSS + 1)
#define RIGHT_START ((LEFT_ALONG_K ? TILE_ROWS : SLICE) * LEFT_PITCH)
#define LEFT_AT(line, k) \
  (LEFT_ALONG_K ? (line) * LEFT_PITCH + (k) / PACK : (k) * LEFT_PITCH + (line) / PACK)
#define RIGHT_AT(line, k) (RIGHT_START + \
  (RIGHT_ALONG_K ? (line) * RIGHT_PITCH + (k) / PACK : (k) * RIGHT_PITCH + (line) / PACK))
SHARED uvec4 slices[RIGHT_START + (RIGHT_ALONG_K ? TILE_COLUMNS : SLICE) * RIGHT_PITCH];
#define Pack uvec4
#define no_pack() uvec4(0u)
#define to_pack(bits) bits
#define load_element(pack, j, p, i) pack[j / 2] |= load_16(p, i) << j % 2 * 16
#define encode encode_$0
)";

// Each subgroup computes SIDE by SIDE fragments. Which thread holds which
// element of a fragment is unspecified, so results go through shared memory.
constexpr std::string_view kTensorCoreBody = R"(
const int top = SUBGROUP / (TILE_COLUMNS / (SIDE * FRAGMENT)) * (SIDE * FRAGMENT);
const int left = SUBGROUP % (TILE_COLUMNS / (SIDE * FRAGMENT)) * (SIDE * FRAGMENT);
SumFragment sums[SIDE * SIDE];
UNROLL for (int u = 0; u < SIDE * SIDE; ++u) sums[u] = zero_sum();
FETCH(begin)
for (idx first = begin; first < end; first += SLICE) {
  UNROLL for (int u = 0; u < LEFT_PACKS; ++u) {
    slices[LEFT_AT(LEFT_LINE(u), LEFT_K(u))] = left_packs[u];
  }
  UNROLL for (int u = 0; u < RIGHT_PACKS; ++u) {
    slices[RIGHT_AT(RIGHT_LINE(u), RIGHT_K(u))] = right_packs[u];
  }
  barrier();
  FETCH(first + SLICE)
  UNROLL for (int k = 0; k < SLICE; k += FRAGMENT) {
    LeftFragment a[SIDE];
    RightFragment b[SIDE];
    UNROLL for (int u = 0; u < SIDE; ++u) {
      load_left(a[u], slices, LEFT_AT(top, 0) + LEFT_AT(u * FRAGMENT, k), LEFT_PITCH);
      load_right(b[u], slices, RIGHT_AT(left, 0) + RIGHT_AT(u * FRAGMENT, k) - RIGHT_START, RIGHT_PITCH);
    }
    UNROLL for (int u = 0; u < SIDE * SIDE; ++u) {
      sums[u] = multiply_add(a[u / SIDE], b[u % SIDE], sums[u]);
    }
  }
  barrier();
}
const int place = SUBGROUP * (FRAGMENT * FRAGMENT / 4);
UNROLL for (int u = 0; u < SIDE * SIDE; ++u) {
  store_sum(sums[u], slices, place, FRAGMENT / 4);
  subgroupBarrier();
  const int each = OUTPUT_WHOLE ? PACK : 1;
  for (int e = LANE * each; e < FRAGMENT * FRAGMENT; e += LANES * each) {
    const idx row = tile_row * TILE_ROWS + top + u / SIDE * FRAGMENT + e / FRAGMENT;
    const idx column = tile_column * TILE_COLUMNS + left + u % SIDE * FRAGMENT + e % FRAGMENT;
    if (row >= rows || column >= columns) continue;
    if (OUTPUT_WHOLE) {
      Pack pack;
      UNROLL for (int j = 0; j < PACK; j += 2) {
        const uvec4 four = slices[place + e / 4 + j / 4];
        pack[j / 2] = encode(uintBitsToFloat(four[j % 4])) |
                      encode(uintBitsToFloat(four[j % 4 + 1])) << 16;
      }
      store_128(product_address, OUTPUT_AT(row, column) / PACK, pack);
    } else {
      set_product(OUTPUT_AT(row, column), uintBitsToFloat(slices[place + e / 4][e % 4]));
    }
  }
  subgroupBarrier();
})";

}  // namespace

std::optional<Tiling> TensorCoreTiling(const v1::Device& device,
                                       const Product& product, TileSize size) {
  const Dtype dtype = product.output.dtype;
  const int fragment = FragmentSide(device, dtype);
  const int lanes = static_cast<int>(device.limits().subgroup_size());
  // The threads have to share a small tile's slices evenly.
  if (fragment == 0 || fragment * fragment < 4 * lanes) return std::nullopt;
  // A CPU gains nothing from a large tile, and is slow to compile one.
  if (device.cpu()) size = TileSize::kSmall;
  const int side = size == TileSize::kSmall ? 2 : 4;
  const int subgroups_down = size == TileSize::kSmall ? 2 : 4;
  const int subgroups_across = size == TileSize::kLargeAndNarrow ? 1 : 2;
  return Tiling{
      .size = size,
      .rows = subgroups_down * side * fragment,
      .columns = subgroups_across * side * fragment,
      .slice = 2 * fragment,
      .pack = 8,
      .threads = subgroups_down * subgroups_across * lanes,
      .concurrent = size == TileSize::kLarge ? 128 : 256,
      .declarations = DeclareFragments(
                          device, {.dtype = dtype,
                                   .side = fragment,
                                   .left_row_major = product.left.along_k,
                                   .right_row_major = !product.right.along_k}) +
                      absl::Substitute(kTensorCoreDeclarations,
                                       TraitsOf(dtype).name, lanes, side),
      .body = kTensorCoreBody};
}

}  // namespace farshore::tensor
