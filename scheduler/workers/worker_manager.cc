#include "scheduler/workers/worker_manager.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "common/log.h"
#include "common/text.h"
#include "protocol/end_reasons.h"
#include "protocol/requests.h"
#include "scheduler/placement/selector.h"

namespace farshore {

absl::Status WorkerManager::CheckAddressFree(const v1::Worker& joining) {
  state_.mu.lock();
  const WorkerRecord* holder = state_.workers.AtAddress(joining.address());
  const std::string id = holder ? holder->info.id() : joining.id();
  const std::shared_ptr<WorkerLink> link = holder ? holder->link : nullptr;
  state_.mu.unlock();
  if (id == joining.id() || !link->Ping().ok()) return absl::OkStatus();
  return AddressInUse(joining.address(), absl::StrCat("worker ", id));
}

void WorkerManager::Register(const internal::v1::RegisterRequest& request,
                             std::shared_ptr<WorkerLink> link,
                             RevocationCheck revoked) {
  const v1::Worker& info = request.worker();
  const absl::MutexLock lock(state_.mu);
  // A known worker is repeating a call whose answer it missed.
  if (state_.disconnected || state_.workers.Find(info.id())) return;
  if (const WorkerRecord* earlier = state_.workers.AtAddress(info.address())) {
    LoseWorker(std::string(earlier->info.id()), "it was restarted");
  }
  state_.workers.Add(request, std::move(link), std::move(revoked));
  state_.lost_workers.Remove(info.id());
  Reclaim(request);
  LogEvent({.worker = info.id()},
           info.address().empty() ? "a worker joined through tunnels"
                                  : "a worker joined from " + info.address());
  state_.admission.Serve();
}

void WorkerManager::Reclaim(const internal::v1::RegisterRequest& request) {
  const std::string& id = request.worker().id();
  for (const std::string& closed : request.closed()) {
    if (SessionRecord* session = state_.sessions.Find(closed)) {
      state_.sessions.End(*session, std::string(kClosedByClient),
                          /*lost=*/false, state_.clock());
    }
  }
  for (const internal::v1::SessionSpec& spec : request.sessions()) {
    const std::optional<Candidate> place =
        state_.workers.placement().Find(id, spec.device());
    if (!place) continue;
    SessionRecord* session = state_.sessions.Find(spec.session_id());
    // Adopt an unknown session, since a power cut can lose an open from the
    // catalog. But not once the cluster has settled (the record may have ended
    // and expired), nor a frozen replica (it may have been replaced), nor a
    // recoverable one (it may be behind what its client has seen).
    if (!session && !state_.workers.settled() &&
        !spec.request().recoverable() && spec.job_id().empty() &&
        !absl::c_linear_search(request.frozen(), spec.session_id())) {
      session = &state_.sessions.Add(NewStoredSession(spec, *place->device),
                                     nullptr, state_.clock());
      state_.sessions.Store(*session, Catalog::Survives::kCrash);
    }
    if (!session || session->stored.worker() != id ||
        session->spec().epoch() != spec.epoch()) {
      continue;
    }
    session->stored.mutable_spec()->set_credential(spec.credential());
    if (session->ended() || !session->lost_in_move.empty()) continue;
    session->booking.emplace(*place, session->demand());
    session->waiting_for.clear();
  }
  // The worker never started its other sessions, or has forgotten their end.
  // Once the cluster has settled, SessionDirectory::Expire finds those.
  if (state_.workers.settled()) return;
  for (SessionRecord* session : state_.sessions.On(id)) {
    if (session->booking || session->move != 0) continue;
    if (!session->recoverable()) state_.sessions.ForgetRequest(*session);
    state_.LoseOwner(*session,
                     absl::StrCat("its worker ", id, " no longer has it"));
  }
}

absl::StatusOr<internal::v1::HeartbeatResponse> WorkerManager::Heartbeat(
    const internal::v1::HeartbeatRequest& request) {
  const absl::MutexLock lock(state_.mu);
  WorkerRecord* const found = state_.workers.Find(request.worker());
  if (!found) {
    return absl::NotFoundError("unknown worker; register again");
  }
  WorkerRecord& worker = *found;
  worker.last_heard = state_.clock();
  worker.suspect = false;
  worker.info.set_compilations(request.compilations());
  worker.activity = request.activity();
  // A stopping worker says so in every report, so the catalog need not know.
  worker.stopping = request.draining();
  if (worker.stopping) worker.info.set_draining(true);
  worker.UpdatePlacement();

  internal::v1::HeartbeatResponse response;
  response.set_draining(worker.info.draining());
  worker.replicas =
      std::ranges::count(request.sessions(), "", [](const v1::Session& report) {
        return std::string_view(report.end_reason());
      });
  for (const v1::Session& report : request.sessions()) {
    if (auto discard = Reconcile(report)) {
      *response.add_discard() = *std::move(discard);
    }
    if (const SessionRecord* session =
            state_.sessions.Find(report.session_id());
        session && !state_.sessions.OwnerIsStored(*session)) {
      internal::v1::ReplicaId& unreachable = *response.add_renew();
      unreachable.set_session_id(report.session_id());
      unreachable.set_epoch(report.epoch());
    }
  }
  for (const internal::v1::ReplicaId& replica : request.silent()) {
    SessionRecord* session = state_.sessions.Find(replica.session_id());
    if (session && session->booking &&
        session->spec().epoch() == replica.epoch()) {
      session->silent = true;
    }
  }
  for (const internal::v1::Freeze& freeze : request.frozen()) {
    const SessionRecord* session =
        state_.sessions.Find(freeze.replica().session_id());
    if (session && session->booking && !session->recoverable() &&
        session->spec().epoch() == freeze.replica().epoch() &&
        session->move == 0) {
      *response.add_thaw() = freeze;
    }
  }
  if (request.leaving()) {
    state_.workers.SetDraining(worker, false);
    RemoveWorker(request.worker(), "it shut down");
  }
  state_.admission.Serve();
  return response;
}

std::optional<internal::v1::Discard> WorkerManager::Reconcile(
    const v1::Session& report) {
  SessionRecord* session = state_.sessions.Find(report.session_id());
  const bool living = report.end_reason().empty();
  if (session && session->booking &&
      session->spec().epoch() == report.epoch()) {
    if (living) {
      // The heartbeat's list of silent replicas sets it again.
      session->silent &= session->recoverable();
      session->memory_used = report.memory_used();
      session->next_sequence = report.next_sequence();
      session->replayed_launches = report.replayed_launches();
      session->pinned_reason = report.pinned_reason();
      session->holding_device =
          report.has_holding_device()
              ? std::optional(FromProto(report.holding_device()))
              : std::nullopt;
      session->booking->Resize(session->demand());
    } else if (session->starting) {
      // The pending open reports the failure, with a better error.
    } else if (session->recoverable() || session->move != 0) {
      state_.LoseOwner(*session, report.end_reason());
    } else {
      state_.sessions.End(*session, report.end_reason(), /*lost=*/false,
                          state_.clock());
    }
    return std::nullopt;
  }
  if (!living || (session && session->next &&
                  session->next->first.epoch() == report.epoch())) {
    return std::nullopt;
  }
  if (session && !state_.sessions.OwnerIsStored(*session)) return std::nullopt;
  internal::v1::Discard discard;
  discard.mutable_replica()->set_session_id(report.session_id());
  discard.mutable_replica()->set_epoch(report.epoch());
  discard.set_end_reason(session ? session->stored.end_reason()
                                 : "the scheduler does not know it");
  return discard;
}

absl::StatusOr<v1::DrainWorkerResponse> WorkerManager::Drain(
    const v1::DrainWorkerRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  ABSL_RETURN_IF_ERROR(state_.catalog.problem());
  ABSL_ASSIGN_OR_RETURN(v1::DrainWorkerResponse response, BeginDrain(request));
  ABSL_RETURN_IF_ERROR(
      state_.catalog.Commit(WorkerRegistry::RowOf(request.worker())));
  return response;
}

absl::StatusOr<v1::DrainWorkerResponse> WorkerManager::BeginDrain(
    const v1::DrainWorkerRequest& request) {
  const absl::MutexLock lock(state_.mu);
  WorkerRecord* const found = state_.workers.Find(request.worker());
  if (!found) {
    return state_.workers.settled()
               ? absl::NotFoundError(absl::StrCat("there is no worker ",
                                                  Quoted(request.worker())))
               : NotSettled();
  }
  WorkerRecord& worker = *found;
  if (request.undo() && worker.stopping) {
    return absl::FailedPreconditionError(
        absl::StrCat("worker ", request.worker(), " is shutting down"));
  }
  state_.workers.SetDraining(worker, !request.undo());
  v1::DrainWorkerResponse response;
  for (SessionRecord* session : state_.sessions.On(request.worker())) {
    const std::string why_pinned =
        session->pinned_reason.empty() ? "" : ": " + session->pinned_reason;
    if (request.undo()) {
      session->waiting_for.clear();
    } else if (session->pinned() && request.end_pinned()) {
      state_.sessions.End(
          *session, "it was pinned to a worker that was drained" + why_pinned,
          /*lost=*/true, state_.clock());
      continue;
    } else if (session->pinned()) {
      session->waiting_for =
          "its client to close it, since it is pinned" + why_pinned;
    }
    if (std::cmp_less(response.sessions_size(), kMaxPageSize)) {
      *response.add_sessions() = session->Describe();
    }
  }
  // The worker's last heartbeat may predate its newest sessions.
  for (const auto& piece : worker.hardware) {
    worker.replicas = std::max<size_t>(worker.replicas, piece->sessions);
  }
  response.set_done(worker.replicas == 0);
  state_.admission.Serve();
  return response;
}

void WorkerManager::RemoveDead(absl::Duration stall) {
  const absl::MutexLock lock(state_.mu);
  for (const auto& [id, why] : state_.workers.FindDead(stall)) {
    LoseWorker(id, why);
  }
}

void WorkerManager::LoseWorker(const std::string& id, std::string_view why) {
  state_.lost_workers.Add(id, state_.workers.all().at(id).info.address(), why);
  RemoveWorker(id, why);
}

void WorkerManager::RemoveWorker(const std::string& id, std::string_view why) {
  LogEvent({.worker = id}, absl::StrCat("a worker is gone: ", why));
  for (SessionRecord* session : state_.sessions.On(id)) {
    state_.LoseOwner(*session,
                     absl::StrCat("its worker ", id, " was lost: ", why));
  }
  for (const auto& [session_id, session] : state_.sessions.records()) {
    if (session->next && session->next->second.device().worker() == id) {
      session->next.reset();
    }
  }
  state_.workers.Remove(id);
}

void WorkerManager::Disconnect() {
  const absl::MutexLock lock(state_.mu);
  state_.disconnected = true;
  for (const auto& [id, worker] : state_.workers.all()) worker.link->Abandon();
}

v1::ListDevicesResponse WorkerManager::ListDevices(
    const v1::DeviceSelector& selector) {
  v1::ListDevicesResponse response;
  const absl::MutexLock lock(state_.mu);
  for (const Candidate& candidate : state_.workers.placement().candidates()) {
    if (Matches(selector, *candidate.device)) {
      *response.add_devices() = *candidate.device;
    }
  }
  return response;
}

v1::ListWorkersResponse WorkerManager::ListWorkers() {
  v1::ListWorkersResponse response;
  const absl::MutexLock lock(state_.mu);
  for (const auto& [id, worker] : state_.workers.all()) {
    *response.add_workers() = worker.Describe();
  }
  *response.mutable_lost() = state_.lost_workers.Recent();
  return response;
}

std::vector<DeviceOffer> WorkerManager::Offers() {
  const absl::MutexLock lock(state_.mu);
  return state_.workers.Offers();
}

void WorkerManager::Survey(internal::v1::Overview& overview) {
  const absl::MutexLock lock(state_.mu);
  overview.set_workers_lost(state_.lost_workers.count());
  *overview.mutable_lost_workers() = state_.lost_workers.Recent();
  for (const auto& [id, worker] : state_.workers.all()) {
    (*overview.add_workers() = worker.Describe()).clear_devices();
    for (const v1::Device& device : worker.info.devices()) {
      internal::v1::Overview::Device& listed = *overview.add_devices();
      listed.set_id(device.id());
      listed.set_worker(id);
      listed.set_hardware(absl::StrCat(id, "/", device.uuid()));
      listed.set_name(device.name());
      listed.set_memory(device.memory());
      const auto activity = worker.activity.find(device.id());
      if (activity == worker.activity.end()) continue;
      listed.set_busy_seconds(activity->second.busy_seconds());
      listed.set_batches(activity->second.batches());
      *listed.mutable_batch_latency() = activity->second.batch_latency();
      *listed.mutable_batch_queue_latency() =
          activity->second.batch_queue_latency();
    }
  }
}

}  // namespace farshore
