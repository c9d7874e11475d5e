#include "worker/torch/torch_runner.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/inlined_vector.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "worker/torch/messages.h"

namespace farshore {
namespace {

// libtorch exports a protobuf that may differ from ours, and has to find its
// own first. AddressSanitizer refuses that flag.
#ifdef FARSHORE_ASAN
constexpr int kModuleBinding = RTLD_NOW;
#else
constexpr int kModuleBinding = RTLD_NOW | RTLD_DEEPBIND;
#endif

template <typename Function>
absl::Status InModule(const Function& function) {
  try {
    function();
  } catch (const pytorch::Error& error) {
    return pytorch::ToStatus(error);
  }
  return absl::OkStatus();
}

absl::Status InvalidCall(std::string_view message) {
  return pytorch::ToStatus(
      {pytorch::Error::Type::kValue, std::string(message)});
}

// Takes a share of each result's memory.
struct SharedResults final : pytorch::Results {
  explicit SharedResults(TorchMemory& from) : memory(from) {}

  void AddOutput(void* data) override { outputs.push_back(Share(data)); }
  void MoveInput(size_t input, void* data) override {
    moved.emplace_back(input, Share(data));
  }

  Objects::View Share(void* data) {
    absl::StatusOr<Objects::View> view = memory.Share(data);
    status.Update(view.status());
    return std::move(view).value_or(Objects::View());
  }

