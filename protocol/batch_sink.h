#ifndef FARSHORE_PROTOCOL_BATCH_SINK_H_
#define FARSHORE_PROTOCOL_BATCH_SINK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/threads/wait.h"
#include "farshore/v1/batch.pb.h"
#include "protocol/reply_log.h"

namespace farshore {

// May run on any thread, the caller's too, and must not block. It gets null if
// the server cannot answer now, and the batch has to be sent again.
using ReplyCallback = absl::AnyInvocable<void(SharedReply)>;

// The callers that wait for one batch: its first sending, and its resends.
using ReplyCallbacks = absl::InlinedVector<ReplyCallback, 1>;

// Delivers replies when it is destroyed. Declare it before a lock, so that the
// callbacks run without the lock.
class Outbox {
 public:
  ~Outbox() {
    for (auto& [callback, reply] : replies_) callback(std::move(reply));
  }
  void Add(ReplyCallback callback, SharedReply reply) {
    replies_.emplace_back(std::move(callback), std::move(reply));
  }

 private:
  absl::InlinedVector<std::pair<ReplyCallback, SharedReply>, 2> replies_;
};

// Fails if a session's queue of this size would exceed the limits.
absl::Status CheckQueueLimits(size_t batches, uint64_t bytes);
// Adds a resend's callback, `done`, to those that wait for the unanswered
// batch.
absl::Status AddResend(uint64_t sequence, ReplyCallbacks& callbacks,
                       ReplyCallback& done);
// The reply to a batch that is neither the next in sequence nor a resend that
// can be answered. `ended` is OK, or says why the session has ended.
SharedReply Rejection(uint64_t sequence, uint64_t next_sequence,
                      const absl::Status& ended);

// Counts the calls that may wait on one session. Thread-safe.
class CallLimit {
 public:
  struct EndCall {
    void operator()(std::atomic<size_t>* calls) const { --*calls; }
  };
  // A call is counted until its Pass is destroyed, which must precede the
  // limit's destruction.
  using Pass = std::unique_ptr<std::atomic<size_t>, EndCall>;

  // ResourceExhausted past kMaxCallsPerSession.
  absl::StatusOr<Pass> Admit();
  bool any() const { return calls_ > 0; }

 private:
  std::atomic<size_t> calls_ = 0;
};

// Takes a session's batches in order, exactly once: on its worker, or on the
// scheduler if it is recoverable. Thread-safe.
class BatchSink {
 public:
  virtual ~BatchSink() = default;

  // Never blocks. `done` gets the reply, unless this fails: with
  // ResourceExhausted if the queue is full, or with Moved().
  virtual absl::Status Submit(v1::SubmitRequest request,
                              ReplyCallback done) = 0;

  // Call it after Submit, with no lock held. If the reply is likely to come
  // within microseconds, waits for it, so that `done` runs on this thread.
  virtual void AwaitQuickReply() {}

  // Says that the client is there.
  virtual void RenewLease() = 0;

  // Implements DeviceService.Submit. Stopping the wait does not cancel the
  // batch.
  absl::StatusOr<SharedReply> SubmitAndWait(v1::SubmitRequest request,
                                            StopCheck stopped);

  CallLimit& calls() { return calls_; }

 private:
  CallLimit calls_;
};

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_BATCH_SINK_H_
