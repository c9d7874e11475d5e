#include "services/server/batch_stream.h"

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status_macros.h"
#include "absl/synchronization/mutex.h"
#include "protocol/limits.h"
#include "rpc/rpc.h"

namespace farshore {

namespace {

// Leaves `message` empty.
absl::StatusOr<v1::StreamRequest> Parse(grpc::ByteBuffer& message) {
  v1::StreamRequest request;
  ABSL_RETURN_IF_ERROR(
      FromGrpc(grpc::SerializationTraits<v1::StreamRequest>::Deserialize(
          &message, &request)));
  return request;
}

// Waits for a call, and for its first batch.
class StreamOpening : public std::enable_shared_from_this<StreamOpening> {
 public:
  StreamOpening(RawStreamService& service, EventLoop& loop,
                Authenticator& authenticator, StreamHandler handler)
      : service_(service),
        authenticator_(authenticator),
        handler_(std::move(handler)),
        call_(std::make_shared<IncomingStream>(loop)) {}

  void Accept() {
    service_.RequestStream(&call_->context, &call_->stream, call_->use.queue(),
                           call_->use.queue(),
                           accepted_.Tag(shared_from_this()));
  }

 private:
  void OnAccepted(bool ok) {
    if (!ok) return;
    AcceptStreams(service_, call_->use.loop(), authenticator_, handler_);
    absl::StatusOr<Authenticator::Pass> caller =
        authenticator_.Admit(call_->context, kClientRoles | kSchedulerRole);
    if (!caller.ok())
      return call_->stream.Finish(ToGrpc(caller.status()),
                                  finished_.Tag(shared_from_this()));
    call_->caller = *std::move(caller);
    call_->stream.Read(&call_->message, read_.Tag(shared_from_this()));
  }

  void OnRead(bool ok) {
    const absl::Status status = ok ? Dispatch() : absl::OkStatus();
    if (!ok || !status.ok()) {
      call_->stream.Finish(ToGrpc(status), finished_.Tag(shared_from_this()));
    }
  }

  absl::Status Dispatch() {
    grpc::ByteBuffer copy = call_->message;
    ABSL_ASSIGN_OR_RETURN(v1::StreamRequest first, Parse(copy));
    return handler_(call_, std::move(*first.mutable_batch()));
  }

  RawStreamService& service_;
  Authenticator& authenticator_;
  const StreamHandler handler_;
  const std::shared_ptr<IncomingStream> call_;
  EventLoop::Operation accepted_{[this](bool ok) { OnAccepted(ok); }};
  EventLoop::Operation read_{[this](bool ok) { OnRead(ok); }};
  EventLoop::Operation finished_;
};

// Batches are read on the event loop. A reply is written by whichever thread
// has it, since waking the loop for it would take longer than a small kernel
// does.
class BatchStream : public std::enable_shared_from_this<BatchStream> {
 public:
  BatchStream(std::shared_ptr<IncomingStream> call, std::string session_id,
              std::shared_ptr<BatchSink> session, CallLimit::Pass pass)
      : call_(std::move(call)),
        session_id_(std::move(session_id)),
        session_(std::move(session)),
        pass_(std::move(pass)) {}

  // `bytes` is the size of the batch's message.
  void OnBatch(uint64_t bytes, absl::StatusOr<v1::SubmitRequest> batch) {
    const absl::Status taken =
        batch.ok() ? Take(bytes, *batch) : batch.status();
    {
      const absl::MutexLock lock(mu_);
      reading_ = false;
      if (!taken.ok()) outcome_ = taken;
      Proceed();
    }
    if (taken.ok()) session_->AwaitQuickReply();
  }

 private:
  // A batch whose reply has yet to be written.
  struct PendingReply {
    uint64_t bytes = 0;
    std::optional<SharedReply> reply;
  };

  void OnRead(bool ok) {
    if (ok) {
      const uint64_t bytes = call_->message.Length();
      absl::StatusOr<v1::StreamRequest> request = Parse(call_->message);
      if (!request.ok()) return OnBatch(bytes, request.status());
      if (request->ping() && !request->has_batch()) return OnPing();
      return OnBatch(bytes, std::move(*request->mutable_batch()));
    }
    // Free the session's call slot at once: a broken stream may wait long for
    // its replies, and must not lock out the client's next stream.
    pass_.reset();
    const absl::MutexLock lock(mu_);
    reading_ = false;
    if (!outcome_) outcome_ = absl::OkStatus();
    Proceed();
  }

  void OnPing() {
    session_->RenewLease();
    const absl::MutexLock lock(mu_);
    reading_ = false;
    pinged_ = true;
    Proceed();
  }

