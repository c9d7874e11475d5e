#ifndef FARSHORE_WORKER_TORCH_MODULE_MODULE_H_
#define FARSHORE_WORKER_TORCH_MODULE_MODULE_H_

// The interface between an executor and its PyTorch module. A worker compiles
// the module against whichever libtorch it is given, and libtorch has a
// protobuf of its own, so only standard types cross here. The messages of
// torch.proto say what the fields mean.
//
// One thread calls the module. Its methods throw Error, and nothing else.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace farshore::pytorch {

struct [[gnu::visibility("default")]] Error {
  // Python's exception types.
  enum class Type : uint8_t {
    kRuntime,
    kValue,
    kIndex,
    kType,
    kNotImplemented,
    kLinAlg,
    kOutOfMemory
  };

  Type type = Type::kRuntime;
  std::string message;
};

struct Layout {
  std::string dtype;
  std::vector<int64_t> sizes;
  std::vector<int64_t> strides;
  bool conjugate = false;
  bool negative = false;
  bool requires_grad = false;
  bool on_host = false;
  bool wrapped_number = false;
};

struct Value {
  enum class Kind : uint8_t {
    kNone,
    kTensor,
    kFlag,
    kInteger,
    kNumber,
    kText,
    kDtype,
    kGenerator,
    kList,
    kNextInteger,
    kNextNumber,
    kNextComplex,
    kDevice
  };

  Kind kind = Kind::kNone;
  std::string name;
  Layout tensor;
  // Also a flag, or a generator.
  int64_t integer = 0;
  double number = 0;
  // Also a dtype.
  std::string text;
  std::vector<Value> list;
};

struct OperationSpec {
  std::string name;
  std::vector<Value> arguments;
  std::vector<Layout> results;
};

// A call's values, apart from its buffers.
struct Variables {
  std::span<const double> numbers;
  std::span<const int64_t> integers;
  std::span<const std::string_view> data;
};

struct GraphSpec {
  struct Step {
    uint32_t operation = 0;
    std::vector<uint32_t> buffers;
    std::vector<uint64_t> offsets;
    std::vector<double> numbers;
    std::vector<int64_t> integers;
    std::vector<std::string> data;
    std::vector<uint64_t> sizes;
  };

  std::vector<OperationSpec> operations;
  std::vector<uint64_t> inputs;
  std::vector<Step> steps;
  std::vector<uint32_t> outputs;
};

// A buffer, and where in it a tensor starts.
struct Input {
  char* data = nullptr;
  uint64_t size = 0;
  uint64_t offset = 0;
};

// What a call does with one of its inputs.
struct Access {
  bool written = false;
  // Set if it reads none of the input, and writes this many bytes without a
  // gap.
  std::optional<uint64_t> overwritten;
};

// Gets what a call made, while the module still holds its memory.
class Results {
 public:
  virtual ~Results() = default;

  // `data` is from the Pool, or null for an empty tensor.
  virtual void AddOutput(void* data) = 0;
  // An input was resized, and is at `data` now.
  virtual void MoveInput(size_t input, void* data) = 0;
};

// What a call tells instead of keeping a promise.
struct Report {
  std::vector<Value> values;
  std::vector<Layout> written;
};

// An operation or a graph.
class Callable {
 public:
  virtual ~Callable() = default;

  // One for each input.
  virtual const std::vector<Access>& accesses() const = 0;
  virtual void Call(std::span<const Input> inputs, const Variables& variables,
                    Results& results, Report* report) = 0;
};

// The session's memory. Thread-safe.
class Pool {
 public:
  virtual ~Pool() = default;

  // Returns null, and says why in `problem`, if there is no room.
  virtual void* Allocate(size_t size, std::string& problem) = 0;
  virtual void Free(void* data) = 0;
  // What the session's budget has left.
  virtual uint64_t Available() = 0;
};

class Module {
 public:
  virtual ~Module() = default;

  virtual std::string version() const = 0;
  virtual std::vector<std::string> Kernels() const = 0;
  // What could be allocated now, by the budget and by the device.
  virtual uint64_t FreeBytes() const = 0;

  // These never throw: a mistake makes each call throw.
  virtual std::unique_ptr<Callable> Define(const OperationSpec& spec) = 0;
  virtual std::unique_ptr<Callable> Define(const GraphSpec& spec) = 0;

  virtual void Set(const std::string& setting, int64_t value) = 0;

  // The generators that have been used.
  virtual std::vector<uint32_t> Generators() const = 0;
  virtual void Seed(uint32_t generator, uint64_t seed) = 0;
  virtual std::string GetState(uint32_t generator) = 0;
  virtual void SetState(uint32_t generator, std::string_view state) = 0;

  virtual void RecordEvent(uint32_t event) = 0;
  // Waits for both. Nothing unless both were recorded.
  virtual std::optional<double> SecondsBetween(uint32_t from, uint32_t to) = 0;
};

// The module exports one function, of this type and name. It may be called
// once, and the module and `pool` must then live as long as the process. With a
// null `cuda_stream`, PyTorch runs on the CPU.
using OpenModule = Module*(Pool& pool, int cuda_device, void* cuda_stream);
inline constexpr const char* kOpenModule = "FarshoreOpenTorchModule";

}  // namespace farshore::pytorch

#endif  // FARSHORE_WORKER_TORCH_MODULE_MODULE_H_
