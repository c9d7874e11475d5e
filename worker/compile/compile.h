#ifndef FARSHORE_WORKER_COMPILE_COMPILE_H_
#define FARSHORE_WORKER_COMPILE_COMPILE_H_

// The compilers, which run in `farshore-compiler` and touch no device. An
// error's message is for the user, and has the compiler's log.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/compiler.pb.h"
#include "worker/compile/ptx.h"
#include "worker/compile/specialization.h"
#include "worker/signature/spirv_module.h"

namespace farshore {

// Turns a program in any language into one that a Device can load.
absl::StatusOr<internal::v1::CompiledProgram> Compile(
    const internal::v1::CompileRequest& request);

internal::v1::CompilerInfo DescribeCompilers();

// The steps of Compile.

using Spirv = std::vector<uint32_t>;

absl::StatusOr<internal::v1::CompiledProgram> CompileCuda(
    const internal::v1::CompileRequest& request);
// Its `version` is only the library's file name.
absl::StatusOr<internal::v1::CompilerInfo::Nvrtc> DescribeNvrtc(int major);

// The driver takes a cubin without its length, and trusts its offsets. This
// refuses one whose offsets lead outside it.
absl::Status CheckCubin(std::string_view cubin);
// The value for CompiledProgram.unkept_address. Machine code is not analysed,
// so any address that the symbols make available counts as stored. `cubin` must
// have passed CheckCubin.
std::string_view UnkeptAddressOfCubin(std::string_view cubin);
// Fills in the addresses that the PTX may store, and the parameters' types
// unless `program` has a better source for them.
void ReadPtx(const PtxModule& module, internal::v1::CompiledProgram& program);

absl::StatusOr<internal::v1::CompiledProgram> CompileGlsl(
    const internal::v1::CompileRequest& request);

// Its options are defines, which give `override` constants their values.
absl::StatusOr<internal::v1::CompiledProgram> CompileWgsl(
    const internal::v1::CompileRequest& request);

// Takes either byte order.
absl::StatusOr<Spirv> ParseSpirv(std::string_view bytes);
// Validates, specializes, reflects, and only then optimises, so that unused
// bindings count.
absl::StatusOr<internal::v1::CompiledProgram> PrepareSpirv(
    Spirv spirv, std::string_view entry, const Defines& constants,
    bool optimize, Producer producer = Producer::kAny);

// The request's options of the form -DNAME[=VALUE]. If a name is repeated, the
// last value wins.
Defines DefinesOf(const internal::v1::CompileRequest& request);

}  // namespace farshore

#endif  // FARSHORE_WORKER_COMPILE_COMPILE_H_
