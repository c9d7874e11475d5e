#ifndef FARSHORE_SERVICES_SERVER_BATCH_STREAM_H_
#define FARSHORE_SERVICES_SERVER_BATCH_STREAM_H_

// The server's side of DeviceService.Stream. Its messages stay bytes until they
// are needed, so that a relay can pass them on as they are.

#include <grpcpp/grpcpp.h>

#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/batch_sink.h"
#include "services/security/authenticator.h"
#include "services/server/event_loop.h"

namespace farshore {

using RawStreamService =
    v1::DeviceService::WithRawMethod_Stream<v1::DeviceService::Service>;

// One call, whose first batch has been read.
struct IncomingStream {
  explicit IncomingStream(EventLoop& loop) : use(loop) {}

  const EventLoop::Use use;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{
      &context};
  Authenticator::Pass caller;
  // The latest message read from the client.
  grpc::ByteBuffer message;
};

// Takes ownership of a stream, on the event loop. If the handler fails, the
// call ends with that status.
using StreamHandler = std::function<absl::Status(
    std::shared_ptr<IncomingStream>, v1::SubmitRequest first)>;

// Call it once the server runs. `service` and `authenticator` must outlive the
// server.
void AcceptStreams(RawStreamService& service, EventLoop& loop,
                   Authenticator& authenticator, StreamHandler handler);

// Passes the call's batches to `session`, and writes their replies in order.
absl::Status ServeBatches(std::shared_ptr<IncomingStream> call,
                          v1::SubmitRequest first,
                          std::shared_ptr<BatchSink> session);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SERVER_BATCH_STREAM_H_
