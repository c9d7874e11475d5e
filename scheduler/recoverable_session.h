#ifndef FARSHORE_SCHEDULER_RECOVERABLE_SESSION_H_
#define FARSHORE_SCHEDULER_RECOVERABLE_SESSION_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/batch_taker.h"
#include "common/progress.h"
#include "scheduler/replay_log.h"
#include "scheduler/scheduler.h"

namespace farshore {

// How long to wait after so many failures in a row to give a session a device.
absl::Duration RetryPause(int failures);

// A recoverable session, on the scheduler. It takes batches as a worker would,
// passes them to the copy that owns the session, and logs each before its reply
// leaves. Each epoch has one stream: when that breaks, the copy is given up,
// and the checkpoint and the log make another. So no copy gets a batch twice.
//
// recoverable_session.cc has what clients call, and recoverable_driver.cc the
// thread that deals with workers. Thread-safe.
class RecoverableSession final : public BatchTaker {
 public:
  // `scheduler` must outlive it.
  RecoverableSession(Scheduler& scheduler,
                     const internal::v1::SessionSpec& spec);
  ~RecoverableSession() override { Abort(); }

  absl::Status Submit(v1::SubmitRequest request, ReplyCallback done) override;

  // DeviceService's calls, a range at a time. They wait through a recovery.
  absl::Status Upload(uint64_t bulk, uint64_t offset, const absl::Cord& data,
                      StopCheck stopped);
  absl::Status Download(uint64_t bulk, uint64_t offset,
                        std::optional<uint64_t> size, PieceSink sink,
                        StopCheck stopped);
  absl::Status FinishDownload(uint64_t bulk, StopCheck stopped);

  // Returns the objects as they are after the batches so far.
  absl::StatusOr<KeptCheckpoint> Save(StopCheck stopped);

  // Nothing until it has been taken over from an earlier scheduler.
  std::optional<uint64_t> next_sequence();

  // Acts on what the scheduler knows, such as that the session has ended. False
  // once the scheduler has forgotten it.
  bool Tend();

  // For a scheduler that stops: it takes no more batches, and leaves a
  // checkpoint, or else its log.
  void BeginStop();
  void AwaitStopped(absl::Time deadline);
  // Returns when its thread is gone, so disconnect the scheduler first unless
  // the session has ended.
  void Abort();

 private:
  struct Batch {
    v1::SubmitRequest request;
    uint64_t sequence = 0;
    uint64_t bytes = 0;
    uint64_t last_bulk = 0;
    Callbacks callbacks;
    // How many copies were lost while they ran it.
    int attempts = 0;
  };

  // The time of one copy as the owner.
  struct Tenure {
    Route route;
    std::unique_ptr<SessionLink> link;
    // These two are its reader's, until that has ended.
    // Whether any batch was answered.
    bool fruitful = false;
    // The reply to the batch that ended it.
    std::optional<v1::SubmitResponse> fault;

    // The rest is guarded by `mu_`.
    // How many of the unanswered batches the copy has.
    size_t sent = 0;
    // Clients' calls may follow the log's up to this bulk id.
    uint64_t bulks_replayed = 0;
    bool draining = false;
    // Why it is over, if it is.
    std::string over;
  };

  absl::Status Take(v1::SubmitRequest& request, uint64_t bytes,
                    ReplyCallback& done, Outbox& outbox)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Logs the first batch's reply, and sends it.
  void Answer(v1::SubmitResponse reply) ABSL_LOCKS_EXCLUDED(mu_);
  // Answers every batch with `why`, or with null if it is no batch's failure.
  void Finish(absl::Status why) ABSL_LOCKS_EXCLUDED(mu_);
  // Makes `call` on the owner, and again on the next if that is lost. Aborted
  // if the bulk copy is over.
  absl::Status CallBulk(uint64_t bulk, StopCheck stopped,
                        absl::FunctionRef<absl::Status(const Tenure&)> call)
      ABSL_LOCKS_EXCLUDED(mu_);

