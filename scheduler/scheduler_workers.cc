// How workers join, report, drain and leave.

#include <algorithm>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/end_reasons.h"
#include "common/limits.h"
#include "common/log.h"
#include "common/text.h"
#include "scheduler/requests.h"
#include "scheduler/scheduler.h"
#include "scheduler/selector.h"

namespace farshore {

void Scheduler::WorkerRecord::OpenOrClose() const {
  for (const auto& piece : hardware) piece->closed = info.draining() || suspect;
}

absl::Status Scheduler::CheckAddressFree(const v1::Worker& joining) {
  std::string holder;
  std::shared_ptr<WorkerLink> link;
  {
    const absl::ReaderMutexLock lock(mu_);
    for (const auto& [id, worker] : workers_) {
      if (id == joining.id() || worker.info.address() != joining.address()) {
        continue;
      }
      holder = id;
      link = worker.link;
    }
  }
  if (!link || !link->Ping().ok()) return absl::OkStatus();
  return AddressInUse(joining.address(), absl::StrCat("worker ", holder));
}

void Scheduler::Register(const internal::v1::RegisterRequest& request,
                         std::shared_ptr<WorkerLink> link) {
  const v1::Worker& info = request.worker();
  const absl::MutexLock lock(mu_);
  // Its first try got through after all.
  if (disconnected_ || workers_.contains(info.id())) return;
  const auto earlier = std::ranges::find(
      workers_, info.address(),
      [](const auto& entry) { return entry.second.info.address(); });
  if (earlier != workers_.end()) {
    RemoveWorker(std::string(earlier->first), "it was restarted");
    ++workers_lost_;
  }

  WorkerRecord& worker = workers_[info.id()] = {
      .info = info,
      .link = std::move(link),
      .hardware =
          placement_.AddWorker({info.devices().begin(), info.devices().end()},
                               request.max_sessions()),
      .last_heard = clock_(),
      .copies = static_cast<size_t>(request.sessions_size())};
  if (were_draining_.erase(info.id()) > 0) worker.info.set_draining(true);
  worker.OpenOrClose();
  Reclaim(worker, request);
  LogEvent({.worker = info.id()}, "a worker joined from " + info.address());
  ServeQueue();
}

void Scheduler::Reclaim(const WorkerRecord& worker,
                        const internal::v1::RegisterRequest& request) {
  const std::string& id = worker.info.id();
  for (const std::string& closed : request.closed()) {
    if (SessionRecord* session = sessions_.Find(closed)) {
      sessions_.End(*session, std::string(kClosedByClient), /*lost=*/false,
                    clock_());
    }
  }
  for (const internal::v1::SessionSpec& spec : request.sessions()) {
    const std::optional<Candidate> place = placement_.Find(id, spec.device());
    if (!place) continue;
    SessionRecord* session = sessions_.Find(spec.session_id());
    // A power cut can take an open from the catalog. But a copy may also have
    // outlived the record of its session's end, a frozen one may have been
    // replaced, and a recoverable one may be behind what its client has seen.
    if (!session && !settled() && !spec.request().recoverable() &&
        spec.job_id().empty() &&
        !absl::c_linear_search(request.frozen(), spec.session_id())) {
      session =
          &sessions_.Add(NewStoredSession(spec, *place->device), clock_());
      sessions_.Note(*session);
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
  // It never started the others, or has forgotten their end. Later on, Tick
  // finds them.
  if (settled()) return;
  for (SessionRecord* session : SessionsOn(id)) {
    if (session->booking || session->move != 0) continue;
    if (!session->recoverable()) sessions_.ForgetRequest(*session);
    LoseOwner(*session, absl::StrCat("its worker ", id, " no longer has it"));
  }
}

absl::StatusOr<internal::v1::HeartbeatResponse> Scheduler::Heartbeat(
    const internal::v1::HeartbeatRequest& request) {
  const absl::MutexLock lock(mu_);
  const auto it = workers_.find(request.worker());
  if (it == workers_.end()) {
    return absl::NotFoundError("unknown worker; register again");
  }
  WorkerRecord& worker = it->second;
  worker.last_heard = clock_();
  worker.suspect = false;
  worker.info.set_compilations(request.compilations());
  worker.activity = request.activity();
  // It says so with every report, so the catalog need not know.
  worker.stopping = request.draining();
  if (worker.stopping) worker.info.set_draining(true);
  worker.OpenOrClose();

  internal::v1::HeartbeatResponse response;
  response.set_draining(worker.info.draining());
  worker.copies =
      std::ranges::count(request.sessions(), "", [](const v1::Session& report) {
        return std::string_view(report.end_reason());
      });
  for (const v1::Session& report : request.sessions()) {
    if (auto discard = Reconcile(report)) {
      *response.add_discard() = *std::move(discard);
    }
  }
  for (const internal::v1::Freeze& freeze : request.frozen()) {
    const SessionRecord* session = sessions_.Find(freeze.copy().session_id());
    if (session && session->booking && !session->recoverable() &&
        session->spec().epoch() == freeze.copy().epoch() &&
        session->move == 0) {
      *response.add_thaw() = freeze;
    }
  }
  if (request.leaving()) {
    SetDraining(worker, false).IgnoreError();
    RemoveWorker(request.worker(), "it shut down");
  }
  ServeQueue();
  return response;
}

std::optional<internal::v1::Discard> Scheduler::Reconcile(
    const v1::Session& report) {
  SessionRecord* session = sessions_.Find(report.session_id());
  const bool living = report.end_reason().empty();
  if (session && session->booking &&
      session->spec().epoch() == report.epoch()) {
    if (living) {
      session->memory_used = report.memory_used();
      session->next_sequence = report.next_sequence();
      session->pinned_reason = report.pinned_reason();
      session->holding_device =
          report.has_holding_device()
              ? std::optional(FromProto(report.holding_device()))
              : std::nullopt;
      session->booking->Resize(session->demand());
    } else if (session->starting) {
      // The open that waits for it knows more.
    } else if (session->recoverable() || session->move != 0) {
      LoseOwner(*session, report.end_reason());
    } else {
      sessions_.End(*session, report.end_reason(), /*lost=*/false, clock_());
    }
    return std::nullopt;
  }
  if (!living || (session && session->next &&
                  session->next->first.epoch() == report.epoch())) {
    return std::nullopt;
  }
  internal::v1::Discard discard;
  discard.mutable_copy()->set_session_id(report.session_id());
  discard.mutable_copy()->set_epoch(report.epoch());
  discard.set_end_reason(session ? session->stored.end_reason()
                                 : "the scheduler does not know it");
  return discard;
}

absl::Status Scheduler::SetDraining(WorkerRecord& worker, bool draining) {
  if (worker.info.draining() == draining) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(catalog_.SetDraining(worker.info.id(), draining));
  worker.info.set_draining(draining);
  worker.OpenOrClose();
  return absl::OkStatus();
}

absl::StatusOr<v1::DrainWorkerResponse> Scheduler::Drain(
    const v1::DrainWorkerRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  const absl::MutexLock lock(mu_);
  const auto it = workers_.find(request.worker());
  if (it == workers_.end()) {
    return settled() ? absl::NotFoundError(absl::StrCat(
                           "there is no worker ", Quoted(request.worker())))
                     : NotSettled();
  }
  WorkerRecord& worker = it->second;
  if (request.undo() && worker.stopping) {
    return absl::FailedPreconditionError(
        absl::StrCat("worker ", request.worker(), " is shutting down"));
  }
  ABSL_RETURN_IF_ERROR(SetDraining(worker, !request.undo()));
  v1::DrainWorkerResponse response;
  for (SessionRecord* session : SessionsOn(request.worker())) {
    const std::string why_pinned =
        session->pinned_reason.empty() ? "" : ": " + session->pinned_reason;
    if (request.undo()) {
      session->waiting_for.clear();
    } else if (session->pinned() && request.end_pinned()) {
      sessions_.End(*session,
                    "it was pinned to a worker that was drained" + why_pinned,
                    /*lost=*/true, clock_());
      continue;
    } else if (session->pinned()) {
      session->waiting_for =
          "its client to close it, since it is pinned" + why_pinned;
    }
    if (std::cmp_less(response.sessions_size(), kMaxPageSize)) {
      *response.add_sessions() = session->Describe();
    }
  }
  // Its last report may be older than its sessions.
  for (const auto& piece : worker.hardware) {
    worker.copies = std::max<size_t>(worker.copies, piece->sessions);
  }
  response.set_done(worker.copies == 0);
  ServeQueue();
  return response;
}

void Scheduler::Suspect(const std::string& worker) {
  const auto it = workers_.find(worker);
  if (it == workers_.end()) return;
  it->second.suspect = true;
  it->second.OpenOrClose();
}

void Scheduler::RemoveDeadWorkers(absl::Time now, absl::Duration stall) {
  std::vector<std::pair<std::string, std::string>> dead;
  for (auto& [id, worker] : workers_) {
    worker.last_heard = std::min(now, worker.last_heard + stall);
    if (now - worker.last_heard > kWorkerSilence) {
      dead.emplace_back(id, absl::StrCat("it was silent for ", kWorkerSilence));
    } else if (!worker.link->Refuses()) {
      worker.refused = false;
    } else if (std::exchange(worker.refused, true)) {
      dead.emplace_back(id, "its connection broke, and it takes no new one");
    }
  }
  for (const auto& [id, why] : dead) RemoveWorker(id, why);
  workers_lost_ += dead.size();
  absl::erase_if(were_draining_, [&](const auto& entry) {
    return now - entry.second > kMaxDuration &&
           catalog_.SetDraining(entry.first, false).ok();
  });
}

void Scheduler::RemoveWorker(const std::string& id, std::string_view why) {
  LogEvent({.worker = id}, absl::StrCat("a worker is gone: ", why));
  for (SessionRecord* session : SessionsOn(id)) {
    LoseOwner(*session, absl::StrCat("its worker ", id, " was lost: ", why));
  }
  for (const auto& [session_id, session] : sessions_.records()) {
    if (session->next && session->next->second.device().worker() == id) {
      session->next.reset();
    }
  }
  WorkerRecord& worker = workers_.at(id);
  if (worker.info.draining()) were_draining_[id] = clock_();
  worker.link->Abandon();
  placement_.RemoveWorker(id);
  workers_.erase(id);
}

std::vector<SessionRecord*> Scheduler::SessionsOn(
    const std::string& worker) const {
  std::vector<SessionRecord*> owned;
  for (const auto& [id, session] : sessions_.records()) {
    if (!session->ended() && session->stored.worker() == worker) {
      owned.push_back(session.get());
    }
  }
  return owned;
}

void Scheduler::Disconnect() {
  const absl::MutexLock lock(mu_);
  disconnected_ = true;
  for (const auto& [id, worker] : workers_) worker.link->Abandon();
}

v1::ListDevicesResponse Scheduler::ListDevices(
    const v1::DeviceSelector& selector) {
  v1::ListDevicesResponse response;
  const absl::ReaderMutexLock lock(mu_);
  for (const Candidate& candidate : placement_.candidates()) {
    if (Matches(selector, *candidate.device)) {
      *response.add_devices() = *candidate.device;
    }
  }
  return response;
}

std::vector<Scheduler::Offer> Scheduler::Offers() {
  const absl::ReaderMutexLock lock(mu_);
  absl::flat_hash_map<const Hardware*, decltype(Offer::faces)> faces;
  for (const auto& [device, hardware] : placement_.candidates()) {
    faces[hardware.get()].push_back(device);
  }
  std::vector<Offer> offers;
  for (const auto& [device, hardware] : placement_.candidates()) {
    const bool awaited = placement_.IsClaimed(*hardware);
    offers.push_back({.device = device,
                      .hardware = faces[hardware.get()].front()->id(),
                      .faces = faces[hardware.get()],
                      .sessions = hardware->sessions,
                      .max_sessions = hardware->max_sessions,
                      .closed = hardware->closed,
                      .awaited = awaited,
                      .full = awaited || hardware->exclusive ||
                              hardware->sessions >= hardware->max_sessions});
  }
  return offers;
}

v1::Worker Scheduler::WorkerRecord::Describe() const {
  v1::Worker described = info;
  for (const auto& piece : hardware) {
    described.set_sessions(described.sessions() + piece->sessions);
  }
  return described;
}

v1::ListWorkersResponse Scheduler::ListWorkers() {
  v1::ListWorkersResponse response;
  const absl::ReaderMutexLock lock(mu_);
  for (const auto& [id, worker] : workers_) {
    *response.add_workers() = worker.Describe();
  }
  return response;
}

}  // namespace farshore
