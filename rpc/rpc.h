#ifndef FARSHORE_RPC_RPC_H_
#define FARSHORE_RPC_RPC_H_

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/completion_queue.h"
#include "grpcpp/support/status.h"
#include "rpc/credentials.h"

namespace farshore {

// How Farshore uses gRPC, on both ends of a call.

// The metadata that carries a session's or a worker's secret.
inline constexpr char kCredentialKey[] = "farshore-credential";
// The metadata in which a client names its machine.
inline constexpr char kHostKey[] = "farshore-host";

// Call it before a server starts. Dial does so itself.
void InitializeRpc();

// The channel arguments that clients and servers share.
std::vector<std::pair<std::string, int>> ConnectionSettings();

inline constexpr absl::Duration kPingTimeout = absl::Seconds(20);

// On a channel for bulk data, a ping may wait long behind that data.
enum class Traffic : uint8_t { kControl, kBulk };

// A channel with a connection of its own, made on first use. It does not retry.
std::shared_ptr<grpc::Channel> Dial(const std::string& address,
                                    const Credentials& credentials = {},
                                    Traffic traffic = Traffic::kControl);

// False as soon as an attempt to connect has failed, or at `deadline`.
bool AwaitConnected(grpc::Channel& channel, absl::Time deadline);

// Sleeps, but reads the process's sockets meanwhile. Without the event engine,
// a channel only reconnects while some thread reads them.
void SleepServingSockets(absl::Duration time);

void SetTimeout(grpc::ClientContext& context, absl::Duration timeout);

// Like `queue.AsyncNext`, but polls first where there are cores to spare.
grpc::CompletionQueue::NextStatus NextEvent(grpc::CompletionQueue& queue,
                                            absl::Duration timeout, void** tag,
                                            bool* ok);

grpc::Status ToGrpc(const absl::Status& status);
// A call that a proxy has ended is Unavailable, like a broken connection.
absl::Status FromGrpc(const grpc::Status& status);
// Whether a call ended with a reset or an HTTP status, as proxies end them.
bool IsReset(const absl::Status& status);

// Ends a handler with a response or an error.
template <typename Response>
grpc::Status Respond(absl::StatusOr<Response> outcome, Response& response) {
  if (!outcome.ok()) return ToGrpc(outcome.status());
  response = *std::move(outcome);
  return grpc::Status::OK;
}

}  // namespace farshore

#endif  // FARSHORE_RPC_RPC_H_
