#include "worker/device/cuda/cuda_work.h"

#include <array>
#include <cstdint>

#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "worker/device/cuda/module_globals.h"
#include "worker/signature/signature.h"

namespace farshore {
namespace {

absl::Status EnqueueStep(const CudaDriver& cu, CUstream stream,
                         const Fill& fill) {
  if (fill.to.size == 0) return absl::OkStatus();
  const CUdeviceptr to = CudaBuffer::AddressOf(fill.to);
  const size_t count = fill.to.size / fill.pattern_size;
  return cu.Check(fill.pattern_size == 1
                      ? cu.cuMemsetD8Async(to, fill.word, count, stream)
                  : fill.pattern_size == 2
                      ? cu.cuMemsetD16Async(to, fill.word, count, stream)
                      : cu.cuMemsetD32Async(to, fill.word, count, stream),
                  "filling a buffer");
}

absl::Status EnqueueStep(const CudaDriver& cu, CUstream stream,
                         const Copy& copy) {
  if (copy.to.size == 0) return absl::OkStatus();
  return cu.Check(
      cu.cuMemcpyAsync(CudaBuffer::AddressOf(copy.to),
                       CudaBuffer::AddressOf(copy.from), copy.to.size, stream),
      "copying a buffer");
}

absl::Status EnqueueStep(const CudaDriver& cu, CUstream stream,
                         const Launch& launch) {
  KernelCall call;
  ABSL_RETURN_IF_ERROR(CudaProgram::Prepare(launch, call));
  if (launch.empty()) return absl::OkStatus();
  const CUDA_KERNEL_NODE_PARAMS& p = call.params;
  return cu.Check(
      cu.cuLaunchKernel(p.func, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX,
                        p.blockDimY, p.blockDimZ, p.sharedMemBytes, stream,
                        p.kernelParams, nullptr),
      "launching a kernel", v1::ERROR_REASON_BAD_ARGUMENTS);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> CudaProgram::Load(
    const CudaDriver& cu, const internal::v1::CompiledProgram& compiled) {
  auto program = std::make_unique<CudaProgram>(cu);

  std::array<char, 16384> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER,
                        CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): numbers are passed this way.
  void* const log_size = reinterpret_cast<void*>(log.size() - 1);
  std::array<void*, 2> values = {log.data(), log_size};
  const CUresult loaded =
      cu.cuModuleLoadDataEx(&program->module_, compiled.code().c_str(),
                            options.size(), options.data(), values.data());
  if (loaded != CUDA_SUCCESS) {
    const absl::Status error =
        cu.Check(loaded, "the driver refused the program",
                 v1::ERROR_REASON_COMPILE_FAILED);
    return Failure(ReasonOf(error), error.message(), log[0] ? "\n" : "",
                   log.data());
  }
  ABSL_RETURN_IF_ERROR(cu.Check(
      cu.cuModuleGetFunction(&program->function_, program->module_,
                             compiled.entry().c_str()),
      absl::StrCat("the program has no entry point ", Quoted(compiled.entry())),
      v1::ERROR_REASON_COMPILE_FAILED));
  // Load at once, or the first launch, which may be timed, would pay for it.
  ABSL_RETURN_IF_ERROR(cu.Check(cu.cuFuncLoad(program->function_),
                                "loading the kernel",
                                v1::ERROR_REASON_COMPILE_FAILED));

  std::vector<size_t> sizes;
  for (size_t offset = 0, size = 0;
       cu.cuFuncGetParamInfo(program->function_, sizes.size(), &offset,
                             &size) == CUDA_SUCCESS;) {
    sizes.push_back(size);
  }
  program->signature_ = CudaSignature(compiled, sizes);
  cu.cuFuncGetAttribute(&program->max_threads_,
                        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                        program->function_);
  cu.cuFuncGetAttribute(&program->shared_memory_limit_,
                        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                        program->function_);
  return program;
}

CudaProgram::~CudaProgram() {
  if (module_) cu_.cuModuleUnload(module_);
}

absl::StatusOr<std::vector<Range>> CudaProgram::Globals(
    const internal::v1::CompiledProgram& compiled) {
  if (globals_) return *globals_;
  ABSL_ASSIGN_OR_RETURN(const std::set<std::string> names,
                        WritableGlobals(cu_, compiled.code()));
  std::vector<Range> globals;
  for (const std::string& name : names) {
    CUdeviceptr address = 0;
    size_t size = 0;
    ABSL_RETURN_IF_ERROR(
        cu_.Check(cu_.cuModuleGetGlobal(&address, &size, module_, name.c_str()),
                  absl::StrCat("finding the variable ", Quoted(name)),
                  v1::ERROR_REASON_COMPILE_FAILED));
    globals.push_back(
        {.buffer = &global_buffers_.emplace_back(address), .size = size});
  }
  return globals_.emplace(std::move(globals));
}

absl::Status CudaProgram::Prepare(const Launch& launch, KernelCall& call) {
  auto& program = *static_cast<CudaProgram*>(launch.program);
  if (const int64_t threads =
          int64_t{launch.threads[0]} * launch.threads[1] * launch.threads[2];
      threads > program.max_threads_) {
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                   Quoted(program.signature_.name()), " runs at most ",
                   program.max_threads_,
                   " threads in a workgroup, and the launch has ", threads);
  }
  if (const auto wanted = static_cast<int>(launch.shared_memory);
      wanted > program.shared_memory_limit_) {
    ABSL_RETURN_IF_ERROR(program.cu_.Check(
        program.cu_.cuFuncSetAttribute(
            program.function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            wanted),
        absl::StrCat("giving the kernel ", wanted,
                     " bytes of shared memory beside its own"),
        v1::ERROR_REASON_BAD_ARGUMENTS));
    program.shared_memory_limit_ = wanted;
  }

  call.addresses.reserve(launch.args.size());
  for (const Argument& arg : launch.args) {
    if (const auto* range = std::get_if<Range>(&arg)) {
      call.pointers.push_back(
          &call.addresses.emplace_back(CudaBuffer::AddressOf(*range)));
    } else {
      call.pointers.push_back(
          const_cast<char*>(std::get<std::string>(arg).data()));
    }
  }
  call.params = {.func = program.function_,
                 .gridDimX = launch.groups[0],
                 .gridDimY = launch.groups[1],
                 .gridDimZ = launch.groups[2],
                 .blockDimX = launch.threads[0],
                 .blockDimY = launch.threads[1],
                 .blockDimZ = launch.threads[2],
                 .sharedMemBytes = launch.shared_memory,
                 .kernelParams = call.pointers.data()};
  return absl::OkStatus();
}

absl::Status Enqueue(const CudaDriver& cu, CUstream stream, const Work& work) {
  return std::visit(
      [&](const auto& step) { return EnqueueStep(cu, stream, step); }, work);
}

}  // namespace farshore
