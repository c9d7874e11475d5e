#ifndef FARSHORE_CLIENT_CPP_BATCH_STREAM_H_
#define FARSHORE_CLIENT_CPP_BATCH_STREAM_H_

#include <cstdint>
#include <deque>
#include <memory>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/cpp/connections.h"
#include "farshore/v1/device_service.pb.h"

namespace farshore::client {

// Gets a session's batches answered, each once and in order, over as many
// streams as that takes. It has no thread: the caller's drives it, so a reply
// wakes nobody else. After Unavailable, which says that patience ran out, it
// has lost nothing, and the next call tries again. After any other error it is
// of no more use. Not thread-safe.
class BatchStream {
 public:
  using ReplyHandler =
      absl::AnyInvocable<void(const v1::SubmitRequest&, v1::SubmitResponse&)>;

  // `route` must outlive it. `on_reply` runs inside Send and Drain.
  BatchStream(Route& route, ReplyHandler on_reply);
  ~BatchStream();

  // Takes and numbers `batch`, and returns when it is on its way. Blocks while
  // the server is a whole window behind.
  absl::Status Send(v1::SubmitRequest batch);

  // Returns when every batch is answered. While that takes long, it calls
  // `meanwhile` several times a second, and stops at its error.
  absl::Status Drain(absl::FunctionRef<absl::Status()> meanwhile);

  bool idle() const { return unanswered_.empty(); }
  // Whether the current stream goes straight to the worker.
  bool direct() const;

 private:
  struct Call;

  // Waits a while for one event, and acts on it.
  absl::Status Step();
  // Ends an idle stream through the scheduler, if the worker can be reached.
  void LeaveRelayIfPossible();
  void StartCall();
  // Starts whatever can start.
  void Proceed();
  absl::Status OnReply();
  absl::Status OnCallOver();

  Route& route_;
  ReplyHandler on_reply_;
  Backoff backoff_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<Call> call_;
  std::deque<v1::StreamRequest> unanswered_;
  uint64_t next_sequence_ = 1;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_BATCH_STREAM_H_
