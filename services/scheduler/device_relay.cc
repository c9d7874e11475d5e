#include "services/scheduler/device_relay.h"

#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/end_reasons.h"
#include "common/errors.h"
#include "services/pieces.h"
#include "services/rpc.h"
#include "services/scheduler/stream_relay.h"
#include "services/scheduler/worker_connection.h"

namespace farshore {

namespace {

using Stub = v1::DeviceService::Stub;

}  // namespace

void DeviceRelay::AcceptStreams(EventLoop& loop) {
  farshore::AcceptStreams(
      *this, loop, gate_,
      [this](std::shared_ptr<IncomingStream> call,
             v1::SubmitRequest first) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(
            auto recoverable,
            keeper_.FindRecoverable(call->caller->tenant, first.session_id()));
        if (recoverable) {
          return ServeBatches(std::move(call), std::move(first),
                              std::move(recoverable));
        }
        ABSL_ASSIGN_OR_RETURN(
            const Route route,
            scheduler_.Find(call->caller->tenant, first.session_id()));
        RelayStream(std::move(call), route);
        return absl::OkStatus();
      });
}

grpc::Status DeviceRelay::Dispatch(
    const grpc::ServerContext& context, const Tenant& tenant,
    const std::string& id,
    absl::FunctionRef<absl::Status(RecoverableSession&, StopCheck)> here,
    absl::FunctionRef<absl::Status(const Route&)> onward) {
  const auto stopped = [&] { return context.IsCancelled(); };
  const auto recoverable = keeper_.FindRecoverable(tenant, id);
  if (!recoverable.ok()) return ToGrpc(recoverable.status());
  if (!*recoverable) {
    return ToGrpc(keeper_.CallOwner(tenant, id, stopped, onward));
  }
  const absl::StatusOr<CallLimit::Pass> pass = (*recoverable)->calls().Admit();
  return ToGrpc(pass.ok() ? here(**recoverable, stopped) : pass.status());
}

grpc::Status DeviceRelay::ListDevices(grpc::ServerContext* context,
                                      const v1::ListDevicesRequest* request,
                                      v1::ListDevicesResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  *response = scheduler_.ListDevices(request->device());
  return grpc::Status::OK;
}

grpc::Status DeviceRelay::OpenSession(grpc::ServerContext* context,
                                      const v1::OpenSessionRequest* request,
                                      v1::OpenSessionResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  return Respond(scheduler_.Open(caller->tenant, *request,
                                 [&] { return context->IsCancelled(); }),
                 *response);
}

grpc::Status DeviceRelay::OpenGang(grpc::ServerContext* context,
                                   const v1::OpenGangRequest* request,
                                   v1::OpenGangResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  return Respond(scheduler_.OpenGang(caller->tenant, *request,
                                     [&] { return context->IsCancelled(); }),
                 *response);
}

grpc::Status DeviceRelay::GetSession(grpc::ServerContext* context,
                                     const v1::GetSessionRequest* request,
                                     v1::GetSessionResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  const std::string& id = request->session_id();
  const absl::StatusOr<v1::Session> known =
      scheduler_.Describe(caller->tenant, id);
  if (!known.ok()) return ToGrpc(known.status());
  const absl::StatusOr<Route> route = scheduler_.Find(caller->tenant, id);
  const absl::Status asked = route.ok() ? Forward(&Stub::GetSession, *route,
                                                  *context, *request, response)
                                        : route.status();
  if (asked.ok() && !known->recoverable()) {
    response->mutable_session()->set_waiting_for(known->waiting_for());
    return grpc::Status::OK;
  }
  if (!known->recoverable() && !IsMoved(asked) &&
      known->end_reason() != kClosedByClient) {
    return ToGrpc(asked);
  }

  const uint64_t memory_used =
      asked.ok() ? response->session().memory_used() : known->memory_used();
  v1::Session& state = *response->mutable_session() = *known;
  state.set_memory_used(memory_used);
  if (const auto recoverable =
          keeper_.FindRecoverable(caller->tenant, id).value_or(nullptr)) {
    state.set_next_sequence(
        recoverable->next_sequence().value_or(state.next_sequence()));
  }
  return grpc::Status::OK;
}

grpc::Status DeviceRelay::LocateSession(grpc::ServerContext* context,
                                        const v1::LocateSessionRequest* request,
                                        v1::LocateSessionResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  const absl::StatusOr<absl::Duration> wait =
      CheckedDuration("wait", request->wait(), absl::ZeroDuration());
  if (!wait.ok()) return ToGrpc(wait.status());
  const absl::Time deadline =
      request->has_wait() ? MonotonicNow() + *wait : absl::InfiniteFuture();
  const std::string& id = request->session_id();
  return ToGrpc(keeper_.CallOwner(
      caller->tenant, id,
      [&] { return context->IsCancelled() || MonotonicNow() >= deadline; },
      [&](const Route&) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const Route route,
                              scheduler_.FindSettled(caller->tenant, id));
        if (route.spec.request().recoverable()) return absl::OkStatus();
        response->set_direct_address(route.address);
        response->set_direct_credential(route.spec.credential());
        return absl::OkStatus();
      }));
}

