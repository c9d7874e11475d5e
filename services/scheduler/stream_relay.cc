#include "services/scheduler/stream_relay.h"

#include <grpcpp/generic/generic_stub.h>

#include <utility>

#include "rpc/rpc.h"
#include "services/scheduler/worker_connection.h"

namespace farshore {

namespace {

// Each direction holds one message at a time, which gives backpressure. Runs
// only on the event loop.
class StreamRelay : public std::enable_shared_from_this<StreamRelay> {
 public:
  StreamRelay(std::shared_ptr<IncomingStream> client, const Replica& replica)
      : client_(std::move(client)),
        onward_(replica, client_->context),
        worker_(grpc::GenericStub(onward_.endpoint().control())
                    .PrepareCall(onward_.context(),
                                 "/farshore.v1.DeviceService/Stream",
                                 client_->use.queue())) {}

  void Start() { worker_->StartCall(Tag(started_)); }

 private:
  void* Tag(EventLoop::Operation& operation) {
    return operation.Tag(shared_from_this());
  }

  void OnStarted(bool ok) {
    if (ok) worker_->Write(client_->message, Tag(batch_written_));
    worker_->Read(&reply_, Tag(reply_read_));
  }

  void OnBatchRead(bool ok) {
    ok ? worker_->Write(client_->message, Tag(batch_written_))
       : worker_->WritesDone(Tag(half_closed_));
  }

  // If the write failed, so will the read of a reply, which ends the call.
  void OnBatchWritten(bool ok) {
    if (ok && !ending_) {
      client_->stream.Read(&client_->message, Tag(batch_read_));
    }
  }

  void OnReplyRead(bool ok) {
    if (ok) return client_->stream.Write(reply_, Tag(reply_written_));
    ending_ = true;
    worker_->Finish(&status_, Tag(worker_finished_));
  }

  void OnReplyWritten(bool ok) {
    if (!ok) onward_.context()->TryCancel();
    worker_->Read(&reply_, Tag(reply_read_));
  }

  const std::shared_ptr<IncomingStream> client_;
  const WorkerConnection::Call onward_;
  const std::unique_ptr<grpc::GenericClientAsyncReaderWriter> worker_;
  grpc::ByteBuffer reply_;
  grpc::Status status_;
  bool ending_ = false;

  EventLoop::Operation started_{[this](bool ok) { OnStarted(ok); }};
  EventLoop::Operation batch_read_{[this](bool ok) { OnBatchRead(ok); }};
  EventLoop::Operation batch_written_{[this](bool ok) { OnBatchWritten(ok); }};
  EventLoop::Operation reply_read_{[this](bool ok) { OnReplyRead(ok); }};
  EventLoop::Operation reply_written_{[this](bool ok) { OnReplyWritten(ok); }};
  EventLoop::Operation worker_finished_{[this](bool) {
    client_->stream.Finish(ToGrpc(onward_.Outcome(status_)), Tag(finished_));
  }};
  EventLoop::Operation half_closed_;
  EventLoop::Operation finished_;
};

}  // namespace

void RelayStream(std::shared_ptr<IncomingStream> call, const Replica& replica) {
  std::make_shared<StreamRelay>(std::move(call), replica)->Start();
}

}  // namespace farshore
