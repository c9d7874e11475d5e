#ifndef FARSHORE_SERVICES_SERVER_PIECES_H_
#define FARSHORE_SERVICES_SERVER_PIECES_H_

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "grpcpp/support/sync_stream.h"
#include "rpc/rpc.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// Helpers for both ends of a call that streams bytes in its messages' `data`.

// A ByteSink that writes to `writer`.
template <typename Message>
auto SendPiecesTo(grpc::ServerWriter<Message>* writer) {
  return [writer](const absl::Cord& piece) {
    Message message;
    message.set_data(piece);
    return writer->Write(message) ? absl::OkStatus()
                                  : absl::CancelledError("the caller has gone");
  };
}

// The same for messages that have an `offset` too.
template <typename Message>
auto SendRangesTo(grpc::ServerWriter<Message>* writer) {
  return [writer](uint64_t offset, const absl::Cord& piece) {
    Message message;
    message.set_offset(offset);
    message.set_data(piece);
    return writer->Write(message) ? absl::OkStatus()
                                  : absl::CancelledError("the caller has gone");
  };
}

// Passes each piece to `sink`, and ends the call.
template <typename Message>
absl::Status ReceivePieces(grpc::ClientContext& context,
                           grpc::ClientReader<Message>& reader, ByteSink sink) {
  absl::Status sunk;
  for (Message message; sunk.ok() && reader.Read(&message);) {
    sunk = sink(message.data());
  }
  if (!sunk.ok()) context.TryCancel();
  sunk.Update(FromGrpc(reader.Finish()));
  return sunk;
}

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SERVER_PIECES_H_
