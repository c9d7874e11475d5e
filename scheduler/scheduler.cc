#include "scheduler/scheduler.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/errors.h"
#include "common/limits.h"
#include "common/text.h"
#include "scheduler/requests.h"

namespace farshore {

absl::Status NotSettled() {
  return absl::UnavailableError(
      "the scheduler has just restarted, and its workers are not back yet");
}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(Clock clock,
                                                             Catalog& catalog,
                                                             BlobStore& blobs,
                                                             Quotas quotas) {
  ABSL_ASSIGN_OR_RETURN(Catalog::Snapshot snapshot, catalog.Start());
  return absl::WrapUnique(new Scheduler(std::move(clock), catalog, blobs,
                                        std::move(quotas),
                                        std::move(snapshot)));
}

Scheduler::Scheduler(Clock clock, Catalog& catalog, BlobStore& blobs,
                     Quotas quotas, Catalog::Snapshot snapshot)
    : clock_(std::move(clock)),
      catalog_(catalog),
      blobs_(blobs),
      quotas_(std::move(quotas)),
      epoch_base_(uint64_t{snapshot.generation - 1} << 32),
      checkpoints_(catalog, blobs, snapshot.checkpoints),
      last_tick_(clock_()),
      settled_at_(snapshot.generation > 1 ? last_tick_ + kWorkerSilence
                                          : last_tick_),
      last_move_(epoch_base_),
      sessions_(catalog) {
  for (const std::string& id : snapshot.draining_workers) {
    were_draining_[id] = last_tick_;
  }
  for (internal::v1::StoredSession& stored : snapshot.sessions) {
    SessionRecord& session = sessions_.Add(std::move(stored), last_tick_);
    session.checkpoint_pins = KeptCheckpoint::Of(blobs, session.spec().tenant(),
                                                 session.stored.checkpoint())
                                  .pins;
    session.waiting_for = "a worker, since the scheduler restarted";
    if (!session.spec().job_id().empty()) {
      sessions_.End(session, "the scheduler that ran its job has stopped",
                    /*lost=*/true, last_tick_);
    } else if (session.stored.worker().empty()) {
      homeless_.insert(session.id());
    }
  }
}

absl::StatusOr<SessionRecord*> Scheduler::Called(const Tenant& tenant,
                                                 const std::string& id) {
  SessionRecord* session = sessions_.Find(id);
  if (session && session->spec().tenant() != tenant) session = nullptr;
  // A power cut can take the latest opens from the catalog.
  if (!session && id.size() == 2 * kSessionIdBytes && !settled()) {
    return NotSettled();
  }
  if (!session) {
    return absl::NotFoundError(
        absl::StrCat("there is no session ", Quoted(id)));
  }
  session->last_call = clock_();
  return session;
}

absl::StatusOr<Route> Scheduler::RouteOf(const SessionRecord& session) const {
  const auto worker = workers_.find(session.stored.worker());
  if (session.ended() && (session.stored.lost() || worker == workers_.end() ||
                          session.spec().credential().empty())) {
    return absl::FailedPreconditionError(
        absl::StrCat("the session has ended: ", session.stored.end_reason()));
  }
  if (!session.ended() && !session.booking) return Moved();
  return Route{worker->second.link, worker->first,
               worker->second.info.address(), session.spec()};
}

absl::StatusOr<Route> Scheduler::Find(const Tenant& tenant,
                                      const std::string& id) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Called(tenant, id));
  return RouteOf(*session);
}

absl::StatusOr<Route> Scheduler::FindSettled(const Tenant& tenant,
                                             const std::string& id) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Called(tenant, id));
  if (session->move != 0 && !session->ended()) return Moved();
  return RouteOf(*session);
}

absl::StatusOr<v1::Session> Scheduler::Describe(const Tenant& tenant,
                                                const std::string& id) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const SessionRecord* session, Called(tenant, id));
  return session->Describe();
}

v1::ListSessionsResponse Scheduler::ListSessions(
    const Tenant& tenant, const v1::ListSessionsRequest& request) {
  v1::ListSessionsResponse response;
  const absl::ReaderMutexLock lock(mu_);
  response.set_queued(std::ranges::count_if(
      queue_, [&](const Waiter* waiter) { return waiter->tenant == tenant; }));
  const SessionTable::Records& records = sessions_.records();
  for (auto it = records.lower_bound(request.page_token()); it != records.end();
       ++it) {
    const SessionRecord& session = *it->second;
    if (session.ended() || session.spec().tenant() != tenant) continue;
    if (response.sessions_size() == PageSize(request.page_size())) {
      response.set_next_page_token(it->first);
      break;
    }
    *response.add_sessions() = session.Describe();
  }
  return response;
}

