#include "worker/tensorflow/run_history.h"

#include <utility>

#include "common/clock.h"
#include "common/hash/checksum.h"
#include "worker/tensorflow/tensorflow_process.h"

namespace farshore::model {
namespace {

// Beside its own bytes, what a logged run takes in memory.
constexpr uint64_t kRunOverheadBytes = 256;

// 0 for a failed run, which is replayed too, since it may have had effects.
uint64_t ChecksumOf(const RunHistory::Outputs& outputs) {
  if (!outputs.ok()) return 0;
  Checksum sum;
  for (const HostTensor& output : *outputs) sum.Update(output.bytes);
  return sum.value();
}

}  // namespace

RunHistory::RunHistory(const internal::v1::Inspection& inspection) {
  const Effects init = inspection.init_effects();
  if ((init & kWrites) && (init & kNondeterministic)) {
    // Its initialisation is random, so a replay would start from other values.
    state_.set_changed(init & kUsesUnsavedResource);
  } else if (inspection.has_hidden_state()) {
    log_.emplace();
  }
}

RunHistory::Outputs RunHistory::Run(internal::v1::TfRun run, Effects effects,
                                    ReplayCost limit, Runner runner) {
  if (const Effects lost = effects & state_.lost()) {
    return TensorFlowFailure(
        absl::StatusCode::kAborted,
        lost & kAdvancesGenerator
            ? "the position of its seeded random numbers"
            : "a variable or a table that its saver leaves out",
        " was lost when the session was moved or restored, since its runs "
        "could not be replayed; load it again");
  }
  if (!(effects & (kWrites | kAdvancesGenerator))) {
    return runner(std::move(run));
  }
  state_.set_changed(state_.changed() | HiddenStateChangedBy(effects));
  cost_.bytes += run.ByteSizeLong() + kRunOverheadBytes;
  if (!log_ || (effects & kNondeterministic) || cost_.bytes > limit.bytes) {
    GiveUpLog();
    return runner(std::move(run));
  }
  internal::v1::TfRunLog::Entry& entry = *log_->add_entries();
  *entry.mutable_run() = run;
  const absl::Time start = MonotonicNow();
  Outputs outputs = runner(std::move(run));
  entry.set_checksum(ChecksumOf(outputs));
  cost_.time += MonotonicNow() - start;
  if (cost_.time > limit.time) GiveUpLog();
  return outputs;
}

absl::Status RunHistory::Restore(
    const internal::v1::TfHiddenState& saved,
    const std::optional<internal::v1::TfRunLog>& log, Runner runner) {
  state_.set_lost(saved.lost() | saved.changed());
  if (!log) return absl::OkStatus();
  const absl::Time start = MonotonicNow();
  for (const internal::v1::TfRunLog::Entry& entry : log->entries()) {
    const Outputs outputs = runner(entry.run());
    if (absl::IsAborted(outputs.status())) return outputs.status();
    if (ChecksumOf(outputs) != entry.checksum()) {
      GiveUpLog();
      return absl::OkStatus();
    }
  }
  state_ = saved;
  log_ = log;
  cost_ = {log->ByteSizeLong() + kRunOverheadBytes * log->entries_size(),
           MonotonicNow() - start};
  return absl::OkStatus();
}

void RunHistory::NoteSecondRestore() {
  if (log_) log_->set_second_restore(true);
}

const internal::v1::TfRunLog* RunHistory::LogToSave() const {
  return log_ && state_.changed() != 0 ? &*log_ : nullptr;
}

void RunHistory::GiveUpLog() {
  log_.reset();
  cost_ = {};
}

}  // namespace farshore::model
