#include "worker/tensor/fragments.h"

#include <algorithm>
#include <array>

#include "absl/strings/substitute.h"
#include "protocol/backends.h"

namespace farshore::tensor {
namespace {

// In PTX, since a worker may lack the toolkit's headers. A fragment of bfloat16
// uses only half of its registers. $0 is the dtype, $1 and $2 are the factors'
// layouts.
constexpr std::string_view kCudaFragments = R"(
#define SUBGROUP (THREAD / 32)
#define LANE (THREAD % 32)
#define subgroupBarrier __syncwarp
struct LeftFragment { uint r[8]; };
typedef LeftFragment RightFragment;
struct SumFragment { float r[8]; };
#define EIGHT(kind, f) kind(f.r[0]), kind(f.r[1]), kind(f.r[2]), kind(f.r[3]), \
                       kind(f.r[4]), kind(f.r[5]), kind(f.r[6]), kind(f.r[7])
#define FIRST_EIGHT "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define LOADED_float16 "f16 " FIRST_EIGHT
#define LOADED_bfloat16 "bf16 {%0, %1, %2, %3}"
#define MULTIPLIED_float16 "f32.f32 " FIRST_EIGHT \
  ", {%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23}, "
#define MULTIPLIED_bfloat16 "f32.bf16.bf16.f32 " FIRST_EIGHT \
  ", {%8, %9, %10, %11}, {%16, %17, %18, %19}, "
#define LOAD_FRAGMENT(which, layout, f, array, offset, pitch) \
  asm volatile("wmma.load." which ".sync.aligned." layout ".m16n16k16.shared." LOADED_$0 \
               ", [%8], %9;" : EIGHT("=r", f) \
               : "l"(__cvta_generic_to_shared(array + (offset))), "r"(8 * (pitch)) : "memory")
#define load_left(...) LOAD_FRAGMENT("a", "$1", __VA_ARGS__)
#define load_right(...) LOAD_FRAGMENT("b", "$2", __VA_ARGS__)
#define store_sum(f, array, offset, pitch) \
  asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.shared.f32 [%8], " FIRST_EIGHT ", %9;" \
               : : EIGHT("f", f), "l"(__cvta_generic_to_shared(array + (offset))), \
                   "r"(4 * (pitch)) : "memory")
FN SumFragment zero_sum() { return {}; }
FN SumFragment multiply_add(LeftFragment a, RightFragment b, SumFragment sum) {
  asm volatile("wmma.mma.sync.aligned.$1.$2.m16n16k16." MULTIPLIED_$0 FIRST_EIGHT ";"
               : EIGHT("+f", sum) : EIGHT("r", a), EIGHT("r", b));
  return sum;
}
)";

// Likewise, and $3 is the extension that has the dtype.
constexpr std::string_view kGlslFragments = R"(
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_$3 : require
#define SUBGROUP int(gl_SubgroupID)
#define LANE int(gl_SubgroupInvocationID)
#define LeftFragment coopmat<$0_t, gl_ScopeSubgroup, FRAGMENT, FRAGMENT, gl_MatrixUseA>
#define RightFragment coopmat<$0_t, gl_ScopeSubgroup, FRAGMENT, FRAGMENT, gl_MatrixUseB>
#define SumFragment coopmat<float, gl_ScopeSubgroup, FRAGMENT, FRAGMENT, gl_MatrixUseAccumulator>
#define LAYOUT_row gl_CooperativeMatrixLayoutRowMajor
#define LAYOUT_col gl_CooperativeMatrixLayoutColumnMajor
#define load_left(f, array, offset, pitch) coopMatLoad(f, array, offset, pitch, LAYOUT_$1)
#define load_right(f, array, offset, pitch) coopMatLoad(f, array, offset, pitch, LAYOUT_$2)
#define store_sum(f, array, offset, pitch) coopMatStore(f, array, offset, pitch, LAYOUT_row)
#define zero_sum() SumFragment(0.0f)
#define multiply_add coopMatMulAdd
)";

// In the order of kBackends.
constexpr std::array kFragmentDialects = {kCudaFragments, kGlslFragments};
static_assert(kFragmentDialects.size() == kBackends.size());

}  // namespace

int FragmentSide(const v1::Device& device, Dtype dtype) {
  // NVIDIA's and AMD's cards have the first, and lavapipe has the second.
  for (const uint32_t side : {16, 8}) {
    if (std::ranges::any_of(
            device.limits().matrix_shapes(), [&](const v1::MatrixShape& shape) {
              return shape.dtype() == dtype && shape.rows() == side &&
                     shape.columns() == side && shape.depth() == side;
            })) {
      return static_cast<int>(side);
    }
  }
  return 0;
}

std::string DeclareFragments(const v1::Device& device,
                             const Fragments& fragments) {
  return absl::StrCat(
      "#define FRAGMENT ", fragments.side,
      absl::Substitute(kFragmentDialects[IndexOf(device.api())],
                       TraitsOf(fragments.dtype).name,
                       fragments.left_row_major ? "row" : "col",
                       fragments.right_row_major ? "row" : "col",
                       fragments.dtype == v1::DTYPE_BFLOAT16
                           ? "bfloat16"
                           : "shader_explicit_arithmetic_types_float16"));
}

}  // namespace farshore::tensor
