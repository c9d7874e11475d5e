#ifndef FARSHORE_WORKER_PROCESS_EXECUTOR_PROCESS_H_
#define FARSHORE_WORKER_PROCESS_EXECUTOR_PROCESS_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <thread>

#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "common/os/subprocess.h"
#include "farshore/internal/v1/executor.pb.h"
#include "worker/process/inventory.h"
#include "worker/process/staging.h"

namespace farshore {

// The worker's handle on one executor. It trusts nothing that the executor
// sends. Thread-safe once it is attached.
class ExecutorProcess {
 public:
  // Gets a command's reply, or null if the executor died first. Handlers run in
  // order, one at a time, and may send commands.
  using ReplyHandler = absl::AnyInvocable<void(internal::v1::Reply*)>;
  using ExitHandler = absl::AnyInvocable<void(const ExitStatus&)>;

  // Returns at once; the device opens in the background.
  static absl::StatusOr<std::unique_ptr<ExecutorProcess>> Start(
      const Helpers& helpers, const LocalDevice& device, bool pytorch = false);

  // Kills the executor, and returns when it is gone and every handler has run.
  ~ExecutorProcess();

  // Stops the process until AwaitReady, since even an idle driver's threads
  // wake many times a second. False if the device is still opening.
  bool PauseIfReady();

  void WaitWhileOpening(absl::Duration at_most);

  // Blocks until the device is open. Call it once.
  absl::Status AwaitReady();

  // Starts taking replies. `on_exit` runs before the unanswered commands'
  // handlers.
  void Attach(ExitHandler on_exit);

  // Blocks while the ring is full. If the executor is dead, drops `on_reply`
  // and returns false.
  bool Send(const internal::v1::Command& command, ReplyHandler on_reply);
  // Like Send, but also returns false rather than block.
  bool TrySend(const internal::v1::Command& command, ReplyHandler on_reply);
  // Polls briefly for the next reply, and runs its handler on this thread,
  // whose caches then still hold what the handler needs. False if none came.
  bool TakeQuickReply() ABSL_LOCKS_EXCLUDED(reply_mu_);

  void Kill() { process_->Signal(SIGKILL); }
  uint64_t ResidentBytes() const { return process_->ResidentBytes(); }
  // A line for an error, which names the kernels of the first command whose
  // handler has not returned. Empty if that has launched none.
  std::string RunningKernels() const {
    return staging_->memory().launches.Describe(commands_answered_);
  }
  Staging& staging() const { return *staging_; }

 private:
  ExecutorProcess(Helpers::Scratch scratch, std::unique_ptr<Subprocess> process,
                  std::shared_ptr<Staging> staging, UniqueFd command_bell,
                  UniqueFd reply_bell);

  bool SendLocked(const internal::v1::Command& command, ReplyHandler on_reply)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(send_mu_);
  ReplyHandler NextHandler();
  // Runs the handler of `reply_`. False if the executor sent it unasked.
  bool Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(reply_mu_);
  // Blocks until a reply may have come. False once the executor is gone.
  bool AwaitReply();
  void TakeReplies(ExitHandler on_exit);

  const Helpers::Scratch scratch_;
  const std::unique_ptr<Subprocess> process_;
  const std::shared_ptr<Staging> staging_;
  absl::Mutex send_mu_ ABSL_ACQUIRED_BEFORE(mu_);
  MessageRing commands_ ABSL_GUARDED_BY(send_mu_);
  // Held to read a reply and to run its handler.
  absl::Mutex reply_mu_ ABSL_ACQUIRED_BEFORE(send_mu_);
  MessageRing replies_;
  internal::v1::Reply reply_ ABSL_GUARDED_BY(reply_mu_);
  // Asks the reply thread to leave the next reply to TakeQuickReply.
  std::atomic<bool> reply_claimed_ = false;
  absl::Mutex mu_;
  std::deque<ReplyHandler> handlers_ ABSL_GUARDED_BY(mu_);
  bool dead_ ABSL_GUARDED_BY(mu_) = false;
  std::atomic<uint64_t> commands_answered_ = 0;
  std::jthread reply_thread_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_PROCESS_EXECUTOR_PROCESS_H_
