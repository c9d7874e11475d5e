#ifndef FARSHORE_SCHEDULER_RECOVERY_RECOVERABLE_SESSION_H_
#define FARSHORE_SCHEDULER_RECOVERY_RECOVERABLE_SESSION_H_

#include <optional>
#include <string>
#include <thread>

#include "absl/base/call_once.h"
#include "scheduler/recovery/replica_driver.h"

namespace farshore {

// What clients see of a recoverable session, on the scheduler. It takes their
// calls as a worker would, and logs each before its reply leaves. A
// ReplicaDriver, on a thread of its own, deals with the workers. Thread-safe.
class RecoverableSession final : public BatchSink {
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
  bool Tick();

  // For a scheduler that stops: it takes no more batches, and leaves a
  // checkpoint, or else its log.
  void BeginStop();
  void AwaitStopped(absl::Time deadline);
  // Returns when its thread is gone, so disconnect the scheduler first unless
  // the session has ended.
  void Abort();

 private:
  // Makes `call` on the owner, and again on the next if that is lost. Aborted
  // if the bulk copy is over.
  absl::Status CallBulk(uint64_t bulk, StopCheck stopped,
                        absl::FunctionRef<absl::Status(const OwnerTerm&)> call)
      ABSL_LOCKS_EXCLUDED(state_.mu);

  Scheduler& scheduler_;
  const Tenant tenant_;
  const std::string id_;
  const Contents contents_;
  RecoveryState state_;
  // Whether a batch has come since Tick.
  bool active_ ABSL_GUARDED_BY(state_.mu) = false;
  // How many calls of Save are waiting.
  int savers_ ABSL_GUARDED_BY(state_.mu) = 0;
  // It outlives its thread, since it pins the log that it leaves.
  ReplicaDriver driver_;
  absl::once_flag joined_;
  std::thread thread_{&ReplicaDriver::Run, &driver_};
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_RECOVERABLE_SESSION_H_
