#include "worker/tensorflow/tensorflow_process.h"

#include <unistd.h>

#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore::model {
namespace {

// How long a process that has closed its socket gets to exit.
constexpr absl::Duration kExitTime = absl::Seconds(10);

}  // namespace

Resource::~Resource() {
  const absl::MutexLock lock(dropped_->mu);
  dropped_->numbers.push_back(number_);
}

absl::StatusOr<std::unique_ptr<TensorFlowProcess>> TensorFlowProcess::Start(
    const Helpers& helpers, uint64_t memory,
    const std::filesystem::path& folder) {
  auto self = absl::WrapUnique(new TensorFlowProcess(memory));
  ABSL_ASSIGN_OR_RETURN(auto ends, SocketPair());
  ABSL_ASSIGN_OR_RETURN(const UniqueFd nothing, MemoryFile());
  ABSL_ASSIGN_OR_RETURN(self->log_, MemoryFile());
  Subprocess::Options options = helpers.TensorFlow(folder);
  options.descriptors = {nothing.get(), self->log_.get(), self->log_.get(),
                         ends.second.get()};
  // Log only fatal errors, so that the log explains a crash.
  options.environment.emplace_back("TF_CPP_MIN_LOG_LEVEL=3");
  ABSL_ASSIGN_OR_RETURN(self->process_, Subprocess::Start(options));
  self->socket_ = std::move(ends.first);
  return self;
}

const std::string& TensorFlowProcess::death() {
  if (!death_.empty()) return death_;
  if (const auto exit = process_->WaitFor(absl::ZeroDuration())) {
    death_ = DescribeExit(*exit, log_);
  }
  return death_;
}

absl::StatusOr<Message> TensorFlowProcess::Call(Request request,
                                                Message arguments,
                                                StopCheck stopped) {
  Message message;
  {
    const absl::MutexLock lock(dropped_->mu);
    message.Add(std::exchange(dropped_->numbers, {}));
  }
  message.Add(static_cast<int64_t>(request)).Append(std::move(arguments));
  const auto supervise = [&]() -> absl::Status {
    if (stopped()) return absl::CancelledError("its batch had stopped");
    if (process_->ResidentBytes() <= memory_) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("it took more than ", FormatBytes(memory_), " of memory"));
  };
  const auto exchange = [&]() -> absl::StatusOr<Message> {
    ABSL_RETURN_IF_ERROR(
        std::exchange(message, {}).Send(socket_.get(), supervise));
    ABSL_ASSIGN_OR_RETURN(
        Message reply,
        Message::Receive(socket_.get(), kMaxTensorFlowBytes, supervise));
    ABSL_RETURN_IF_ERROR(supervise());
    return reply;
  };
  absl::StatusOr<Message> reply = exchange();
  if (!reply.ok()) {
    if (absl::IsUnavailable(reply.status())) process_->WaitFor(kExitTime);
    if (death().empty()) {
      death_ = absl::StrCat("was stopped, as ", reply.status().message());
      process_->Signal(SIGKILL);
    }
    return TensorFlowFailure(absl::StatusCode::kAborted,
                             "TensorFlow's process ", death_);
  }
  // Discard the log so far, which would not explain a later crash.
  std::ignore = ftruncate(log_.get(), 0);
  lseek(log_.get(), 0, SEEK_SET);
  const auto code = static_cast<absl::StatusCode>(reply->TakeNumber());
  const std::string why = CleanText(reply->TakeBytes(), 8 * kKiB);
  if (code == absl::StatusCode::kOk) return reply;
  return TensorFlowFailure(code, why);
}

}  // namespace farshore::model