  absl::Status Take(uint64_t bytes, v1::SubmitRequest& batch)
      ABSL_LOCKS_EXCLUDED(mu_) {
    if (!batch.session_id().empty() && batch.session_id() != session_id_) {
      return absl::InvalidArgumentError(
          "a stream carries the batches of one session; open another");
    }
    mu_.lock();
    PendingReply& pending = pending_.emplace_back(bytes);
    pending_bytes_ += bytes;
    mu_.unlock();
    absl::Status queued = session_->Submit(
        std::move(batch),
        [self = shared_from_this(), &pending](SharedReply reply) {
          const absl::MutexLock lock(self->mu_);
          pending.reply = std::move(reply);
          self->Proceed();
        });
    if (!queued.ok()) {
      const absl::MutexLock lock(mu_);
      pending_.pop_back();
    }
    return queued;
  }

  void OnWritten(bool ok) {
    const absl::MutexLock lock(mu_);
    writing_ = false;
    if (!ok) outcome_ = absl::CancelledError("the caller has gone");
    Proceed();
  }

  // Starts the next write, read or finish, whichever are possible.
  void Proceed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    for (; !writing_ && !pending_.empty(); pending_.pop_front()) {
      const std::optional<SharedReply>& reply = pending_.front().reply;
      if (!reply) break;
      pending_bytes_ -= pending_.front().bytes;
      cut_short_ |= !*reply;
      cut_short_ ? call_->context.TryCancel() : Write(reply->get());
    }
    if (!writing_ && !outcome_ && std::exchange(pinged_, false)) Write(nullptr);
    if (reading_ || finishing_) return;
    if (!outcome_ && pending_.size() < kStreamWindowBatches &&
        pending_bytes_ < kStreamWindowBytes) {
      reading_ = true;
      call_->stream.Read(&call_->message, read_.Tag(shared_from_this()));
    } else if (outcome_ && !writing_ && pending_.empty()) {
      finishing_ = true;
      call_->stream.Finish(ToGrpc(*outcome_),
                           finished_.Tag(shared_from_this()));
    }
  }

  // Without a `reply`, writes a pong.
  void Write(const v1::SubmitResponse* reply)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    writing_ = true;
    // The wrapper only borrows the reply.
    v1::StreamResponse response;
    response.unsafe_arena_set_allocated_reply(
        const_cast<v1::SubmitResponse*>(reply));
    response.set_pong(reply == nullptr);
    grpc::ByteBuffer bytes;
    bool own = false;
    grpc::SerializationTraits<v1::StreamResponse>::Serialize(response, &bytes,
                                                             &own);
    response.unsafe_arena_release_reply();
    call_->stream.Write(bytes, written_.Tag(shared_from_this()));
  }

  const std::shared_ptr<IncomingStream> call_;
  const std::string session_id_;
  const std::shared_ptr<BatchSink> session_;
  CallLimit::Pass pass_;

  absl::Mutex mu_;
  std::deque<PendingReply> pending_ ABSL_GUARDED_BY(mu_);
  uint64_t pending_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  bool reading_ ABSL_GUARDED_BY(mu_) = true;
  bool writing_ ABSL_GUARDED_BY(mu_) = false;
  bool pinged_ ABSL_GUARDED_BY(mu_) = false;
  bool finishing_ ABSL_GUARDED_BY(mu_) = false;
  // One batch got no reply, so later replies must not be sent either.
  bool cut_short_ ABSL_GUARDED_BY(mu_) = false;
  // Set once no more batches will be read. It is sent after the last reply.
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mu_);

  EventLoop::Operation read_{[this](bool ok) { OnRead(ok); }};
  EventLoop::Operation written_{[this](bool ok) { OnWritten(ok); }};
  EventLoop::Operation finished_;
};

}  // namespace

void AcceptStreams(RawStreamService& service, EventLoop& loop,
                   Authenticator& authenticator, StreamHandler handler) {
  std::make_shared<StreamOpening>(service, loop, authenticator,
                                  std::move(handler))
      ->Accept();
}

absl::Status ServeBatches(std::shared_ptr<IncomingStream> call,
                          v1::SubmitRequest first,
                          std::shared_ptr<BatchSink> session) {
  ABSL_ASSIGN_OR_RETURN(CallLimit::Pass pass, session->calls().Admit());
  const uint64_t bytes = call->message.Length();
  const auto stream = std::make_shared<BatchStream>(
      std::move(call), first.session_id(), std::move(session), std::move(pass));
  stream->OnBatch(bytes, std::move(first));
  return absl::OkStatus();
}

}  // namespace farshore
