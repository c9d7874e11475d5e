#ifndef FARSHORE_WORKER_DEVICE_DEVICE_H_
#define FARSHORE_WORKER_DEVICE_DEVICE_H_

// The interface that the CUDA and Vulkan back ends implement. Callers have
// checked handles, ranges, the device's limits and each launch's arguments, so
// a back end checks only what is particular to its API.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "farshore/internal/v1/compiler.pb.h"
#include "farshore/internal/v1/lowered.pb.h"
#include "farshore/v1/kernel.pb.h"
#include "farshore/v1/ops.pb.h"
#include "protocol/texture_format.h"

namespace farshore {

// Something that a Device made, and that must not outlive it.
class Resource {
 public:
  virtual ~Resource() = default;

  // Whether it may be destroyed while queued work still uses it.
  virtual bool stream_ordered() const { return false; }
};

class Buffer : public Resource {
 public:
  // 0 unless another executor can give a buffer the same address.
  virtual uint64_t fixed_address() const { return 0; }
  // Its address for a library in this process: the device's on CUDA, and the
  // host's on Vulkan, where only host memory has one.
  virtual char* pointer() const = 0;
  // Its address for kernels.
  virtual uint64_t device_address() const = 0;
};

enum class MemoryKind : uint8_t { kDevice, kHost, kHostUncached };

// Each purpose has its own address range. A replay may fuse tensors
// differently, or allocate internal buffers at another time, and that must not
// change the addresses of users' buffers.
enum class Purpose : uint8_t { kBuffer, kTensor, kInternal };

struct BufferRequest {
  uint64_t size = 0;
  MemoryKind kind = MemoryKind::kDevice;
  Purpose purpose = Purpose::kBuffer;
  // An earlier buffer's fixed_address, or 0. Ignored if the device has none.
  uint64_t address = 0;
};

struct Range {
  Buffer* buffer = nullptr;
  // A unique id, which tells `buffer` from a freed one at the same address.
  uint64_t allocation = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  Range Slice(uint64_t start, uint64_t length) const {
    return {buffer, allocation, offset + start, length};
  }
  friend bool operator==(const Range&, const Range&) = default;
};

class Program : public Resource {
 public:
  virtual const v1::KernelSignature& signature() const = 0;
  // Whether its kernel may call printf.
  virtual bool prints() const { return false; }

  // Fills in what only the driver knows of the kernel.
  virtual absl::Status Inspect(const v1::ProgramInspect&, v1::KernelInfo&) {
    return absl::OkStatus();
  }

  // The variables that its kernel can write and that outlast a launch, in the
  // same order on every load of `compiled`. They live as long as the program.
  virtual absl::StatusOr<std::vector<Range>> Globals(
      const internal::v1::CompiledProgram&) {
    return std::vector<Range>();
  }
};

struct Fill {
  Range to;
  // The pattern, repeated to four bytes.
  uint32_t word = 0;
  // 1, 2 or 4. The range starts and ends at multiples of it.
  uint32_t pattern_size = 1;
  friend bool operator==(const Fill&, const Fill&) = default;
};

struct Copy {
  Range to;
  Range from;
  friend bool operator==(const Copy&, const Copy&) = default;
};

class Texture;

// A range that a kernel takes through a TMA descriptor.
struct MappedRange {
  Range range;
  // From CheckTensorMap. Equal maps of different launches count as different.
  std::shared_ptr<const v1::TensorMap> map;
  friend bool operator==(const MappedRange&, const MappedRange&) = default;
};

// A string has a scalar's bytes.
using Argument = std::variant<Range, std::string, const Texture*, MappedRange>;

// See v1::TextureArg.
struct TextureSpec {
  TextureFormat format;
  uint32_t width = 0;
  uint32_t height = 0;
  bool writable = false;
  bool linear = false;

  uint64_t bytes() const { return format.texel_bytes() * width * height; }
  friend bool operator==(const TextureSpec&, const TextureSpec&) = default;
};

// An image in the device's own layout.
class Texture : public Resource {
 public:
  // These queue a copy of all its texels.
  virtual absl::Status Load(const Range& from) = 0;
  virtual absl::Status Store(const Range& to) = 0;
  virtual Argument argument() const = 0;
};

using Extent = std::array<uint32_t, 3>;

struct Launch {
  Program* program = nullptr;
  Extent groups = {1, 1, 1};
  Extent threads = {1, 1, 1};
  uint32_t shared_memory = 0;
  absl::InlinedVector<Argument, 8> args;
  bool cooperative = false;
  std::optional<Extent> cluster;

