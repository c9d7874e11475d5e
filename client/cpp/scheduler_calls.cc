#include "client/cpp/scheduler_calls.h"

#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/hash/random.h"
#include "common/text.h"
#include "farshore/v1/checkpoint_service.grpc.pb.h"
#include "farshore/v1/cluster_service.grpc.pb.h"
#include "protocol/version.h"
#include "rpc/address.h"

namespace farshore::client {

namespace {

// Metadata has to be printable ASCII.
std::string HostOf(const Options& options) {
  std::string host = options.host.empty() ? HostName() : options.host;
  for (char& c : host) c = absl::ascii_isprint(c) ? c : '?';
  return host;
}

// Returns nullopt if the server is not a Farshore scheduler.
std::optional<std::string> ReleaseOf(const Endpoint& scheduler) {
  constexpr absl::Duration kTimeout = absl::Seconds(5);
  v1::ClusterService::Stub stub(scheduler.control());
  grpc::ClientContext asking;
  SetTimeout(asking, kTimeout);
  if (v1::GetVersionResponse answer;
      stub.GetVersion(&asking, {}, &answer).ok()) {
    return CleanText(answer.version(), 64);
  }
  return std::nullopt;
}

absl::Status ExplainFailure(const Endpoint& scheduler,
                            const absl::Status& failure) {
  if (!absl::IsUnimplemented(failure) &&
      !failure.message().starts_with(kUnknownToServer)) {
    return FinalError(scheduler, failure);
  }
  const std::optional<std::string> release = ReleaseOf(scheduler);
  if (!release) {
    return absl::UnimplementedError(absl::StrCat(
        "the server at ", scheduler.address(), " is not a Farshore scheduler"));
  }
  return {
      failure.code(),
      absl::StrCat("this client is release ", Version(), ", and the server at ",
                   scheduler.address(), ", release ", *release,
                   ", does not know its request; upgrade the older one",
                   failure.message().empty() ? "" : ": ", failure.message())};
}

}  // namespace

absl::Status CallScheduler(
    Connections& connections, CallGroup& calls,
    absl::FunctionRef<absl::Status(grpc::ClientContext&, Backoff&)> attempt) {
  const std::string host = HostOf(connections.options());
  for (Backoff backoff = connections.NewBackoff();;) {
    grpc::ClientContext context;
    context.AddMetadata(kHostKey, host);
    const CallGroup::Member member(calls, context);
    absl::Status status = attempt(context, backoff);
    if (status.ok() || calls.cancelled()) return status;
    if (!backoff.SleepToRetry(status)) {
      return ExplainFailure(connections.scheduler(), status);
    }
  }
}

absl::StatusOr<v1::Checkpoint> AskToSave(Connections& connections,
                                         v1::SaveCheckpointRequest request) {
  if (request.request_id().empty()) request.set_request_id(NewSecret());
  ABSL_ASSIGN_OR_RETURN(
      const v1::SaveCheckpointResponse saved,
      Ask(connections, &v1::CheckpointService::Stub::SaveCheckpoint, request));
  return saved.checkpoint();
}

}  // namespace farshore::client
