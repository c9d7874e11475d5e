#ifndef FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_
#define FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/end_reasons.h"
#include "protocol/errors.h"
#include "protocol/op_fields.h"
#include "protocol/requests.h"
#include "rpc/rpc.h"
#include "scheduler/recovery/session_reconciler.h"
#include "scheduler/scheduler.h"
#include "services/scheduler/stream_relay.h"
#include "services/scheduler/worker_connection.h"
#include "services/security/authenticator.h"
#include "services/server/batch_stream.h"
#include "services/server/event_loop.h"
#include "services/server/pieces.h"

namespace farshore {

// The scheduler's DeviceService: it opens sessions, and passes their calls on
// to their workers, or to the reconciler if they are recoverable.
class DeviceRelay final : public RawStreamService {
 public:
  DeviceRelay(Authenticator& authenticator, Scheduler& scheduler,
              SessionReconciler& reconciler)
      : authenticator_(authenticator),
        scheduler_(scheduler),
        reconciler_(reconciler) {}

  // Call it once the server runs.
  void AcceptStreams(EventLoop& loop) {
    farshore::AcceptStreams(
        *this, loop, authenticator_,
        [this](std::shared_ptr<IncomingStream> call,
               v1::SubmitRequest first) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(auto recoverable,
                                reconciler_.FindRecoverable(
                                    call->caller->tenant, first.session_id()));
          if (recoverable) {
            return ServeBatches(std::move(call), std::move(first),
                                std::move(recoverable));
          }
          ABSL_ASSIGN_OR_RETURN(const Replica replica,
                                scheduler_.sessions().Find(call->caller->tenant,
                                                           first.session_id()));
          RelayStream(std::move(call), replica);
          return absl::OkStatus();
        });
  }

  grpc::Status ListDevices(grpc::ServerContext* context,
                           const v1::ListDevicesRequest* request,
                           v1::ListDevicesResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    *response = scheduler_.workers().ListDevices(request->device());
    return grpc::Status::OK;
  }

  grpc::Status OpenSession(grpc::ServerContext* context,
                           const v1::OpenSessionRequest* request,
                           v1::OpenSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(
        scheduler_.opener().Open(caller->tenant, *request,
                                 [&] { return context->IsCancelled(); },
                                 {authenticator_.OwnerOf(*caller, *context)}),
        *response);
  }

  grpc::Status OpenGang(grpc::ServerContext* context,
                        const v1::OpenGangRequest* request,
                        v1::OpenGangResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Respond(
        scheduler_.opener().OpenGang(
            caller->tenant, *request, [&] { return context->IsCancelled(); },
            {authenticator_.OwnerOf(*caller, *context)}),
        *response);
  }

  grpc::Status GetSession(grpc::ServerContext* context,
                          const v1::GetSessionRequest* request,
                          v1::GetSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    const std::string& id = request->session_id();
    const absl::StatusOr<v1::Session> known =
        scheduler_.sessions().Describe(caller->tenant, id);
    if (!known.ok()) return ToGrpc(known.status());
    const absl::Status asked = Forward(
        &Stub::GetSession, scheduler_.sessions().Find(caller->tenant, id),
        *context, *request, response);
    if (asked.ok() && !known->recoverable()) {
      response->mutable_session()->set_waiting_for(known->waiting_for());
      return grpc::Status::OK;
    }
    if (!known->recoverable() && !IsMoved(asked) &&
        !WasClosed(known->end_reason())) {
      return ToGrpc(asked);
    }

    const uint64_t memory_used =
        asked.ok() ? response->session().memory_used() : known->memory_used();
    v1::Session& state = *response->mutable_session() = *known;
    state.set_memory_used(memory_used);
    if (const auto recoverable =
            reconciler_.FindRecoverable(caller->tenant, id).value_or(nullptr)) {
      state.set_next_sequence(
          recoverable->next_sequence().value_or(state.next_sequence()));
    }
    return grpc::Status::OK;
  }