grpc::Status DeviceRelay::Submit(grpc::ServerContext* context,
                                 const v1::SubmitRequest* request,
                                 v1::SubmitResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  return Dispatch(
      *context, caller->tenant, request->session_id(),
      [&](RecoverableSession& session, StopCheck stopped) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const SharedReply reply,
                              session.SubmitAndWait(*request, stopped));
        *response = *reply;
        return absl::OkStatus();
      },
      [&](const Route& route) {
        return Forward(&Stub::Submit, route, *context, *request, response);
      });
}

grpc::Status DeviceRelay::FinishDownload(
    grpc::ServerContext* context, const v1::FinishDownloadRequest* request,
    v1::FinishDownloadResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  return Dispatch(
      *context, caller->tenant, request->session_id(),
      [&](RecoverableSession& session, StopCheck stopped) {
        return session.FinishDownload(request->bulk(), stopped);
      },
      [&](const Route& route) {
        return Forward(&Stub::FinishDownload, route, *context, *request,
                       response);
      });
}

grpc::Status DeviceRelay::CloseSession(grpc::ServerContext* context,
                                       const v1::CloseSessionRequest* request,
                                       v1::CloseSessionResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  const std::string& id = request->session_id();
  const absl::StatusOr<v1::Session> known =
      scheduler_.Describe(caller->tenant, id);
  if (!known.ok()) return ToGrpc(known.status());
  const absl::StatusOr<Route> route = scheduler_.Find(caller->tenant, id);
  if (known->recoverable()) {
    // First, or its copy's end would start a recovery.
    scheduler_.End(id, std::string(kClosedByClient));
    if (const auto recoverable =
            keeper_.FindRecoverable(caller->tenant, id).value_or(nullptr)) {
      recoverable->Tend();
    }
  }
  const absl::Status closed = route.ok() ? Forward(&Stub::CloseSession, *route,
                                                   *context, *request, response)
                                         : route.status();
  if (!closed.ok() && !IsMoved(closed) && !known->recoverable() &&
      known->end_reason() != kClosedByClient) {
    return ToGrpc(closed);
  }
  scheduler_.End(id, std::string(kClosedByClient));
  // Nothing can restore a plain session whose one copy is gone.
  if (closed.ok() && !known->recoverable()) return grpc::Status::OK;
  const absl::Status stored = scheduler_.Flush(id);
  if (stored.ok()) return grpc::Status::OK;
  return ToGrpc(absl::UnavailableError(
      absl::StrCat("the session is closed, but the catalog does not have that "
                   "yet; close it again to be sure: ",
                   stored.message())));
}

grpc::Status DeviceRelay::Upload(grpc::ServerContext* context,
                                 grpc::ServerReader<v1::UploadRequest>* reader,
                                 v1::UploadResponse* response) {
  FARSHORE_ADMIT(caller, gate_, *context);
  v1::UploadRequest range;
  if (!reader->Read(&range)) return grpc::Status::OK;
  // Ranges that were passed on are gone, so only the client can follow a move.
  absl::Status relayed;
  const grpc::Status dispatched = Dispatch(
      *context, caller->tenant, std::string(range.session_id()),
      [&](RecoverableSession& session, StopCheck stopped) -> absl::Status {
        do {
          ABSL_RETURN_IF_ERROR(session.Upload(range.bulk(), range.offset(),
                                              range.data(), stopped));
        } while (reader->Read(&range));
        return absl::OkStatus();
      },
      [&](const Route& route) {
        const WorkerConnection::Call call(route, *context);
        const auto writer =
            Stub(call.endpoint().NextLane()).Upload(call.context(), response);
        while (writer->Write(range) && reader->Read(&range)) {
        }
        writer->WritesDone();
        relayed = call.Outcome(writer->Finish());
        return absl::OkStatus();
      });
  return dispatched.ok() ? ToGrpc(relayed) : dispatched;
}

grpc::Status DeviceRelay::Download(
    grpc::ServerContext* context, const v1::DownloadRequest* request,
    grpc::ServerWriter<v1::DownloadResponse>* writer) {
  FARSHORE_ADMIT(caller, gate_, *context);
  return Dispatch(
      *context, caller->tenant, request->session_id(),
      [&](RecoverableSession& session, StopCheck stopped) {
        return session.Download(
            request->bulk(), request->offset(),
            request->has_size() ? std::optional(request->size()) : std::nullopt,
            SendRangesTo(writer), stopped);
      },
      [&](const Route& route) {
        const WorkerConnection::Call call(route, *context);
        const auto reader =
            Stub(call.endpoint().NextLane()).Download(call.context(), *request);
        for (v1::DownloadResponse piece; reader->Read(&piece);) {
          if (!writer->Write(piece)) call.context()->TryCancel();
        }
        return call.Outcome(reader->Finish());
      });
}

}  // namespace farshore
