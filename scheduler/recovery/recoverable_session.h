#ifndef FARSHORE_SCHEDULER_RECOVERY_RECOVERABLE_SESSION_H_
#define FARSHORE_SCHEDULER_RECOVERY_RECOVERABLE_SESSION_H_

#include <optional>
#include <string>
#include <thread>

#include "absl/base/call_once.h"
#include "scheduler/recovery/replica_driver.h"

namespace farshore {

// The client-facing side of a recoverable session, on the scheduler. It takes
// calls as a worker would, and logs each call before replying. A ReplicaDriver
// on its own thread talks to the workers. Thread-safe.
class RecoverableSession final : public BatchSink {
 public:
  // `scheduler` must outlive this object.
  RecoverableSession(Scheduler& scheduler,
                     const internal::v1::SessionSpec& spec);
  ~RecoverableSession() override { Abort(); }

  absl::Status Submit(v1::SubmitRequest request, ReplyCallback done) override;
  void RenewLease() override;

  // DeviceService's bulk calls, one range at a time. They block during
  // recovery.
  absl::Status Upload(uint64_t bulk, uint64_t offset, const absl::Cord& data,
                      StopCheck stopped);
  absl::Status Download(uint64_t bulk, uint64_t offset,
                        std::optional<uint64_t> size, RangeSink sink,
                        StopCheck stopped);
  absl::Status FinishDownload(uint64_t bulk, StopCheck stopped);

  // Returns a checkpoint of the objects after all batches submitted so far.
  absl::StatusOr<KeptCheckpoint> Save(StopCheck stopped);
  // Unset until the journal is loaded, which may need a takeover after a
  // restart.
  std::optional<uint64_t> next_sequence();
  // Applies the scheduler's view of the session, such as its end or a drain.
  // Returns false once the scheduler has dropped the session's record.
  bool Tick();

  // For scheduler shutdown: refuses new batches, and stores a checkpoint or,
  // failing that, the log.
  void BeginStop();
  void AwaitStopped(absl::Time deadline);
  // Joins the driver's thread. Unless the session has ended, call
  // WorkerManager::Disconnect first, or this may block on a worker.
  void Abort();

 private:
  // Runs `call` on the owning replica, and retries on the next owner if that
  // one is lost. Aborted if the bulk copy has already ended.
  absl::Status CallBulk(uint64_t bulk, StopCheck stopped,
                        absl::FunctionRef<absl::Status(const OwnerTerm&)> call)
      ABSL_LOCKS_EXCLUDED(state_.mu);

  Scheduler& scheduler_;
  const Tenant tenant_;
  const std::string id_;
  const Contents contents_;
  RecoveryState state_;
  // Whether the client was heard since the last Tick.
  bool active_ ABSL_GUARDED_BY(state_.mu) = false;
  // How many calls of Save are waiting.
  int savers_ ABSL_GUARDED_BY(state_.mu) = 0;
  // The driver outlives its thread, since it pins the log stored at shutdown.
  ReplicaDriver driver_;
  absl::once_flag joined_;
  std::thread thread_{&ReplicaDriver::Run, &driver_};
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_RECOVERABLE_SESSION_H_
