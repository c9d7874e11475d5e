#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "common/clock.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "worker/device/backends.h"
#include "worker/device/cuda/captured_stream.h"
#include "worker/device/cuda/cublas.h"
#include "worker/device/cuda/cuda_memory.h"
#include "worker/device/cuda/cuda_work.h"
#include "worker/device/cuda/cudnn.h"

namespace farshore {
namespace {

class CudaTimer final : public Timer {
 public:
  CudaTimer(const CudaDriver& cu, CUstream stream) : cu_(cu), stream_(stream) {}
  ~CudaTimer() override {
    if (start_) cu_.cuEventDestroy(start_);
    if (stop_) cu_.cuEventDestroy(stop_);
  }

  absl::Status Start() {
    ABSL_RETURN_IF_ERROR(cu_.Check(cu_.cuEventCreate(&start_, CU_EVENT_DEFAULT),
                                   "creating a timer"));
    ABSL_RETURN_IF_ERROR(cu_.Check(cu_.cuEventCreate(&stop_, CU_EVENT_DEFAULT),
                                   "creating a timer"));
    return cu_.Check(cu_.cuEventRecord(start_, stream_), "starting a timer");
  }

  absl::Status Stop() override {
    return cu_.Check(cu_.cuEventRecord(stop_, stream_), "stopping a timer");
  }

  absl::StatusOr<absl::Duration> Elapsed() override {
    float milliseconds = 0;
    ABSL_RETURN_IF_ERROR(
        cu_.Check(cu_.cuEventElapsedTime(&milliseconds, start_, stop_),
                  "reading a timer"));
    return absl::Milliseconds(milliseconds);
  }

 private:
  const CudaDriver& cu_;
  CUstream stream_;
  CUevent start_ = nullptr;
  CUevent stop_ = nullptr;
};

// The context, its streams and the fence last as long as the process, which
// serves one session.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const CudaDriver& cu) : cu_(cu) {}

