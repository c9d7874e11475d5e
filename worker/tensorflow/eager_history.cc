#include "worker/tensorflow/eager_history.h"

#include <cstddef>
#include <optional>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/hash/checksum.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "protocol/limits.h"
#include "worker/tensorflow/effects.h"
#include "worker/tensorflow/tensorflow_process.h"

namespace farshore::model {
namespace {

using internal::v1::TfAttr;
using internal::v1::TfCall;

// The first two limits keep the state small enough for a row of the catalog.
constexpr size_t kMaxKernels = 16384;
constexpr uint64_t kMaxLoggedBytes = kMiB;
constexpr absl::Duration kMaxReplayTime = absl::Seconds(10);

const TfAttr& AttrOf(const TfCall& call, std::string_view name) {
  const auto found = call.node().attrs().find(name);
  return found == call.node().attrs().end() ? TfAttr::default_instance()
                                            : found->second;
}

// Serialises deterministically. By default, a map's order varies.
std::string CanonicalBytes(const TfCall& call) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    // Only a message of over 2 GiB fails.
    std::ignore = call.SerializeToCodedStream(&stream);
  }
  return bytes;
}

// A call that advances the generator as far as `call` does. Nothing if it is
// too large to log.
std::optional<std::string> LogEntryFor(TfCall& call) {
  const auto entry = [&]() -> std::optional<std::string> {
    if (call.ByteSizeLong() > kMaxLoggedBytes) return std::nullopt;
    return CanonicalBytes(call);
  };
  // These two operations advance the generator by the first input's shape
  // alone, so its data is logged as zeros.
  const std::string& op = call.node().op();
  if (op != "RandomShuffle" && op != "Multinomial") return entry();
  internal::v1::TfValue& input = *call.mutable_inputs(0);
  if (input.dtype() == kTfString) return entry();
  std::string data = std::exchange(*input.mutable_data(), {});
  input.set_zeros(data.size());
  std::optional<std::string> blanked = entry();
  input.clear_zeros();
  input.set_data(std::move(data));
  return blanked;
}

absl::Status Replay(const std::map<std::string, uint64_t>& calls,
                    EagerHistory::Executor executor) {
  for (const auto& [entry, times] : calls) {
    TfCall call;
    if (!call.ParseFromString(entry)) {
      return absl::DataLossError("the log of its random numbers is damaged");
    }
    for (internal::v1::TfValue& input : *call.mutable_inputs()) {
      input.mutable_data()->append(input.zeros(), '\0');
    }
    for (uint64_t i = 0; i < times; ++i) {
      // A failed call fails again. Only the process's death matters.
      absl::Status status = executor(call).status();
      if (absl::IsAborted(status)) return status;
    }
  }
  return absl::OkStatus();
}

absl::Status Lost(std::string_view what, std::string_view advice) {
  return TensorFlowFailure(
      absl::StatusCode::kAborted, what,
      " was lost when the session was moved or restored, or TensorFlow's "
      "process died; ",
      advice);
}

}  // namespace

EagerHistory::EagerHistory(const internal::v1::TfEagerState& saved)
    : has_untracked_(saved.has_untracked()), lost_untracked_(has_untracked_) {
  for (const auto& stored : saved.kernels()) {
    Kernel& kernel = kernels_[stored.key()];
    kernel.replay_time = absl::Microseconds(stored.replay_microseconds());
    for (const auto& logged : stored.calls()) {
      kernel.calls[logged.call()] = logged.times();
      logged_bytes_ += logged.call().size();
    }
  }
}

internal::v1::TfEagerState EagerHistory::Save() const {
  internal::v1::TfEagerState saved;
  saved.set_has_untracked(has_untracked_);
  for (const auto& [key, kernel] : kernels_) {
    auto& stored = *saved.add_kernels();
    stored.set_key(key);
    stored.set_replay_microseconds(
        absl::ToInt64Microseconds(kernel.replay_time));
    for (const auto& [entry, times] : kernel.calls) {
      auto& logged = *stored.add_calls();
      logged.set_call(entry);
      logged.set_times(times);
    }
  }
  return saved;
}

EagerHistory::Outputs EagerHistory::Execute(
    const internal::v1::TfOperation& declared, TfCall call, Executor executor) {
  if (IsRandom(declared) &&
      (EffectsOfRandom(call.node()) & kAdvancesGenerator)) {
    return Draw(std::move(call), executor);
  }
  if (declared.name().starts_with("Mutable")) {
    return MakeTable(std::move(call), executor);
  }
  return executor(std::move(call));
}

EagerHistory::Outputs EagerHistory::Draw(TfCall call, Executor executor) {
  const uint64_t key =
      Checksum::Of(absl::StrCat(call.node().op(), " ", AttrOf(call, "seed").i(),
                                " ", AttrOf(call, "seed2").i()));
  const bool is_new = !kernels_.contains(key);
  ABSL_ASSIGN_OR_RETURN(Kernel* const kernel, Track(key));
  if (!kernel) return executor(std::move(call));
  if (!kernel->live) {
    if (kernel->calls.empty()) {
      return Lost("the position of its seeded random numbers",
                  "they were too many to replay, so use another seed, or a "
                  "stateless operation");
    }
    ABSL_RETURN_IF_ERROR(Replay(kernel->calls, executor));
    kernel->live = true;
  }
  if (!is_new && kernel->calls.empty()) return executor(std::move(call));

  const std::optional<std::string> entry = LogEntryFor(call);
  const absl::Time start = MonotonicNow();
  Outputs outputs = executor(std::move(call));
  if (absl::IsAborted(outputs.status())) {
    if (is_new) kernels_.erase(key);
    return outputs;
  }
  kernel->replay_time += MonotonicNow() - start;
  if (entry && ++kernel->calls[*entry] == 1) logged_bytes_ += entry->size();
  if (!entry || logged_bytes_ > kMaxLoggedBytes ||
      kernel->replay_time > kMaxReplayTime) {
    GiveUpLog(*kernel);
  }
  return outputs;
}

EagerHistory::Outputs EagerHistory::MakeTable(TfCall call, Executor executor) {
  const std::string& name = AttrOf(call, "shared_name").s();
  const uint64_t key = Checksum::Of(
      name.empty() ? CanonicalBytes(call)
                   : absl::StrCat(AttrOf(call, "container").s(), "/", name));
  ABSL_ASSIGN_OR_RETURN(const Kernel* const kernel, Track(key));
  if (!kernel || kernel->live) return executor(std::move(call));
  kernels_.erase(key);
  return Lost("what this table held", "make it again for an empty one");
}

absl::StatusOr<EagerHistory::Kernel*> EagerHistory::Track(uint64_t key) {
  if (const auto found = kernels_.find(key); found != kernels_.end()) {
    return &found->second;
  }
  if (lost_untracked_) {
    return Lost("any state that it had",
                absl::StrCat("the session has used more than ", kMaxKernels,
                             " seeds and tables, so use stateless operations "
                             "and anonymous tables"));
  }
  if (kernels_.size() < kMaxKernels) return &(kernels_[key] = {.live = true});
  has_untracked_ = true;
  return nullptr;
}

void EagerHistory::GiveUpLog(Kernel& kernel) {
  for (const auto& [entry, times] : std::exchange(kernel.calls, {})) {
    logged_bytes_ -= entry.size();
  }
}

}  // namespace farshore::model
