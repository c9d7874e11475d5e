#include "scheduler/scheduler.h"

#include <algorithm>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/errors.h"
#include "common/limits.h"
#include "common/random.h"
#include "common/text.h"
#include "google/protobuf/util/message_differencer.h"
#include "scheduler/selector.h"

namespace farshore {
namespace {

constexpr size_t kSessionIdBytes = 8;

absl::Status NotSettled() {
  return absl::UnavailableError(
      "the scheduler has just restarted, and its workers are not back yet");
}

absl::Status CheckOpen(const v1::OpenSessionRequest& request) {
  // Ignoring a field of a later release would drop what the client asked for.
  if (!request.unknown_fields().empty() ||
      !request.device().unknown_fields().empty() ||
      !v1::Api_IsValid(request.device().api())) {
    return absl::InvalidArgumentError(
        "the request has a field or value that this server does not know");
  }
  if (request.request_id().size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "request_id is longer than ", kMaxRequestIdBytes, " bytes"));
  }
  if (request.has_lease()) {
    ABSL_RETURN_IF_ERROR(
        CheckedDuration("lease", request.lease(), kMinLease).status());
  }
  return CheckedDuration("wait", request.wait(), absl::ZeroDuration()).status();
}

}  // namespace

Demand Scheduler::SessionRecord::demand() const {
  return {.memory = spec.memory() > 0 ? spec.memory() : state.memory_used(),
          .exclusive = spec.exclusive()};
}

void Scheduler::Register(const internal::v1::RegisterRequest& request,
                         std::shared_ptr<WorkerLink> link) {
  const v1::Worker& info = request.worker();
  const absl::MutexLock lock(mu_);
  std::vector<std::string> replaced;
  for (const auto& [id, worker] : workers_) {
    if (id == info.id() || worker.info.address() == info.address()) {
      replaced.push_back(id);
    }
  }
  for (const std::string& id : replaced) RemoveWorker(id, "it was restarted");

  workers_[info.id()] = {
      .info = info, .link = std::move(link), .last_heard = clock_()};
  placement_.AddWorker({info.devices().begin(), info.devices().end()},
                       request.max_sessions());
  for (const internal::v1::SessionSpec& spec : request.sessions()) {
    // Clients may have been told that a known session ended. That must stay
    // true.
    if (sessions_.contains(spec.session_id())) continue;
    const auto place = std::ranges::find_if(
        placement_.candidates(), [&](const Candidate& candidate) {
          return candidate.device->worker() == info.id() &&
                 candidate.device->id() == spec.device();
        });
    if (place != placement_.candidates().end()) AddSession(spec, *place);
  }
  ABSL_LOG(INFO) << "worker " << info.id() << " joined from " << info.address();
  ServeQueue();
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
  worker.info.set_compilations(request.compilations());

  internal::v1::HeartbeatResponse response;
  for (const v1::Session& report : request.sessions()) {
    if (!worker.sessions.contains(report.session_id())) {
      if (report.end_reason().empty()) {
        response.add_abandoned(report.session_id());
      }
      continue;
    }
    SessionRecord& session = *sessions_.at(report.session_id());
    session.place.hardware->Remove(session.demand());
    session.state.set_memory_used(report.memory_used());
    session.state.set_next_sequence(report.next_sequence());
    session.place.hardware->Add(session.demand());
    if (!report.end_reason().empty()) EndSession(session, report.end_reason());
  }
  if (request.leaving()) RemoveWorker(request.worker(), "it shut down");
  ServeQueue();
  return response;
}

void Scheduler::Tick() {
  const absl::MutexLock lock(mu_);
  const absl::Time now = clock_();
  // A stall of the scheduler itself is no worker's silence.
  const absl::Duration stall =
      now - std::exchange(last_tick_, now) - kHeartbeatPeriod;
  std::vector<std::string> silent;
  for (auto& [id, worker] : workers_) {
    if (stall > absl::ZeroDuration()) {
      worker.last_heard = std::min(now, worker.last_heard + stall);
    }
    if (now - worker.last_heard > kWorkerSilence) silent.push_back(id);
  }
  for (const std::string& id : silent) {
    RemoveWorker(id, absl::StrCat("it was silent for ", kWorkerSilence));
  }

  while (!ended_.empty() &&
         (ended_.size() > kMaxEndedSessions ||
          now - ended_.front().first > kEndedSessionLifetime)) {
    ForgetRequest(*sessions_.at(ended_.front().second));
    sessions_.erase(ended_.front().second);
    ended_.pop_front();
  }
  ServeQueue();
}

