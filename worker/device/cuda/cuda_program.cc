#include "worker/device/cuda/cuda_program.h"

#include <array>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "worker/device/cuda/tensor_map_encoding.h"
#include "worker/signature/cubin_symbols.h"
#include "worker/signature/signature.h"

namespace farshore {
namespace {

// Larger clusters work only on some cards, and have to be asked for.
constexpr uint64_t kPortableClusterSize = 8;

uint64_t Volume(const Extent& extent) {
  return uint64_t{extent[0]} * extent[1] * extent[2];
}

// `code` is a cubin, or PTX that the driver has loaded before.
absl::StatusOr<std::string> CubinOf(const CudaDriver& cu,
                                    const std::string& code) {
  if (code.starts_with("\177ELF")) return code;
  const auto check = [&](CUresult result) {
    return cu.Check(result, "assembling the program",
                    v1::ERROR_REASON_COMPILE_FAILED);
  };
  CUlinkState link = nullptr;
  ABSL_RETURN_IF_ERROR(check(cu.cuLinkCreate(0, nullptr, nullptr, &link)));
  const absl::Cleanup destroy = [&] { cu.cuLinkDestroy(link); };
  ABSL_RETURN_IF_ERROR(check(
      cu.cuLinkAddData(link, CU_JIT_INPUT_PTX, const_cast<char*>(code.c_str()),
                       code.size() + 1, nullptr, 0, nullptr, nullptr)));
  void* cubin = nullptr;
  size_t size = 0;
  ABSL_RETURN_IF_ERROR(check(cu.cuLinkComplete(link, &cubin, &size)));
  return std::string(static_cast<const char*>(cubin), size);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> CudaProgram::Load(
    const CudaDriver& cu, CUdevice device,
    const internal::v1::CompiledProgram& compiled) {
  auto program = std::make_unique<CudaProgram>(cu, device);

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
    const absl::Status error = cu.Check(
        loaded,
        absl::StrCat("the driver refused the program, for a card of sm_",
                     cu.Architecture(device)),
        v1::ERROR_REASON_COMPILE_FAILED);
    return Failure(ReasonOf(error), error.message(), log[0] ? "\n" : "",
                   log.data());
  }
  // This loads the kernel, so its first launch, which may be timed, does not.
  ABSL_RETURN_IF_ERROR(cu.Check(
      cu.cuModuleGetFunction(&program->function_, program->module_,
                             compiled.entry().c_str()),
      absl::StrCat("the program has no entry point ", Quoted(compiled.entry())),
      v1::ERROR_REASON_COMPILE_FAILED));

  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> sizes,
                        program->ParameterSizes(compiled));
  program->signature_ = CudaSignature(compiled, sizes);
  program->prints_ = absl::StrContains(compiled.code(), "vprintf");
  program->max_threads_ = static_cast<int>(
      program->Attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  program->shared_memory_limit_ =
      program->Attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  if (const Extent cluster =
          {program->Attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
           program->Attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
           program->Attribute(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
      Volume(cluster) > 0) {
    program->declared_cluster_ = cluster;
  }
  return program;
}

CudaProgram::~CudaProgram() {
  if (module_) cu_.cuModuleUnload(module_);
}

absl::StatusOr<std::vector<Range>> CudaProgram::Globals(
    const internal::v1::CompiledProgram& compiled) {
  if (globals_) return *globals_;
  ABSL_ASSIGN_OR_RETURN(const std::string cubin, CubinOf(cu_, compiled.code()));
  std::vector<Range> globals;
  for (const std::string& name : WritableGlobals(cubin)) {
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

uint32_t CudaProgram::Attribute(CUfunction_attribute which) const {
  int value = 0;
  cu_.cuFuncGetAttribute(&value, which, function_);
  return value;
}

absl::StatusOr<std::vector<size_t>> CudaProgram::ParameterSizes(
    const internal::v1::CompiledProgram& compiled) const {
  if (!cu_.cuFuncGetParamInfo) {
    ABSL_ASSIGN_OR_RETURN(const std::string cubin,
                          CubinOf(cu_, compiled.code()));
    return ParameterSizesInCubin(cubin, compiled.entry());
  }
  std::vector<size_t> sizes;
  for (size_t offset = 0, size = 0;
       cu_.cuFuncGetParamInfo(function_, sizes.size(), &offset, &size) ==
       CUDA_SUCCESS;) {
    sizes.push_back(size);
  }
  return sizes;
}

absl::Status CudaProgram::AllowSharedMemory(uint32_t bytes) {
  if (bytes <= shared_memory_limit_) return absl::OkStatus();
  const uint64_t own = Attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  if (const uint64_t most = cu_.Attribute(
          device_, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
      own + bytes > most) {
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                   Quoted(signature_.name()), " declares ", own,
                   " bytes of shared memory, the launch adds ", bytes,
                   ", and the device has ", most, " for a workgroup");
  }
  ABSL_RETURN_IF_ERROR(cu_.Check(
      cu_.cuFuncSetAttribute(function_,
                             CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                             static_cast<int>(bytes)),
      "allowing more shared memory", v1::ERROR_REASON_BAD_ARGUMENTS));
  shared_memory_limit_ = bytes;
  return absl::OkStatus();
}

absl::StatusOr<int> CudaProgram::GroupsPerMultiprocessor(
    int threads, uint32_t shared_memory) const {
  int groups = 0;
  ABSL_RETURN_IF_ERROR(
      cu_.Check(cu_.cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &groups, function_, threads, shared_memory),
                "finding the occupancy", v1::ERROR_REASON_BAD_ARGUMENTS));
  return groups;
}

absl::Status CudaProgram::Inspect(const v1::ProgramInspect& op,
                                  v1::KernelInfo& info) {
  info.set_registers(Attribute(CU_FUNC_ATTRIBUTE_NUM_REGS));
  info.set_shared_memory(Attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
  info.set_local_memory(Attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES));
  info.set_max_threads(max_threads_);
  ABSL_RETURN_IF_ERROR(AllowSharedMemory(op.shared_memory()));
  auto threads = static_cast<int>(op.threads());
  if (int least_groups = 0; threads == 0) {
    ABSL_RETURN_IF_ERROR(cu_.Check(
        cu_.cuOccupancyMaxPotentialBlockSize(&least_groups, &threads, function_,
                                             nullptr, op.shared_memory(), 0),
        "finding the best block size", v1::ERROR_REASON_BAD_ARGUMENTS));
  }
  info.set_threads(threads);
  int groups = 0;
  if (threads <= max_threads_) {
    ABSL_ASSIGN_OR_RETURN(groups,
                          GroupsPerMultiprocessor(threads, op.shared_memory()));
  }
  info.set_groups_per_multiprocessor(groups);
  const int warp = cu_.Attribute(device_, CU_DEVICE_ATTRIBUTE_WARP_SIZE);
  const int resident_threads = groups * ((threads + warp - 1) / warp) * warp;
  info.set_occupancy(
      static_cast<double>(resident_threads) /
      cu_.Attribute(device_,
                    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
  return absl::OkStatus();
}

absl::Status CudaProgram::CheckCooperative(const Launch& launch,
                                           int threads) const {
  ABSL_ASSIGN_OR_RETURN(const uint64_t each,
                        GroupsPerMultiprocessor(threads, launch.shared_memory));
  const uint64_t most =
      each * cu_.Attribute(device_, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  if (Volume(launch.groups) <= most) return absl::OkStatus();
  return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "the device holds ", most,
                 " such workgroups of kernel ", Quoted(signature_.name()),
                 " at once, and the cooperative launch has ",
                 Volume(launch.groups));
}

absl::Status CudaProgram::AllowCluster(const Extent& groups,
                                       const Extent& cluster) {
  if (cluster != declared_cluster_.value_or(cluster)) {
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                   Quoted(signature_.name()), " declares clusters of [",
                   absl::StrJoin(declared_cluster_.value_or(cluster), ", "),
                   "], and the launch asks for [", absl::StrJoin(cluster, ", "),
                   "]");
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    if (groups[i] % cluster[i] == 0) continue;
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "clusters of [",
                   absl::StrJoin(cluster, ", "), "] do not divide the grid [",
                   absl::StrJoin(groups, ", "), "]");
  }
  if (Volume(cluster) <= kPortableClusterSize) return absl::OkStatus();
  return cu_.Check(
      cu_.cuFuncSetAttribute(
          function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
      "allowing a large cluster", v1::ERROR_REASON_BAD_ARGUMENTS);
}

absl::Status CudaProgram::Prepare(const Launch& launch, KernelCall& call) {
  auto& program = *static_cast<CudaProgram*>(launch.program);
  const auto threads = static_cast<int>(Volume(launch.threads));
  if (threads > program.max_threads_) {
    return Failure(v1::ERROR_REASON_BAD_ARGUMENTS, "kernel ",
                   Quoted(program.signature_.name()), " runs at most ",
                   program.max_threads_,
                   " threads in a workgroup, and the launch has ", threads);
  }
  ABSL_RETURN_IF_ERROR(program.AllowSharedMemory(launch.shared_memory));
  if (launch.cooperative) {
    ABSL_RETURN_IF_ERROR(program.CheckCooperative(launch, threads));
  }
  if (const std::optional<Extent>& cluster =
          launch.cluster ? launch.cluster : program.declared_cluster_) {
    ABSL_RETURN_IF_ERROR(program.AllowCluster(launch.groups, *cluster));
  }

  call.addresses.reserve(launch.args.size());
  for (const Argument& arg : launch.args) {
    if (const auto* range = std::get_if<Range>(&arg)) {
      call.pointers.push_back(
          &call.addresses.emplace_back(CudaBuffer::AddressOf(*range)));
    } else if (const auto* mapped = std::get_if<MappedRange>(&arg)) {
      CUtensorMap& encoded = call.tensor_maps.emplace_back();
      ABSL_RETURN_IF_ERROR(EncodeTensorMap(program.cu_, *mapped, encoded));
      call.pointers.push_back(&encoded);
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

}  // namespace farshore
