#include "worker/torch/module/module.h"

#include <ATen/Context.h>
#include <ATen/ops/ones.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <unordered_map>
#include <utility>

#include "worker/torch/module/errors.h"
#include "worker/torch/module/graph.h"
#include "worker/torch/module/operation.h"
#include "worker/torch/module/settings.h"

namespace farshore::pytorch {
namespace {

// Warnings would go to the worker's log, where no user sees them.
class IgnoreWarnings final : public c10::WarningHandler {
 public:
  void process(const c10::Warning&) override {}
};

class LibTorch final : public Module {
 public:
  explicit LibTorch(std::unique_ptr<Backend> backend)
      : context_{.backend = std::move(backend)} {
    c10::WarningUtils::set_warning_handler(&ignore_warnings_);
    // The client fills what its user asks to have filled.
    at::globalContext().setDeterministicFillUninitializedMemory(false);
    context_.GeneratorAt(0);
    // The first kernel is slow to load; spare the session that.
    at::ones({1}, Heap::Get().device()).add(1).cpu();
  }

  std::string version() const override { return FARSHORE_TORCH_VERSION; }

  std::vector<std::string> Kernels() const override {
    const c10::DispatchKey key = Heap::Get().device().is_cuda()
                                     ? c10::DispatchKey::CUDA
                                     : c10::DispatchKey::CPU;
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    std::vector<std::string> names;
    for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
      const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
      if (op && IsAllowed(name.name) && op->hasKernelForDispatchKey(key)) {
        names.push_back(c10::toString(name));
      }
    }
    std::ranges::sort(names);
    return names;
  }

  uint64_t FreeBytes() const override {
    return Translated([&] {
      return std::min(context_.backend->FreeBytes(),
                      Heap::Get().pool().Available());
    });
  }

  std::unique_ptr<Callable> Define(const OperationSpec& spec) override {
    return std::make_unique<Operation>(context_, spec);
  }
  std::unique_ptr<Callable> Define(const GraphSpec& spec) override {
    return std::make_unique<Graph>(context_, spec);
  }

  void Set(const std::string& setting, int64_t value) override {
    const auto current = settings_.find(setting);
    if (current != settings_.end() && current->second == value) return;
    Translated([&] { ApplySetting(setting, value); });
    settings_[setting] = value;
    ++context_.settings_version;
  }

  std::vector<uint32_t> Generators() const override {
    std::vector<uint32_t> numbers;
    numbers.reserve(context_.generators.size());
    for (const auto& entry : context_.generators)
      numbers.push_back(entry.first);
    return numbers;
  }

  void Seed(uint32_t generator, uint64_t seed) override {
    Translated([&] { context_.GeneratorAt(generator).set_current_seed(seed); });
  }

  std::string GetState(uint32_t generator) override {
    return Translated([&] {
      const at::Tensor state = context_.GeneratorAt(generator).get_state();
      return std::string(static_cast<const char*>(state.const_data_ptr()),
                         state.nbytes());
    });
  }

  void SetState(uint32_t generator, std::string_view state) override {
    Translated([&] {
      const TensorMaker bytes({.dtype = "uint8",
                               .sizes = {static_cast<int64_t>(state.size())},
                               .on_host = true});
      context_.GeneratorAt(generator).set_state(bytes.OnHost(state));
    });
  }

  void RecordEvent(uint32_t number) override {
    Translated([&] {
      const c10::Device device = Heap::Get().device();
      Event& event = events_[number];
      event.time = std::chrono::steady_clock::now();
      if (!device.is_cuda()) return;
      event.on_device.emplace(device.type(), c10::EventFlag::BACKEND_DEFAULT)
          .record(c10::impl::VirtualGuardImpl(device.type()).getStream(device));
    });
  }

  std::optional<double> SecondsBetween(uint32_t from, uint32_t to) override {
    if (!events_.contains(from) || !events_.contains(to)) return std::nullopt;
    const Event& start = events_.at(from);
    const Event& end = events_.at(to);
    if (!start.on_device) {
      return std::chrono::duration<double>(end.time - start.time).count();
    }
    return Translated([&] {
      start.on_device->synchronize();
      end.on_device->synchronize();
      return start.on_device->elapsedTime(*end.on_device) / 1000;
    });
  }

 private:
  struct Event {
    std::chrono::steady_clock::time_point time;
    std::optional<c10::Event> on_device;
  };

  Context context_;
  IgnoreWarnings ignore_warnings_;
  std::map<std::string, int64_t> settings_;
  std::unordered_map<uint32_t, Event> events_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Module* FarshoreOpenTorchModule(
    Pool& pool, [[maybe_unused]] int cuda_device, void* cuda_stream) {
  return Translated([&] {
#ifdef FARSHORE_TORCH_CUDA
    if (cuda_stream)
      return new LibTorch(OpenCudaBackend(pool, cuda_device, cuda_stream));
#endif
    TORCH_CHECK(!cuda_stream, "this build of PyTorch has no CUDA");
    return new LibTorch(OpenCpuBackend(pool));
  });
}

}  // namespace farshore::pytorch