  grpc::Status LocateSession(grpc::ServerContext* context,
                             const v1::LocateSessionRequest* request,
                             v1::LocateSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    const absl::StatusOr<absl::Duration> wait =
        CheckedDuration("wait", request->wait(), absl::ZeroDuration());
    if (!wait.ok()) return ToGrpc(wait.status());
    const absl::Time deadline =
        request->has_wait() ? MonotonicNow() + *wait : absl::InfiniteFuture();
    const std::string& id = request->session_id();
    return ToGrpc(reconciler_.CallOwner(
        caller->tenant, id,
        [&] { return context->IsCancelled() || MonotonicNow() >= deadline; },
        [&](const Replica&) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(
              const Replica replica,
              scheduler_.sessions().FindSettled(caller->tenant, id));
          if (replica.spec.request().recoverable()) return absl::OkStatus();
          response->set_direct_address(replica.address);
          response->set_direct_credential(replica.spec.credential());
          return absl::OkStatus();
        }));
  }

  grpc::Status Submit(grpc::ServerContext* context,
                      const v1::SubmitRequest* request,
                      v1::SubmitResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Dispatch(
        *context, caller->tenant, request->session_id(),
        [&](RecoverableSession& session, StopCheck stopped) -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(const SharedReply reply,
                                session.SubmitAndWait(*request, stopped));
          *response = *reply;
          return absl::OkStatus();
        },
        [&](const Replica& replica) {
          return Forward(&Stub::Submit, replica, *context, *request, response);
        });
  }

  grpc::Status Upload(grpc::ServerContext* context,
                      grpc::ServerReader<v1::UploadRequest>* reader,
                      v1::UploadResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    v1::UploadRequest range;
    if (!reader->Read(&range)) return grpc::Status::OK;
    // Forwarded ranges are not kept, so only the client can retry after a move.
    // The outcome therefore bypasses Dispatch, which would retry on Moved().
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
        [&](const Replica& replica) {
          const WorkerConnection::Call call(replica, *context);
          const auto writer = Stub(call.endpoint().NextBulkChannel())
                                  .Upload(call.context(), response);
          while (writer->Write(range) && reader->Read(&range)) {
          }
          writer->WritesDone();
          relayed = call.Outcome(writer->Finish());
          return absl::OkStatus();
        });
    return dispatched.ok() ? ToGrpc(relayed) : dispatched;
  }

  grpc::Status Download(
      grpc::ServerContext* context, const v1::DownloadRequest* request,
      grpc::ServerWriter<v1::DownloadResponse>* writer) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    // If the session moves in the middle, its next owner sends the rest.
    v1::DownloadRequest rest = *request;
    return Dispatch(
        *context, caller->tenant, request->session_id(),
        [&](RecoverableSession& session, StopCheck stopped) {
          return session.Download(request->bulk(), request->offset(),
                                  SizeIn(*request), SendRangesTo(writer),
                                  stopped);
        },
        [&](const Replica& replica) {
          const WorkerConnection::Call call(replica, *context);
          const auto reader = Stub(call.endpoint().NextBulkChannel())
                                  .Download(call.context(), rest);
          for (v1::DownloadResponse piece; reader->Read(&piece);) {
            if (!writer->Write(piece)) call.context()->TryCancel();
            rest.set_offset(rest.offset() + piece.data().size());
            if (rest.has_size())
              rest.set_size(rest.size() - piece.data().size());
          }
          return call.Outcome(reader->Finish());
        });
  }

  grpc::Status FinishDownload(grpc::ServerContext* context,
                              const v1::FinishDownloadRequest* request,
                              v1::FinishDownloadResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    return Dispatch(
        *context, caller->tenant, request->session_id(),
        [&](RecoverableSession& session, StopCheck stopped) {
          return session.FinishDownload(request->bulk(), stopped);
        },
        [&](const Replica& replica) {
          return Forward(&Stub::FinishDownload, replica, *context, *request,
                         response);
        });
  }

  grpc::Status CloseSession(grpc::ServerContext* context,
                            const v1::CloseSessionRequest* request,
                            v1::CloseSessionResponse* response) override {
    FARSHORE_ADMIT(caller, authenticator_, *context);
    const std::string& id = request->session_id();
    const absl::StatusOr<v1::Session> known =
        scheduler_.sessions().Describe(caller->tenant, id);
    if (!known.ok()) return ToGrpc(known.status());
    const absl::StatusOr<Replica> replica =
        scheduler_.sessions().Find(caller->tenant, id);
    if (known->recoverable()) {
      // End the session first, or closing its replica would start a recovery.
      scheduler_.sessions().End(id, std::string(kClosedByClient));
      // Finding an ended session stops it.
      reconciler_.FindRecoverable(caller->tenant, id).IgnoreError();
    }
    const absl::Status closed =
        Forward(&Stub::CloseSession, replica, *context, *request, response);
    if (!closed.ok() && !IsMoved(closed) && !known->recoverable() &&
        !WasClosed(known->end_reason())) {
      return ToGrpc(closed);
    }
    scheduler_.sessions().End(id, std::string(kClosedByClient));
    // Skip the flush: a restart cannot revive a non-recoverable session whose
    // only replica is gone.
    if (closed.ok() && !known->recoverable()) return grpc::Status::OK;
    const absl::Status stored = scheduler_.sessions().Flush(id);
    if (stored.ok()) return grpc::Status::OK;
    return ToGrpc(absl::UnavailableError(absl::StrCat(
        "the session is closed, but the catalog does not have that "
        "yet; close it again to be sure: ",
        stored.message())));
  }

 private:
  using Stub = v1::DeviceService::Stub;

  // Serves a call that may block. Runs `here` for a recoverable session. For
  // any other, runs `onward` on the owner, and retries while it returns
  // Moved().
  grpc::Status Dispatch(
      const grpc::ServerContext& context, const Tenant& tenant,
      const std::string& id,
      absl::FunctionRef<absl::Status(RecoverableSession&, StopCheck)> here,
      absl::FunctionRef<absl::Status(const Replica&)> onward) {
    const auto stopped = [&] { return context.IsCancelled(); };
    const auto recoverable = reconciler_.FindRecoverable(tenant, id);
    if (!recoverable.ok()) return ToGrpc(recoverable.status());
    if (!*recoverable) {
      return ToGrpc(reconciler_.CallOwner(tenant, id, stopped, onward));
    }
    const absl::StatusOr<CallLimit::Pass> pass =
        (*recoverable)->calls().Admit();
    return ToGrpc(pass.ok() ? here(**recoverable, stopped) : pass.status());
  }

  Authenticator& authenticator_;
  Scheduler& scheduler_;
  SessionReconciler& reconciler_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_DEVICE_RELAY_H_