  bool empty() const {
    return groups[0] == 0 || groups[1] == 0 || groups[2] == 0;
  }
  friend bool operator==(const Launch&, const Launch&) = default;
};

// What can be recorded in a graph. Ranges may be empty.
using Work = std::variant<Fill, Copy, Launch>;

class Graph : public Resource {
 public:
  // Queues the recorded work.
  virtual absl::Status Run() = 0;

  // Changes one step for later runs. False if the graph must be recorded again.
  virtual absl::StatusOr<bool> Replace(size_t step, const Work& work) = 0;
};

// Measures from its creation to Stop(), in queue order, by the device's clock.
// Any thread may read or destroy it once a later fence value is reached.
class Timer {
 public:
  virtual ~Timer() = default;

  virtual absl::Status Stop() = 0;
  virtual absl::StatusOr<absl::Duration> Elapsed() = 0;
};

// What kernels have printed: up to kMaxOutputBytes, and the size of all of it.
struct PrintedText {
  std::string text;
  uint64_t size = 0;
};

// What the driver had yet to tell when a kernel faulted.
struct FaultOutput {
  PrintedText printed;
  // The place and text of a failed `assert`, if there was one.
  std::string assertion;
};

// One queue of work on one device, run in order: each piece sees all that came
// before. One thread drives it, but any thread may call Reached and Wait.
//
// Errors carry a reason (protocol/errors.h). After ERROR_REASON_DEVICE_FAULT,
// only Reached and Wait are of use.
class Device {
 public:
  virtual ~Device() = default;

  // The contents are undefined, and the size is not 0.
  virtual absl::StatusOr<std::unique_ptr<Buffer>> Allocate(
      const BufferRequest& request) = 0;
  virtual absl::StatusOr<std::unique_ptr<Program>> Load(
      const internal::v1::CompiledProgram& program) = 0;
  virtual absl::StatusOr<std::unique_ptr<Graph>> Record(
      std::span<const Work> work, std::span<const v1::GraphOrder> orders) = 0;
  // Whether Graph::Replace can change a launch's grid and arguments.
  virtual bool patches_graphs() const { return false; }
  virtual absl::StatusOr<std::unique_ptr<Timer>> StartTimer() = 0;
  virtual absl::StatusOr<std::unique_ptr<Texture>> CreateTexture(
      const TextureSpec& spec) = 0;

  virtual absl::Status Run(const Work& work) = 0;
  // Only for a device with the feature "cublas".
  virtual absl::Status Multiply(const internal::v1::MatrixProduct&,
                                const Range& /*left*/, const Range& /*right*/,
                                const Range& /*result*/) {
    return absl::UnimplementedError("the device has no library of its own");
  }
  // Gives temporary memory of a size, for the work that one call queues.
  using Workspace = absl::FunctionRef<absl::StatusOr<Range>(uint64_t)>;
  // Takes the images, the filter and the output. False, and nothing is queued,
  // if the device has no library with an algorithm for them.
  virtual absl::StatusOr<bool> Convolve(const internal::v1::Convolution&,
                                        const std::array<Range, 3>&,
                                        Workspace) {
    return false;
  }

  // The CUstream on which a library may queue work, or null if this is not
  // CUDA.
  virtual void* cuda_stream() const { return nullptr; }

  // Prepares host memory for fast copies. It must outlive the device.
  virtual absl::Status Pin(std::span<char> memory) = 0;
  // Pinned memory must stay unchanged until the next fence value is reached.
  // Other memory is free again on return.
  virtual absl::Status Write(const Range& to, const char* from) = 0;
  // `to` is pinned, and has the bytes once the next fence value is reached.
  virtual absl::Status Read(const Range& from, char* to) = 0;

  // Submits all queued work, followed by a write of `fence_value` to host
  // memory, which shows what finished even after a fault, when the driver
  // cannot. Fence values count up from 1. If this call fails, Wait says so.
  virtual void SignalFence(uint64_t fence_value) = 0;
  // Never blocks.
  virtual bool Reached(uint64_t fence_value) = 0;
  // Blocks until `fence_value` is reached, or a fault means it never will be.
  virtual absl::Status Wait(uint64_t fence_value) = 0;

  // Waits for all queued work, and returns what it printed since the last call.
  virtual PrintedText TakeOutput() { return {}; }

  // For after a fault. No thread may use the device or its resources meanwhile,
  // or ever again.
  virtual FaultOutput Abandon() { return {}; }

  // Gives pooled memory back to the system. The device is idle.
  virtual void Trim() = 0;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_DEVICE_H_
