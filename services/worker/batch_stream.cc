#include "services/worker/batch_stream.h"

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/limits.h"

namespace farshore {

namespace {

// One call. Batches are read on the event loop. A reply is written by whichever
// thread has it, since waking the loop for it would cost more than the kernel.
class BatchStream : public std::enable_shared_from_this<BatchStream> {
 public:
  BatchStream(DeviceService& service, EventLoop& loop)
      : service_(service), use_(loop) {}

  void Accept() {
    service_.RequestStream(&context_, &stream_, use_.queue(), use_.queue(),
                           accepted_.Tag(shared_from_this()));
  }

 private:
  // A batch whose reply has yet to be written.
  struct Owed {
    uint64_t bytes = 0;
    SharedReply reply;
  };

  void OnAccepted(bool ok) {
    if (!ok) return;
    AcceptBatchStreams(service_, use_.loop());
    const absl::MutexLock lock(mu_);
    Proceed();
  }

  void OnRead(bool ok) {
    const absl::Status taken =
        ok ? Take(*request_.mutable_batch()) : absl::OkStatus();
    // A broken stream may wait long for its replies, and must not keep out the
    // next.
    if (!ok) pass_.reset();
    const absl::MutexLock lock(mu_);
    reading_ = false;
    if (!ok || !taken.ok()) outcome_ = taken;
    Proceed();
  }

  absl::Status Take(v1::SubmitRequest& batch) ABSL_LOCKS_EXCLUDED(mu_) {
    if (!session_) {
      ABSL_ASSIGN_OR_RETURN(session_,
                            service_.SessionFor(context_, batch.session_id()));
      ABSL_ASSIGN_OR_RETURN(pass_, session_->AdmitCall());
    } else if (!batch.session_id().empty() &&
               batch.session_id() != session_->spec().session_id()) {
      return absl::InvalidArgumentError(
          "a stream carries the batches of one session; open another");
    }
    mu_.lock();
    Owed& owed = owed_.emplace_back(batch.ByteSizeLong());
    owed_bytes_ += owed.bytes;
    mu_.unlock();

    absl::Status queued =
        session_->Submit(std::move(batch),
                         [self = shared_from_this(), &owed](SharedReply reply) {
                           const absl::MutexLock lock(self->mu_);
                           owed.reply = std::move(reply);
                           self->Proceed();
                         });
    if (!queued.ok()) {
      const absl::MutexLock lock(mu_);
      owed_.pop_back();
    }
    return queued;
  }

  void OnWritten(bool ok) {
    const absl::MutexLock lock(mu_);
    writing_ = false;
    if (!ok) outcome_ = absl::CancelledError("the caller has gone");
    Proceed();
  }

  // Starts whatever can start.
  void Proceed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (!writing_ && !owed_.empty() && owed_.front().reply) WriteFirst();
    if (reading_ || finishing_) return;
    if (!outcome_ && owed_.size() < kStreamWindowBatches &&
        owed_bytes_ < kStreamWindowBytes) {
      reading_ = true;
      stream_.Read(&request_, read_.Tag(shared_from_this()));
    } else if (outcome_ && !writing_ && owed_.empty()) {
      finishing_ = true;
      stream_.Finish(ToGrpc(*outcome_), finished_.Tag(shared_from_this()));
    }
  }

  void WriteFirst() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    writing_ = true;
    // Write serialises at once, so the wrapper can borrow the reply.
    v1::StreamResponse response;
    response.unsafe_arena_set_allocated_reply(
        const_cast<v1::SubmitResponse*>(owed_.front().reply.get()));
    stream_.Write(response, written_.Tag(shared_from_this()));
    response.unsafe_arena_release_reply();
    owed_bytes_ -= owed_.front().bytes;
    owed_.pop_front();
  }

  DeviceService& service_;
  const EventLoop::Use use_;
  grpc::ServerContext context_;
  grpc::ServerAsyncReaderWriter<v1::StreamResponse, v1::StreamRequest> stream_{
      &context_};
  v1::StreamRequest request_;
  std::shared_ptr<WorkerSession> session_;
  WorkerSession::CallPass pass_;

  absl::Mutex mu_;
  std::deque<Owed> owed_ ABSL_GUARDED_BY(mu_);
  uint64_t owed_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  bool reading_ ABSL_GUARDED_BY(mu_) = false;
  bool writing_ ABSL_GUARDED_BY(mu_) = false;
  bool finishing_ ABSL_GUARDED_BY(mu_) = false;
  // Set once no more batches will be read. It is sent after the last reply.
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mu_);

  EventLoop::Operation accepted_{[this](bool ok) { OnAccepted(ok); }};
  EventLoop::Operation read_{[this](bool ok) { OnRead(ok); }};
  EventLoop::Operation written_{[this](bool ok) { OnWritten(ok); }};
  EventLoop::Operation finished_;
};

}  // namespace

void AcceptBatchStreams(DeviceService& service, EventLoop& loop) {
  std::make_shared<BatchStream>(service, loop)->Accept();
}

}  // namespace farshore