void Scheduler::Survey(internal::v1::Overview& overview) {
  const absl::ReaderMutexLock lock(mu_);
  overview.set_workers_lost(workers_lost_);
  absl::flat_hash_map<std::string_view, internal::v1::Overview::Device*>
      devices;
  for (const auto& [id, worker] : workers_) {
    (*overview.add_workers() = worker.Describe()).clear_devices();
    for (const v1::Device& device : worker.info.devices()) {
      auto& listed = *(devices[device.id()] = overview.add_devices());
      listed.set_id(device.id());
      listed.set_worker(id);
      listed.set_name(device.name());
      listed.set_memory(device.memory());
      if (const auto it = worker.activity.find(device.id());
          it != worker.activity.end()) {
        listed.set_busy_seconds(it->second.busy_seconds());
        listed.set_batches(it->second.batches());
      }
    }
  }
  auto& tenants = *overview.mutable_tenants();
  for (const auto& [id, session] : sessions_.records()) {
    if (session->ended()) continue;
    const Tenant& tenant = session->spec().tenant();
    auto& listed = *overview.add_sessions();
    listed.set_tenant(tenant);
    *listed.mutable_session() = session->Describe();
    const SessionTable::Usage usage = sessions_.UsageOf(tenant);
    tenants[tenant].mutable_use()->set_sessions(usage.sessions);
    tenants[tenant].mutable_use()->set_device_memory(
        tenants[tenant].use().device_memory() +
        std::max(session->spec().memory(), session->memory_used));
    if (auto* device = devices[listed.session().device()]) {
      device->set_sessions(device->sessions() + 1);
      device->set_memory_used(device->memory_used() + session->memory_used);
    }
  }
  for (const Waiter* waiter : queue_) {
    auto& tenant = tenants[waiter->tenant];
    tenant.set_queued_opens(tenant.queued_opens() + 1);
  }
}

void Scheduler::End(const std::string& id, std::string reason, bool lost) {
  const absl::MutexLock lock(mu_);
  SessionRecord* session = sessions_.Find(id);
  if (!session || session->ended()) return;
  // A frozen copy would go on sending its callers here.
  if (session->move != 0) session->stored.clear_worker();
  sessions_.End(*session, std::move(reason), lost, clock_());
  ServeQueue();
}

absl::Status Scheduler::Flush(const std::string& id) {
  const absl::MutexLock lock(mu_);
  return sessions_.Flush(id);
}

void Scheduler::RetryWrites() {
  constexpr size_t kWritesPerTick = 256;
  const absl::Time start = clock_();
  if (start < next_flush_ || sessions_.FlushSome(kWritesPerTick).ok()) return;
  // A database that times out must not keep the lock held all the time.
  next_flush_ = clock_() + 4 * (clock_() - start);
}

absl::Status Scheduler::Shutdown() {
  const absl::MutexLock lock(mu_);
  const absl::Status flushed = sessions_.FlushSome(SIZE_MAX);
  std::vector<std::string_view> dropped;
  for (const auto& [id, session] : sessions_.records()) {
    if (!session->ended() && session->stored.ahead() &&
        session->stored.worker().empty()) {
      dropped.push_back(id);
    }
  }
  if (dropped.empty()) {
    return InContext("the catalog lacks the latest changes to sessions",
                     flushed);
  }
  return absl::DataLossError(absl::StrCat(
      "these sessions are lost, since they have no worker and their logs could "
      "not be stored: ",
      absl::StrJoin(dropped, ", ")));
}

void Scheduler::Tick() {
  const absl::MutexLock lock(mu_);
  const absl::Time now = clock_();
  // A stall of the scheduler itself is nobody's silence.
  const absl::Duration stall =
      std::max(now - std::exchange(last_tick_, now) - kHeartbeatPeriod,
               absl::ZeroDuration());
  if (now - stall < settled_at_) settled_at_ += stall;
  RemoveDeadWorkers(now, stall);

  for (const auto& [id, session] : sessions_.records()) {
    if (session->ended()) continue;
    const std::string& worker = session->stored.worker();
    if (!worker.empty() && !session->booking && session->move == 0 &&
        settled()) {
      LoseOwner(*session,
                absl::StrCat("its worker ", worker,
                             " was lost while the scheduler was away"));
    }
    // Workers keep the leases of the sessions that clients can call directly.
    session->last_call = std::min(now, session->last_call + stall);
    if (session->starting || (!session->recoverable() && !worker.empty())) {
      session->last_call = now;
    } else if (const absl::Duration lease = FromProto(session->spec().lease());
               now - session->last_call > lease && settled()) {
      sessions_.End(*session,
                    absl::StrCat("it was silent for its lease of ", lease),
                    /*lost=*/false, now);
    }
  }
  sessions_.DropOld(now);
  RetryWrites();
  absl::erase_if(homeless_,
                 [&](const std::string& id) ABSL_SHARED_LOCKS_REQUIRED(mu_) {
                   const SessionRecord* session = sessions_.Find(id);
                   return !session || session->ended() ||
                          !session->stored.worker().empty();
                 });
  ServeQueue();
}

}  // namespace farshore