  TorchMemory& memory;
  absl::Status status;
  absl::InlinedVector<Objects::View, 4> outputs;
  std::vector<std::pair<int, Objects::View>> moved;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TorchRunner>> TorchRunner::Load(
    const std::string& module, int device_index, Device& device,
    Timeline& timeline, Objects& objects) {
  void* library = dlopen(module.c_str(), kModuleBinding);
  auto* open = reinterpret_cast<pytorch::OpenModule*>(
      library ? dlsym(library, pytorch::kOpenModule) : nullptr);
  if (!open) {
    return absl::InternalError(
        absl::StrCat("cannot load PyTorch: ", dlerror()));
  }
  // The module warms up before the session sets its limits.
  internal::v1::Configure limits;
  limits.set_memory_limit(kGiB);
  limits.set_host_memory_limit(kGiB);
  objects.SetLimits(limits);
  auto self = absl::WrapUnique(new TorchRunner(device, timeline, objects));
  ABSL_RETURN_IF_ERROR(InContext(
      "cannot start PyTorch", InModule([&] {
        self->module_ = open(self->memory_, device_index, device.cuda_stream());
      })));
  return self;
}

TorchRunner::TorchRunner(Device& device, Timeline& timeline, Objects& objects)
    : device_(device),
      timeline_(timeline),
      objects_(objects),
      memory_(device, objects),
      definitions_(kMaxTorchDefinitions + 1) {}

void TorchRunner::Define(const v1::TorchDefine& op) {
  Definition& definition = definitions_[op.definition()] = {};
  if (op.has_operation()) {
    definition = {module_->Define(pytorch::FromMessage(op.operation())),
                  op.SerializeAsString(), op.operation().name()};
  } else if (op.has_graph()) {
    definition = {module_->Define(pytorch::FromMessage(op.graph())),
                  op.SerializeAsString(), "a compiled graph"};
  }
}

absl::Status TorchRunner::AwaitDeviceWork() {
  if (!memory_.on_cpu() || !std::exchange(device_has_work_, false)) {
    return absl::OkStatus();
  }
  return device_.Wait(timeline_.SignalFence());
}

absl::Status TorchRunner::Call(const v1::TorchCall& op, Result& result) {
  Definition once;
  if (op.has_operation()) {
    once = {module_->Define(pytorch::FromMessage(op.operation())), "",
            op.operation().name()};
  } else if (op.definition() == 0) {
    return AllocateOutputs(op);
  }
  const Definition& definition =
      once.callable ? once : definitions_[op.definition()];
  if (!definition.callable) {
    return Failure(v1::ERROR_REASON_UNKNOWN_HANDLE, "there is no definition ",
                   op.definition());
  }
  const std::vector<pytorch::Access>& accesses =
      definition.callable->accesses();
  if (std::cmp_not_equal(accesses.size(), op.buffers_size())) {
    return Failure(v1::ERROR_REASON_INVALID_REQUEST, definition.name, " takes ",
                   accesses.size(), " buffers, and the call has ",
                   op.buffers_size());
  }
  ABSL_RETURN_IF_ERROR(AwaitDeviceWork());
  const absl::Cleanup drop_healed = [&] {
    if (!healed_.empty()) healed_.clear();
  };
  absl::Status status = FindInputs(op, accesses);
  if (status.ok()) {
    status = Run(op, *definition.callable, result);
    if (!status.ok() && !op.report())
      status = NoteFailure(definition.name, status);
  }
  return status.ok() || op.report() ? status : Poison(op, accesses, status);
}

absl::Status TorchRunner::AllocateOutputs(const v1::TorchCall& op) {
  for (int i = 0; i < op.outputs_size(); ++i) {
    const uint64_t size = op.report() ? 0 : op.sizes(i);
    // A replay has to read the same bytes from `torch.empty`.
    absl::StatusOr<Objects::View> view =
        memory_.New(size, /*zeroed=*/objects_.limits().recoverable());
    if (view.ok()) {
      objects_.Bind(op.outputs(i), *std::move(view), memory_.kind());
    } else if (ReasonOf(view.status()) == v1::ERROR_REASON_OUT_OF_MEMORY) {
      objects_.Poison(op.outputs(i),
                      {size, NoteFailure("aten::empty", view.status())});
    } else {
      return view.status();
    }
  }
  return absl::OkStatus();
}

absl::Status TorchRunner::FindInputs(
    const v1::TorchCall& op, std::span<const pytorch::Access> accesses) {
  inputs_.clear();
  for (int i = 0; const uint32_t buffer : op.buffers()) {
    const uint64_t offset = i < op.offsets_size() ? op.offsets(i) : 0;
    const pytorch::Access& access = accesses[i++];
    const Objects::View* view = nullptr;
    if (const auto found = objects_.buffers().find(buffer);
        found != objects_.buffers().end()) {
      view = &found->second;
    } else {
      const Objects::Poisoned& poisoned = objects_.poisoned().at(buffer);
      if (offset != 0 || access.overwritten != poisoned.size) {
        return poisoned.cause;
      }
      const auto [healed, is_new] = healed_.try_emplace(buffer);
      if (is_new) {
        ABSL_ASSIGN_OR_RETURN(healed->second, memory_.New(poisoned.size));
      }
      view = &healed->second;
    }
    if (!view->owner->pointer()) {
      return InvalidCall(
          "PyTorch runs on this worker's CPU, so it needs host-visible "
          "buffers");
    }
    inputs_.push_back(
        {view->owner->pointer() + view->range.offset, view->capacity, offset});
  }
  return absl::OkStatus();
}

absl::Status TorchRunner::Run(const v1::TorchCall& op,
                              pytorch::Callable& callable, Result& result) {
  const absl::InlinedVector<std::string_view, 4> data(op.data().begin(),
                                                      op.data().end());
  SharedResults results(memory_);
  pytorch::Report report;
  ABSL_RETURN_IF_ERROR(InModule([&] {
    callable.Call(inputs_, {op.numbers(), op.integers(), data}, results,
                  op.report() ? &report : nullptr);
  }));
  auto& outputs = results.outputs;
  while (op.report() && std::cmp_less(outputs.size(), op.outputs_size())) {
    results.AddOutput(nullptr);
  }
  ABSL_RETURN_IF_ERROR(results.status);
  if (std::cmp_not_equal(outputs.size(), op.outputs_size())) {
    return InvalidCall(absl::StrCat("it made ", outputs.size(),
                                    " tensors, and the call has ",
                                    op.outputs_size(), " outputs"));
  }
  for (int i = 0; Objects::View& output : outputs) {
    output.range.size = op.report() ? 0 : op.sizes(i++);
    if (output.range.size > output.capacity) {
      return InvalidCall("an output's size is more than its layout reaches");
    }
  }
  if (op.report()) {
    auto answer = std::make_unique<v1::OpResult>();
    *answer->mutable_torch() = pytorch::ToMessage(report);
    if (answer->ByteSizeLong() > kMaxTorchResultBytes - kKiB) {
      return InvalidCall("its results' layouts do not fit in a reply");
    }
    result = std::move(answer);
  }

  for (auto& [buffer, view] : healed_) {
    objects_.Bind(buffer, std::move(view), memory_.kind());
  }
  for (auto& [input, view] : results.moved) {
    view.range.size = objects_.buffers().at(op.buffers(input)).range.size;
    objects_.Bind(op.buffers(input), std::move(view), memory_.kind());
  }
  for (int i = 0; Objects::View& output : outputs) {
    objects_.Bind(op.outputs(i++), std::move(output), memory_.kind());
  }
  return absl::OkStatus();
}

absl::Status TorchRunner::Poison(const v1::TorchCall& op,
                                 std::span<const pytorch::Access> accesses,
                                 const absl::Status& cause) {
  std::vector<uint32_t> written;
  for (int i = 0; const uint32_t buffer : op.buffers()) {
    if (accesses[i++].written) written.push_back(buffer);
  }
  ABSL_RETURN_IF_ERROR(PoisonAll(written, cause));
  for (int i = 0; i < op.outputs_size(); ++i) {
    objects_.Poison(op.outputs(i), {op.sizes(i), cause});
  }
  return absl::OkStatus();
}

absl::Status TorchRunner::PoisonArguments(const v1::ProgramExec& launch,
                                          absl::Status error) {
  if (ReasonOf(error) == v1::ERROR_REASON_DEVICE_FAULT) return error;
  const v1::KernelSignature& kernel =
      objects_.programs().at(launch.program())->signature();
  if (ReasonOf(error) == v1::ERROR_REASON_BAD_ARGUMENTS) {
    error = NoteFailure(absl::StrCat("a launch of ", Quoted(kernel.name())),
                        InvalidCall(error.message()));
  }
  // A shader's arguments need not be in the order of its parameters.
  const bool in_order = kernel.threads().empty() &&
                        kernel.parameters_size() == launch.args_size();
  std::vector<uint32_t> written;
  for (int i = 0; i < launch.args_size(); ++i) {
    if (launch.args(i).has_buffer() &&
        !(in_order &&
          absl::StrContains(kernel.parameters(i).type(), " const*"))) {
      written.push_back(launch.args(i).buffer());
    }
  }
  return PoisonAll(written, error);
}

absl::Status TorchRunner::PoisonAll(std::span<const uint32_t> buffers,
                                    const absl::Status& cause) {
  std::map<uint32_t, uint64_t> sizes;
  for (const uint32_t buffer : buffers) {
    const auto found = objects_.buffers().find(buffer);
    if (found == objects_.buffers().end()) continue;
    // A view or a graph would go on seeing the stale memory.
    if (found->second.owner.use_count() > 1) return cause;
    sizes[buffer] = found->second.range.size;
  }
  for (const auto& [buffer, size] : sizes) {
    objects_.Poison(buffer, {size, cause});
  }
  return absl::OkStatus();
}

absl::Status TorchRunner::NoteFailure(std::string_view name,
                                      const absl::Status& error) {
  const std::string& client = settings_.client_version();
  const std::string versions =
      client.empty() || client == module_->version()
          ? ""
          : absl::StrCat(" (the client has PyTorch ", client,
                         ", and the worker ", module_->version(), ")");
  absl::Status failure = WithReason(
      {error.code(), absl::StrCat(name, " failed earlier", versions, ": ",
                                  CleanText(error.message(), 4 * kKiB))},
      ReasonOf(error));
  unreported_.Update(failure);
  return failure;
}

absl::Status TorchRunner::Resize(const v1::TorchResize& op) {
  const auto found = objects_.buffers().find(op.buffer());
  if (found == objects_.buffers().end()) {
    objects_.Poison(op.buffer(),
                    {op.size(), objects_.poisoned().at(op.buffer()).cause});
    return absl::OkStatus();
  }
  Objects::View view = found->second;
  // Shrinking a buffer gives its memory back, but stating a new one's size has
  // to cost nothing.
  if (op.size() <= view.capacity && op.size() >= view.range.size) {
    view.range.size = op.size();
    objects_.Bind(op.buffer(), std::move(view), memory_.kind());
    return absl::OkStatus();
  }
  absl::StatusOr<Objects::View> resized =
      memory_.New(op.size(), /*zeroed=*/objects_.limits().recoverable());
  if (!resized.ok()) {
    objects_.Poison(op.buffer(), {op.size(), NoteFailure("aten::resize_",
                                                         resized.status())});
    return absl::OkStatus();
  }
  const uint64_t kept = std::min(op.size(), view.capacity);
  ABSL_RETURN_IF_ERROR(device_.Run(
      Copy{resized->range.Slice(0, kept), view.range.Slice(0, kept)}));
  objects_.Bind(op.buffer(), *std::move(resized), memory_.kind());
  return absl::OkStatus();
}

absl::Status TorchRunner::Configure(const v1::TorchSettings& op) {
  v1::TorchSettings settings = settings_;
  settings.MergeFrom(op);
  // In order of name, so that a restored session applies them in that order
  // too.
  std::map<std::string, int64_t> values(settings.values().begin(),
                                        settings.values().end());
  if (objects_.limits().recoverable()) {
    values["deterministic"] = 1;
    values["deterministic_warn_only"] = values["cudnn_benchmark"] = 0;
  }
  for (const auto& setting : values) {
    ABSL_RETURN_IF_ERROR(
        InModule([&] { module_->Set(setting.first, setting.second); }));
  }
  settings_ = std::move(settings);
  return absl::OkStatus();
}

absl::Status TorchRunner::UseGenerator(const v1::TorchGenerator& op,
                                       Result& result) {
  return InModule([&] {
    if (op.has_seed()) module_->Seed(op.generator(), op.seed());
    if (op.has_state()) module_->SetState(op.generator(), op.state());
    if (op.has_copy_of()) {
      module_->SetState(op.generator(), module_->GetState(op.copy_of()));
    }
    if (!op.read()) return;
    result = std::make_unique<v1::OpResult>();
    result->set_data(module_->GetState(op.generator()));
  });
}

absl::Status TorchRunner::UseEvent(const v1::TorchEvent& op, Result& result) {
  ABSL_RETURN_IF_ERROR(AwaitDeviceWork());
  return InModule([&] {
    if (op.chain().empty()) return module_->RecordEvent(op.event());
    result = std::make_unique<v1::OpResult>();
    for (uint32_t from = op.event(); const uint32_t to : op.chain()) {
      result->add_seconds(
          module_->SecondsBetween(std::exchange(from, to), to).value_or(NAN));
    }
  });
}

absl::Status TorchRunner::Query(const v1::TorchQuery& op, Result& result) {
  result = std::make_unique<v1::OpResult>();
  v1::TorchStatus& status = *result->mutable_torch_status();
  const absl::Status failure = std::exchange(unreported_, absl::OkStatus());
  status.set_failure_code(failure.raw_code());
  status.set_failure(failure.message());
  return InModule([&] {
    status.set_memory_limit(objects_.memory_used() + module_->FreeBytes());
    if (!op.kernels()) return;
    for (std::string& name : module_->Kernels()) {
      status.add_kernels(std::move(name));
    }
  });
}

absl::StatusOr<internal::v1::TorchState> TorchRunner::Save() {
  internal::v1::TorchState state;
  *state.mutable_settings() = settings_;
  for (const Definition& definition : definitions_) {
    if (!definition.callable) continue;
    if (!state.add_definitions()->ParseFromString(definition.message)) {
      return absl::InternalError("a definition is unreadable");
    }
  }
  ABSL_RETURN_IF_ERROR(InModule([&] {
    for (const uint32_t number : module_->Generators()) {
      v1::TorchGenerator& generator = *state.add_generators();
      generator.set_generator(number);
      generator.set_state(module_->GetState(number));
    }
  }));
  absl::flat_hash_map<std::string_view, int> errors;
  for (const auto& [buffer, poisoned] : objects_.poisoned()) {
    const auto [error, is_new] =
        errors.try_emplace(poisoned.cause.message(), state.errors_size());
    if (is_new) *state.add_errors() = Refusal(poisoned.cause);
    internal::v1::TorchState::Poisoned& saved = *state.add_poisoned();
    saved.set_buffer(buffer);
    saved.set_size(poisoned.size);
    saved.set_error(error->second);
  }
  if (!unreported_.ok()) *state.mutable_unreported() = Refusal(unreported_);
  return state;
}

absl::Status TorchRunner::Restore(const internal::v1::TorchState& state) {
  ABSL_RETURN_IF_ERROR(Configure(state.settings()));
  for (const v1::TorchGenerator& generator : state.generators()) {
    Result unused;
    ABSL_RETURN_IF_ERROR(UseGenerator(generator, unused));
  }
  for (const v1::TorchDefine& definition : state.definitions()) {
    Define(definition);
  }
  for (const internal::v1::TorchState::Poisoned& saved : state.poisoned()) {
    objects_.Poison(saved.buffer(),
                    {saved.size(), ToStatus(state.errors().at(saved.error()))});
  }
  if (state.has_unreported()) unreported_ = ToStatus(state.unreported());
  return absl::OkStatus();
}

}  // namespace farshore
