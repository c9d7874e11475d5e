#include "worker/process/executor_process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/threads/polling.h"

namespace farshore {
namespace {

constexpr absl::Duration kStartTimeout = absl::Minutes(2);
// A few times what a small kernel and a read take. Other sessions' batches may
// wait this long.
constexpr std::chrono::microseconds kQuickReplyTime{40};

}  // namespace

absl::StatusOr<std::unique_ptr<ExecutorProcess>> ExecutorProcess::Start(
    const Helpers& helpers, const LocalDevice& device, bool pytorch) {
  ABSL_ASSIGN_OR_RETURN(const UniqueFd memory, MemoryFile());
  // Sealed, since an executor that shrank the file would crash the worker.
  if (ftruncate(memory.get(), sizeof(SharedMemory)) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make shared memory");
  }
  ABSL_ASSIGN_OR_RETURN(Mapping mapping,
                        Mapping::Create(memory.get(), PROT_READ | PROT_WRITE));
  ABSL_ASSIGN_OR_RETURN(auto command_bell, SocketPair());
  ABSL_ASSIGN_OR_RETURN(auto reply_bell, SocketPair());
  ABSL_ASSIGN_OR_RETURN(const UniqueFd null, OpenFile("/dev/null", O_RDWR));

  ABSL_ASSIGN_OR_RETURN(Helpers::Scratch scratch, helpers.NewScratch());
  const std::vector<std::string> arguments = {
      "serve", v1::Api_Name(device.info.api()), absl::StrCat(device.index)};
  Subprocess::Options options = pytorch
                                    ? helpers.TorchExecutor(arguments, scratch)
                                    : helpers.Executor(arguments, scratch);
  // What kernels print would bury the worker's own output.
  options.descriptors = {null.get(),
                         null.get(),
                         STDERR_FILENO,
                         memory.get(),
                         command_bell.second.get(),
                         reply_bell.second.get()};
  static_assert(kSharedMemoryFd == 3 && kCommandBellFd == 4 &&
                kReplyBellFd == 5);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Subprocess> process,
                        Subprocess::Start(options));
  return absl::WrapUnique(new ExecutorProcess(
      std::move(scratch), std::move(process),
      std::make_shared<Staging>(std::move(mapping)),
      std::move(command_bell.first), std::move(reply_bell.first)));
}

ExecutorProcess::ExecutorProcess(Helpers::Scratch scratch,
                                 std::unique_ptr<Subprocess> process,
                                 std::shared_ptr<Staging> staging,
                                 UniqueFd command_bell, UniqueFd reply_bell)
    : scratch_(std::move(scratch)),
      process_(std::move(process)),
      staging_(std::move(staging)),
      commands_(staging_->memory().commands, staging_->memory().polling,
                std::move(command_bell)),
      replies_(staging_->memory().replies, staging_->memory().polling,
               std::move(reply_bell)) {}

ExecutorProcess::~ExecutorProcess() { Kill(); }

bool ExecutorProcess::PauseIfReady() {
  if (!replies_.SleepUntilReadable(absl::ZeroDuration())) return false;
  process_->Signal(SIGSTOP);
  return true;
}

void ExecutorProcess::WaitWhileOpening(absl::Duration at_most) {
  replies_.SleepUntilReadable(std::max(at_most, absl::ZeroDuration()));
}

absl::Status ExecutorProcess::AwaitReady() {
  process_->Signal(SIGCONT);
  if (!replies_.SleepUntilReadable(kStartTimeout)) {
    return absl::InternalError(
        absl::StrCat("the driver did not start within ", kStartTimeout));
  }
  internal::v1::Reply greeting;
  const bool greeted = replies_.Read(greeting, kMaxMessageBytes);
  if (greeted && greeting.has_error()) {
    const bool full =
        greeting.error().reason() == v1::ERROR_REASON_OUT_OF_MEMORY;
    return {full ? absl::StatusCode::kResourceExhausted
                 : absl::StatusCode::kInternal,
            greeting.error().message()};
  }
  if (greeted && !process_->WaitFor(absl::ZeroDuration())) {
    return absl::OkStatus();
  }
  Kill();
  return absl::InternalError(
      absl::StrCat("the executor ", process_->Wait().ToString()));
}

void ExecutorProcess::Attach(ExitHandler on_exit) {
  reply_thread_ = std::jthread([this, on_exit = std::move(on_exit)]() mutable {
    TakeReplies(std::move(on_exit));
  });
}

bool ExecutorProcess::Send(const internal::v1::Command& command,
                           ReplyHandler on_reply) {
  const absl::MutexLock lock(send_mu_);
  return SendLocked(command, std::move(on_reply));
}

bool ExecutorProcess::TrySend(const internal::v1::Command& command,
                              ReplyHandler on_reply) {
  if (!send_mu_.try_lock()) return false;
  const bool sent =
      commands_.HasRoomFor(command) && SendLocked(command, std::move(on_reply));
  send_mu_.unlock();
  return sent;
}

bool ExecutorProcess::SendLocked(const internal::v1::Command& command,
                                 ReplyHandler on_reply) {
  {
    const absl::MutexLock lock(mu_);
    if (dead_) return false;
    handlers_.push_back(std::move(on_reply));
  }
  // On failure, the reply thread sees the exit and calls the handler.
  if (!commands_.Write(command)) Kill();
  return true;
}

ExecutorProcess::ReplyHandler ExecutorProcess::NextHandler() {
  const absl::MutexLock lock(mu_);
  if (handlers_.empty()) return nullptr;
  ReplyHandler handler = std::move(handlers_.front());
  handlers_.pop_front();
  return handler;
}

bool ExecutorProcess::Dispatch() {
  ReplyHandler handler = NextHandler();
  if (!handler) return false;
  handler(&reply_);
  ++commands_answered_;
  return true;
}

bool ExecutorProcess::TakeQuickReply() {
  if (!reply_mu_.try_lock()) return false;
  reply_claimed_ = true;
  std::optional<bool> parsed;
  for (PollWindow window(staging_->memory().polling, kQuickReplyTime);
       !parsed && window.Continue();) {
    parsed = replies_.ReadIfWhole(reply_);
  }
  if (parsed && !(*parsed && Dispatch())) Kill();
  reply_mu_.unlock();
  reply_claimed_ = false;
  return parsed.has_value();
}

bool ExecutorProcess::AwaitReply() {
  for (PollWindow window(staging_->memory().polling); window.Continue();) {
    if (replies_.Readable() && !reply_claimed_) return true;
  }
  replies_.SleepUntilReadable(absl::InfiniteDuration());
  return !replies_.hung_up();
}

void ExecutorProcess::TakeReplies(ExitHandler on_exit) {
  while (AwaitReply()) {
    const absl::MutexLock lock(reply_mu_);
    if (!replies_.Readable()) continue;
    if (!replies_.Read(reply_, kMaxMessageBytes + kMaxOutputBytes) ||
        !Dispatch()) {
      break;
    }
  }
  const absl::MutexLock last(reply_mu_);
  {
    const absl::MutexLock lock(mu_);
    dead_ = true;
  }
  Kill();
  on_exit(process_->Wait());
  while (ReplyHandler handler = NextHandler()) handler(nullptr);
}

}  // namespace farshore