absl::StatusOr<v1::OpenSessionResponse> Scheduler::Open(
    const Tenant& tenant, const v1::OpenSessionRequest& request,
    StopCheck stopped) {
  ABSL_RETURN_IF_ERROR(CheckOpen(request));
  const absl::Time deadline = clock_() + FromProto(request.wait());
  const absl::MutexLock lock(mu_);
  for (;;) {
    Waiter waiter{.tenant = tenant, .request = request, .deadline = deadline};
    ABSL_ASSIGN_OR_RETURN(const std::string id, Place(waiter, stopped));
    ABSL_ASSIGN_OR_RETURN(const Route route, RouteOf(tenant, id));
    const internal::v1::SessionSpec spec = sessions_.at(id)->spec;
    v1::OpenSessionResponse response;
    response.set_session_id(id);
    *response.mutable_device() = *sessions_.at(id)->place.device;
    response.set_direct_address(route.address);
    response.set_direct_credential(route.credential);
    *response.mutable_lease() = spec.lease();
    if (sessions_.at(id)->ended()) return response;

    mu_.unlock();
    const absl::Status started = route.link->StartSession(spec);
    mu_.lock();
    if (started.ok()) return response;

    if (const auto it = sessions_.find(id); it != sessions_.end()) {
      ForgetRequest(*it->second);
      EndSession(*it->second, "it did not start");
    }
    const std::string& worker = response.device().worker();
    if (!absl::IsUnavailable(started)) {
      ServeQueue();
      return InContext(
          absl::StrCat("cannot start a session on ", response.device().id()),
          started);
    }
    if (const auto it = workers_.find(worker);
        it != workers_.end() && it->second.link == route.link) {
      RemoveWorker(worker, started.message());
    }
  }
}

absl::StatusOr<std::string> Scheduler::Place(Waiter& waiter,
                                             StopCheck stopped) {
  if (queue_.empty()) placement_.StartRound();
  TryPlace(waiter);
  if (!waiter.outcome) {
    if (queue_.size() >= kMaxQueuedOpens) {
      return absl::ResourceExhaustedError(absl::StrCat(
          kMaxQueuedOpens, " opens are waiting already; try later"));
    }
    queue_.push_back(&waiter);
    absl::Status waited = AwaitUnlessStopped(
        mu_, [&] { return waiter.outcome.has_value(); }, stopped);
    if (!waiter.outcome) {
      queue_.remove(&waiter);
      ServeQueue();
      return waited;
    }
  }
  return *waiter.outcome;
}

void Scheduler::ServeQueue() {
  placement_.StartRound();
  for (Waiter* waiter : queue_) TryPlace(*waiter);
  queue_.remove_if(
      [](const Waiter* waiter) { return waiter->outcome.has_value(); });
}

void Scheduler::TryPlace(Waiter& waiter) {
  const v1::OpenSessionRequest& request = waiter.request;
  const RequestKey key(waiter.tenant, request.request_id());
  if (const auto earlier = by_request_.find(key);
      earlier != by_request_.end()) {
    if (google::protobuf::util::MessageDifferencer::Equals(
            sessions_.at(earlier->second)->spec.request(), request)) {
      waiter.outcome = earlier->second;
    } else {
      waiter.outcome = absl::AlreadyExistsError(
          absl::StrCat("request_id ", Quoted(request.request_id()),
                       " was used for a different request"));
    }
    return;
  }

  const bool will_wait = clock_() < waiter.deadline;
  const absl::StatusOr<Candidate> place = placement_.Choose(request, will_wait);
  if (absl::IsUnavailable(place.status())) {
    if (will_wait) return;
    if (workers_.empty() && clock_() < settled_at_) {
      waiter.outcome = NotSettled();
      return;
    }
    waiter.outcome = absl::ResourceExhaustedError(absl::StrCat(
        place.status().message(),
        request.has_wait()
            ? absl::StrCat(", after a wait of ", FromProto(request.wait()))
            : "; set `wait` to queue"));
    return;
  }
  if (!place.ok()) {
    waiter.outcome = place.status();
    return;
  }

  internal::v1::SessionSpec spec;
  spec.set_session_id(RandomHex(kSessionIdBytes));
  spec.set_tenant(waiter.tenant);
  spec.set_credential(NewSecret());
  spec.set_device(place->device->id());
  spec.set_memory(request.memory());
  spec.set_exclusive(request.exclusive());
  *spec.mutable_lease() =
      request.has_lease() ? request.lease() : ToProto(kDefaultLease);
  if (!request.request_id().empty()) *spec.mutable_request() = request;
  AddSession(spec, *place);
  waiter.outcome = spec.session_id();
}

