#include "worker/executor/completions.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "protocol/errors.h"

namespace farshore {

Completions::Completions(Device& device, MessageRing& replies)
    : device_(device), replies_(replies) {
  std::thread(&Completions::Watch, this).detach();
}

void Completions::Add(PendingReply pending) {
  const absl::MutexLock lock(mu_);
  pending_.push_back(std::move(pending));
}

bool Completions::Poll() {
  const absl::MutexLock lock(mu_);
  const size_t before = pending_.size();
  while (!pending_.empty() && device_.Reached(pending_.front().fence_value)) {
    SendFirst();
  }
  return pending_.size() < before;
}

void Completions::HandOff() {
  const absl::MutexLock lock(mu_);
  handed_off_ = !pending_.empty();
  if (handed_off_) hand_off_.Signal();
}

bool Completions::idle() {
  const absl::MutexLock lock(mu_);
  return pending_.empty();
}

void Completions::AwaitIdle() {
  HandOff();
  const auto empty = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return pending_.empty();
  };
  const absl::MutexLock lock(mu_, absl::Condition(&empty));
}

void Completions::Watch() {
  for (;;) {
    mu_.lock();
    while (!handed_off_) hand_off_.Wait(&mu_);
    const uint64_t fence_value = pending_.front().fence_value;
    mu_.unlock();
    if (const absl::Status state = device_.Wait(fence_value); !state.ok()) {
      ReportFault(state);
    }
    const absl::MutexLock lock(mu_);
    if (!pending_.empty() && pending_.front().fence_value == fence_value)
      SendFirst();
  }
}

void Completions::ReportFault(const absl::Status& fault) {
  // A command soon ends after a fault, unless it is stuck in the driver.
  const std::unique_lock alone(device_mu_, std::chrono::seconds(1));
  const absl::MutexLock lock(mu_);
  const FaultOutput last = alone ? device_.Abandon() : FaultOutput();
  internal::v1::Reply& reply = pending_.front().reply;
  *reply.mutable_error() = Refusal(fault);
  if (!last.assertion.empty()) {
    absl::StrAppend(reply.mutable_error()->mutable_message(), "\n",
                    last.assertion);
  }
  reply.mutable_output()->append(last.printed.text, 0,
                                 kMaxOutputBytes - reply.output().size());
  reply.set_output_size(reply.output_size() + last.printed.size);
  replies_.Write(reply);
  // The locks keep the other thread off the device until the worker kills us.
  for (;;) pause();
}

void Completions::SendFirst() {
  PendingReply& first = pending_.front();
  for (PendingReply::Result& pending : first.results) {
    v1::OpResult& result = *first.reply.add_results();
    if (pending.known) result = std::move(*pending.known);
    result.set_op(pending.op);
    if (!pending.data.empty()) result.set_data(pending.data);
    if (!pending.timer) continue;
    // On CUDA, a fault in a later batch makes the timers unreadable.
    if (const auto elapsed = pending.timer->Elapsed(); elapsed.ok()) {
      *result.mutable_device_time() = ToProto(*elapsed);
    }
  }
  replies_.Write(first.reply);
  pending_.pop_front();
  if (pending_.empty()) handed_off_ = false;
}

}  // namespace farshore
