#ifndef FARSHORE_SCHEDULER_RECOVERY_CHECKPOINT_POLICY_H_
#define FARSHORE_SCHEDULER_RECOVERY_CHECKPOINT_POLICY_H_

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "scheduler/recovery/replay_log.h"

namespace farshore {

// Decides when a recoverable session takes a checkpoint. A position in the
// session is a count of answered batches. Not thread-safe.
class CheckpointPolicy {
 public:
  // Without `max_replay`, a checkpoint is due once a replay would take ten
  // times as long as the last checkpoint did, clamped to between 2 and 60
  // seconds.
  explicit CheckpointPolicy(std::optional<absl::Duration> max_replay)
      : max_replay_(max_replay) {}

  bool IsDue(uint64_t answered, const ReplayLog& log, bool draining) const {
    if (backing_off_) return false;
    const absl::Duration max_replay = max_replay_.value_or(
        std::clamp(10 * save_time_, absl::Seconds(2), absl::Seconds(60)));
    return draining || (wanted_ && answered >= *wanted_) ||
           run_time_ >= max_replay || log.Past(1) || !log.replayable();
  }
  // Whether the latest checkpoint includes the first `batches` batches.
  bool Covers(uint64_t batches) const { return saved_ >= batches; }
  // True from Want until that checkpoint is taken or fails.
  bool wanted() const { return wanted_.has_value(); }
  // The outcome of the latest checkpoint attempt.
  const absl::Status& error() const { return error_; }

  void Want(uint64_t batches) {
    wanted_ = std::max(wanted_.value_or(0), batches);
    backing_off_ = false;
  }
  void AddRunTime(absl::Duration time) { run_time_ += time; }
  // Records a checkpoint. `batches` is unset if the session starts with no
  // checkpoint, or with a stored log on top of one.
  void Saved(std::optional<uint64_t> batches, absl::Duration took) {
    saved_ = batches;
    if (saved_ >= wanted_) wanted_.reset();
    save_time_ = took;
    run_time_ = absl::ZeroDuration();
    error_ = absl::OkStatus();
    backing_off_ = false;
  }
  void Failed(absl::Status error, absl::Time now) {
    error_ = std::move(error);
    retry_at_ = now + absl::Seconds(5);
    backing_off_ = true;
    wanted_.reset();
  }
  void Tick(absl::Time now) { backing_off_ &= now < retry_at_; }

 private:
  const std::optional<absl::Duration> max_replay_;
  // How long the logged batches ran, and the latest checkpoint took.
  absl::Duration run_time_;
  absl::Duration save_time_;
  std::optional<uint64_t> saved_;
  std::optional<uint64_t> wanted_;
  absl::Status error_;
  bool backing_off_ = false;
  absl::Time retry_at_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_CHECKPOINT_POLICY_H_