void Scheduler::AddSession(const internal::v1::SessionSpec& spec,
                           const Candidate& place) {
  SessionRecord& session =
      *(sessions_[spec.session_id()] = std::make_unique<SessionRecord>());
  session.spec = spec;
  session.place = place;
  session.state.set_session_id(spec.session_id());
  session.state.set_device(spec.device());
  session.state.set_worker(place.device->worker());
  session.state.set_next_sequence(1);
  session.state.set_memory_budget(spec.memory());
  session.state.set_exclusive(spec.exclusive());
  place.hardware->Add(session.demand());
  workers_.at(place.device->worker()).sessions.insert(spec.session_id());
  if (spec.has_request()) {
    by_request_.try_emplace({spec.tenant(), spec.request().request_id()},
                            spec.session_id());
  }
}

void Scheduler::EndSession(SessionRecord& session, std::string reason) {
  if (session.ended()) return;
  session.state.set_end_reason(std::move(reason));
  session.place.hardware->Remove(session.demand());
  workers_.at(session.state.worker()).sessions.erase(session.spec.session_id());
  ended_.emplace_back(clock_(), session.spec.session_id());
}

void Scheduler::ForgetRequest(const SessionRecord& session) {
  const auto it = by_request_.find(
      RequestKey(session.spec.tenant(), session.spec.request().request_id()));
  if (it != by_request_.end() && it->second == session.spec.session_id()) {
    by_request_.erase(it);
  }
}

void Scheduler::RemoveWorker(const std::string& id, std::string_view why) {
  ABSL_LOG(INFO) << "worker " << id << " is gone: " << why;
  const absl::flat_hash_set<std::string> lost = workers_.at(id).sessions;
  for (const std::string& session_id : lost) {
    SessionRecord& session = *sessions_.at(session_id);
    session.worker_lost = true;
    EndSession(session, absl::StrCat("its worker ", id, " was lost: ", why));
  }
  workers_.at(id).link->Abandon();
  placement_.RemoveWorker(id);
  workers_.erase(id);
}

absl::StatusOr<Route> Scheduler::Find(const Tenant& tenant,
                                      const std::string& session_id) {
  const absl::ReaderMutexLock lock(mu_);
  return RouteOf(tenant, session_id);
}

absl::StatusOr<Route> Scheduler::RouteOf(const Tenant& tenant,
                                         const std::string& session_id) {
  const auto it = sessions_.find(session_id);
  if (it == sessions_.end() && session_id.size() == 2 * kSessionIdBytes &&
      clock_() < settled_at_) {
    return NotSettled();
  }
  if (it == sessions_.end() || it->second->spec.tenant() != tenant) {
    return absl::NotFoundError(
        absl::StrCat("there is no session ", Quoted(session_id)));
  }
  const SessionRecord& session = *it->second;
  const auto worker = workers_.find(session.state.worker());
  if (session.worker_lost || worker == workers_.end()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the session has ended: ", session.state.end_reason()));
  }
  return Route{worker->second.link, worker->second.info.address(),
               session.spec.credential()};
}

void Scheduler::SessionClosed(const std::string& session_id) {
  const absl::MutexLock lock(mu_);
  if (const auto it = sessions_.find(session_id); it != sessions_.end()) {
    EndSession(*it->second, "it was closed");
  }
  ServeQueue();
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

v1::ListWorkersResponse Scheduler::ListWorkers() {
  v1::ListWorkersResponse response;
  const absl::ReaderMutexLock lock(mu_);
  for (const auto& [id, worker] : workers_) {
    v1::Worker& listed = *response.add_workers() = worker.info;
    listed.set_sessions(worker.sessions.size());
  }
  return response;
}

v1::ListSessionsResponse Scheduler::ListSessions(
    const Tenant& tenant, const v1::ListSessionsRequest& request) {
  const auto page_size = static_cast<int>(
      request.page_size() == 0 ? kMaxPageSize
                               : std::min(request.page_size(), kMaxPageSize));
  v1::ListSessionsResponse response;
  const absl::ReaderMutexLock lock(mu_);
  response.set_queued(std::ranges::count_if(
      queue_, [&](const Waiter* waiter) { return waiter->tenant == tenant; }));
  for (auto it = sessions_.lower_bound(request.page_token());
       it != sessions_.end(); ++it) {
    const SessionRecord& session = *it->second;
    if (session.ended() || session.spec.tenant() != tenant) continue;
    if (response.sessions_size() == page_size) {
      response.set_next_page_token(it->first);
      break;
    }
    *response.add_sessions() = session.state;
  }
  return response;
}

}  // namespace farshore