  // These run on the session's thread. An error ends the session.
  absl::Status Drive();
  // Gets what the batches of an earlier scheduler did into a checkpoint.
  absl::Status TakeOver();
  // Until the next attempt works, batches fail with `why` instead of waiting.
  void RefuseEarlyBatches(const absl::Status& why) ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status LoadProgress();
  absl::Status LeaveLog() ABSL_LOCKS_EXCLUDED(mu_);
  bool ReplayMayUseLibraries() ABSL_LOCKS_EXCLUDED(mu_);
  absl::StatusOr<std::shared_ptr<Tenure>> FindOrRecoverOwner();
  absl::Status CatchUp(const Tenure& tenure);
  absl::Status Serve(const std::shared_ptr<Tenure>& tenure);
  void SendBatches(Tenure& tenure);
  absl::Status MarkAhead();
  void TakeReplies(Tenure& tenure);
  absl::Status Checkpoint(const Route& owner, bool stay);
  bool CheckpointDue(const Tenure& tenure) const
      ABSL_SHARED_LOCKS_REQUIRED(mu_);
  void EndTenure(Tenure& tenure, std::string_view why)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void SetTenure(std::shared_ptr<Tenure> tenure) ABSL_LOCKS_EXCLUDED(mu_);
  // Sleeps. Fails at once if the session ends or the scheduler stops.
  absl::Status Pause(absl::Duration time) ABSL_LOCKS_EXCLUDED(mu_);

  Scheduler& scheduler_;
  const Tenant tenant_;
  const std::string id_;
  const Contents contents_;
  const std::optional<absl::Duration> max_replay_;

  absl::Mutex mu_;
  // Whether `progress_` is known. Batches wait in `early_` until then.
  bool loaded_ ABSL_GUARDED_BY(mu_) = false;
  std::vector<std::pair<v1::SubmitRequest, ReplyCallback>> early_
      ABSL_GUARDED_BY(mu_);
  Progress progress_ ABSL_GUARDED_BY(mu_);
  std::deque<std::shared_ptr<Batch>> unanswered_ ABSL_GUARDED_BY(mu_);
  uint64_t queued_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t next_sequence_ ABSL_GUARDED_BY(mu_) = 1;
  // The highest bulk id of any batch so far.
  uint64_t last_bulk_ ABSL_GUARDED_BY(mu_) = 0;
  // Whether it has taken a batch since Tend.
  bool active_ ABSL_GUARDED_BY(mu_) = false;
  std::shared_ptr<Tenure> tenure_ ABSL_GUARDED_BY(mu_);

  ReplayLog log_ ABSL_GUARDED_BY(mu_);
  // How long the logged batches ran, and since when the current one has.
  absl::Duration run_time_ ABSL_GUARDED_BY(mu_);
  absl::Time running_since_ ABSL_GUARDED_BY(mu_);
  // Counts of batches: those that were answered, that the checkpoint has, and
  // that Save waits for.
  uint64_t answered_ ABSL_GUARDED_BY(mu_) = 0;
  std::optional<uint64_t> saved_ ABSL_GUARDED_BY(mu_);
  std::optional<uint64_t> wanted_ ABSL_GUARDED_BY(mu_);
  // How many calls of Save are waiting.
  int savers_ ABSL_GUARDED_BY(mu_) = 0;
  // Of the latest attempt at a checkpoint.
  absl::Status save_error_ ABSL_GUARDED_BY(mu_);
  absl::Duration save_time_ ABSL_GUARDED_BY(mu_);
  // Whether it is too soon after a failed one to try again.
  bool save_resting_ ABSL_GUARDED_BY(mu_) = false;
  absl::Time save_failed_at_ ABSL_GUARDED_BY(mu_);

  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  // Why it takes no more batches.
  absl::Status finished_ ABSL_GUARDED_BY(mu_);

  // For the session's thread: whether the catalog says so.
  bool ahead_ = false;
  // Of the log that the catalog names.
  Contents::Pins stored_log_pins_;
  absl::once_flag joined_;
  std::thread driver_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERABLE_SESSION_H_
