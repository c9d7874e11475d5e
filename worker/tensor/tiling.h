#ifndef FARSHORE_WORKER_TENSOR_TILING_H_
#define FARSHORE_WORKER_TENSOR_TILING_H_

// The two kernels behind Product. In both, a workgroup computes one tile of the
// output, and goes through the factors in slices that it puts in shared memory.
// A thread fetches its share of the next slices into registers meanwhile, in
// packs of elements that are adjacent in memory.
//
// Product gives a kernel these names:
//
//   TILE_ROWS, TILE_COLUMNS, SLICE, PACK   the sizes in Tiling
//   tile_row, tile_column                  the workgroup's tile
//   begin, end                             the workgroup's range of `k`
//   FETCH(first)        loads the slices from `k = first` on into the arrays
//                       left_packs and right_packs, with zeros from `end` on
//   SIDE_PACKS          the length of such an array; SIDE is LEFT or RIGHT
//   SIDE_K(u), SIDE_LINE(u)                where its pack `u` lies in the slice
//   SIDE_ALONG_K                           see Product::Factor
//   set_product, product_address           the output
//   OUTPUT_AT(row, column)                 an index into the output
//   OUTPUT_WHOLE        whether its rows consist of packs of 16 bytes
//
// A kernel declares the type `Pack`, and for it `no_pack()`, `to_pack(uvec4)`
// and `load_element(pack, j, address, i)`.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "worker/tensor/patterns.h"

namespace farshore::tensor {

// Larger tiles read the factors less often, but there are fewer of them.
enum class TileSize : uint8_t { kSmall, kLarge, kLargeAndNarrow };

struct Tiling {
  TileSize size = TileSize::kSmall;
  int rows = 0;
  int columns = 0;
  // The number of `k` in a slice.
  int slice = 0;
  // The number of elements in a pack.
  int pack = 0;
  int threads = 0;
  // About how many such workgroups a GPU runs at once.
  int64_t concurrent = 0;
  std::string declarations;
  std::string_view body;
};

// For any dtype.
Tiling ScalarTiling(const Product& product, TileSize size);
// Nothing if the device's tensor cores cannot take the product's dtype.
std::optional<Tiling> TensorCoreTiling(const v1::Device& device,
                                       const Product& product, TileSize size);

}  // namespace farshore::tensor

#endif  // FARSHORE_WORKER_TENSOR_TILING_H_