  absl::Status Init(int index) {
    ABSL_ASSIGN_OR_RETURN(context_, cu_.OpenContext(index));
    for (CUstream* stream : {&stream_, &capture_}) {
      ABSL_RETURN_IF_ERROR(
          cu_.Check(cu_.cuStreamCreate(stream, CU_STREAM_NON_BLOCKING),
                    "creating a stream"));
    }
    ABSL_RETURN_IF_ERROR(
        cu_.Check(cu_.cuDeviceGet(&device_, index), "finding the device"));
    allocator_ = HasFixedAddresses(cu_, device_)
                     ? NewFixedAllocator(cu_, device_, stream_)
                     : NewDriverAllocator(cu_);
    ABSL_RETURN_IF_ERROR(
        cu_.Check(cu_.cuMemHostAlloc(reinterpret_cast<void**>(&fence_),
                                     sizeof *fence_, CU_MEMHOSTALLOC_DEVICEMAP),
                  "allocating host memory"));
    *fence_ = 0;
    ABSL_RETURN_IF_ERROR(
        cu_.Check(cu_.cuMemHostGetDevicePointer(&fence_address_, fence_, 0),
                  "mapping host memory"));
    has_stream_writes_ =
        !IsCudaFeatureDisabled("stream_writes") &&
        cu_.cuStreamWriteValue32(stream_, fence_address_, 0, 0) == CUDA_SUCCESS;
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(
      const BufferRequest& request) override {
    return allocator_->Allocate(request);
  }

  absl::StatusOr<std::unique_ptr<Program>> Load(
      const internal::v1::CompiledProgram& program) override {
    // A call of printf takes 256 bytes of the driver's buffer. If more threads
    // print at once than fit, the kernel crawls for minutes. The driver refuses
    // the change once such a kernel has run.
    constexpr size_t kPrintfBufferBytes = 128 * kMiB;
    if (!printf_buffer_set_ && absl::StrContains(program.code(), "vprintf")) {
      cu_.cuCtxSetLimit(CU_LIMIT_PRINTF_FIFO_SIZE, kPrintfBufferBytes);
      printf_buffer_set_ = true;
    }
    return CudaProgram::Load(cu_, device_, program);
  }

  absl::StatusOr<std::unique_ptr<Graph>> Record(
      std::span<const Work> work,
      std::span<const v1::GraphOrder> orders) override {
    return RecordCudaGraph(cu_, capture_, stream_, work, orders);
  }

  bool patches_graphs() const override { return true; }

  absl::StatusOr<std::unique_ptr<Timer>> StartTimer() override {
    auto timer = std::make_unique<CudaTimer>(cu_, stream_);
    ABSL_RETURN_IF_ERROR(timer->Start());
    return timer;
  }

  absl::Status Run(const Work& work) override {
    return Enqueue(cu_, stream_, work);
  }

  absl::StatusOr<std::unique_ptr<Texture>> CreateTexture(
      const TextureSpec& spec) override {
    return CreateCudaTexture(cu_, stream_, spec);
  }

  absl::Status Multiply(const internal::v1::MatrixProduct& product,
                        const Range& left, const Range& right,
                        const Range& result) override {
    if (!cublas_) {
      ABSL_ASSIGN_OR_RETURN(
          cublas_, Cublas::Open({cu_.version / 1000, cu_.Architecture(device_)},
                                stream_));
    }
    return cublas_->Multiply(product, left, right, result);
  }

  absl::StatusOr<bool> Convolve(const internal::v1::Convolution& convolution,
                                const std::array<Range, 3>& tensors,
                                Workspace workspace) override {
    if (!cudnn_) {
      cudnn_.emplace(CudaCard{cu_.version / 1000, cu_.Architecture(device_)},
                     stream_);
    }
    return cudnn_->Convolve(convolution, tensors, workspace);
  }

  void* cuda_stream() const override { return stream_; }

  absl::Status Pin(std::span<char> memory) override {
    // Copies work without it, only more slowly.
    if (!cu_.Attribute(device_, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)) {
      return absl::OkStatus();
    }
    return cu_.Check(cu_.cuMemHostRegister(memory.data(), memory.size(), 0),
                     "pinning host memory");
  }

  absl::Status Write(const Range& to, const char* from) override {
    if (to.size == 0) return absl::OkStatus();
    return cu_.Check(cu_.cuMemcpyHtoDAsync(CudaBuffer::AddressOf(to), from,
                                           to.size, stream_),
                     "copying to the device");
  }

  absl::Status Read(const Range& from, char* to) override {
    if (from.size == 0) return absl::OkStatus();
    return cu_.Check(cu_.cuMemcpyDtoHAsync(to, CudaBuffer::AddressOf(from),
                                           from.size, stream_),
                     "copying from the device");
  }

  void SignalFence(uint64_t fence_value) override {
    const auto low_bits = static_cast<uint32_t>(fence_value);
    if (has_stream_writes_) {
      cu_.cuStreamWriteValue32(stream_, fence_address_, low_bits,
                               CU_STREAM_WRITE_VALUE_DEFAULT);
    } else {
      cu_.cuMemsetD32Async(fence_address_, low_bits, 1, stream_);
    }
  }

  // The fence wraps around, and no caller is 2^31 values away from it.
  bool Reached(uint64_t fence_value) override {
    const uint32_t reached =
        std::atomic_ref(*fence_).load(std::memory_order_acquire);
    return static_cast<int32_t>(reached - fence_value) >= 0;
  }

  absl::Status Wait(uint64_t fence_value) override {
    cu_.cuCtxSetCurrent(context_);
    const absl::Time start = MonotonicNow();
    while (!Reached(fence_value)) {
      // Sleeping for 1/32 of the time waited so far bounds the added latency.
      const absl::Duration waited = MonotonicNow() - start;
      absl::SleepFor(std::clamp(waited / 32, absl::Microseconds(20),
                                absl::Milliseconds(1)));
      // Asking the driver contends with launches, so leave it for long waits.
      if (waited < absl::Milliseconds(5)) continue;
      const CUresult state = cu_.cuStreamQuery(stream_);
      if (state == CUDA_ERROR_NOT_READY || Reached(fence_value)) continue;
      return Failure(v1::ERROR_REASON_DEVICE_FAULT,
                     state == CUDA_SUCCESS ? "the device dropped queued work"
                                           : DescribeFault(state));
    }
    return absl::OkStatus();
  }

  PrintedText TakeOutput() override {
    // The driver prints only when it is asked to wait.
    cu_.cuStreamSynchronize(stream_);
    return printed_.Take();
  }

  FaultOutput Abandon() override {
    // Unless a thread was waiting inside the driver at the fault, the driver
    // may print nothing until the context ends. PyTorch has retained it too.
    while (cu_.cuDevicePrimaryCtxRelease(device_) == CUDA_SUCCESS) {
    }
    FaultOutput output{.printed = printed_.Take()};
    const PrintedText asserts = asserts_.Take();
    // Thousands of threads may fail the same assertion.
    const std::vector<std::string_view> lines =
        absl::StrSplit(asserts.text, '\n', absl::SkipEmpty());
    if (!lines.empty())
      output.assertion = CleanText(lines[0], kMaxErrorBytes / 2);
    if (lines.size() > 1) output.assertion += " So did other threads.";
    return output;
  }

  void Trim() override { allocator_->Trim(); }

 private:
  std::string DescribeFault(CUresult state) const {
    return absl::StrCat(
        cu_.Check(state, "a kernel faulted").message(),
        state == CUDA_ERROR_LAUNCH_FAILED
            ? "\nThat comes of __trap(), and of this_grid().sync() in a launch "
              "that is not cooperative."
            : "");
  }

  CapturedStream printed_{stdout, kMaxOutputBytes};
  CapturedStream asserts_{stderr, 8 * kKiB, "block: ["};
  bool printf_buffer_set_ = false;
  const CudaDriver& cu_;
  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUstream capture_ = nullptr;
  std::unique_ptr<CudaAllocator> allocator_;
  uint32_t* fence_ = nullptr;
  CUdeviceptr fence_address_ = 0;
  // A virtual GPU may lack them.
  bool has_stream_writes_ = false;
  // Opened on first use, since they take much memory.
  std::optional<Cublas> cublas_;
  std::optional<Cudnn> cudnn_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(int index) {
  ABSL_ASSIGN_OR_RETURN(const CudaDriver* cu, CudaDriver::Get());
  auto device = std::make_unique<CudaDevice>(*cu);
  ABSL_RETURN_IF_ERROR(device->Init(index));
  return device;
}

}  // namespace farshore
