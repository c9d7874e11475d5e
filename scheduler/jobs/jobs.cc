#include "scheduler/jobs/jobs.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "protocol/batch.h"
#include "protocol/requests.h"
#include "scheduler/jobs/job_session.h"

namespace farshore {

namespace {

absl::Status CheckSubmit(const v1::SubmitJobRequest& request) {
  ABSL_RETURN_IF_ERROR(CheckAllKnown(request.unknown_fields().empty()));
  ABSL_RETURN_IF_ERROR(CheckRequestId(request.request_id()));
  if (request.name().size() > kMaxTaskNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("name is longer than ", kMaxTaskNameBytes, " bytes"));
  }
  if (request.retries() > kMaxRetries) {
    return absl::InvalidArgumentError(
        absl::StrCat("retries is more than ", kMaxRetries));
  }
  if (request.has_timeout() &&
      FromProto(request.timeout()) <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError("timeout is not more than 0");
  }
  if (request.tasks().empty() != IsBlob(request.stored_tasks())) {
    return absl::InvalidArgumentError(
        "a job has either `tasks`, or `stored_tasks` as a digest or a "
        "manifest");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Jobs>> Jobs::Create(Scheduler& scheduler,
                                                   JobCatalog& catalog) {
  auto jobs = absl::WrapUnique(new Jobs(scheduler, catalog));
  ABSL_RETURN_IF_ERROR(jobs->store_.Load());
  jobs->dispatcher_ = std::thread(&Jobs::Dispatch, jobs.get());
  return jobs;
}

void Jobs::Stop() {
  {
    const absl::MutexLock lock(state_.mu);
    state_.stopping = true;
    state_.shares.Cancel(nullptr);
  }
  if (dispatcher_.joinable()) dispatcher_.join();
  scheduler_.catalog().AwaitCalls();
}

absl::Status Jobs::CheckDevices(const TaskQueue& queue) {
  const std::vector<DeviceOffer> offers = scheduler_.workers().Offers();
  if (offers.empty()) return absl::OkStatus();
  for (const DeviceNeeds* needs : queue.Needs()) {
    if (std::ranges::none_of(offers, [&](const DeviceOffer& offer) {
          return needs->MetBy(*offer.device);
        })) {
      return absl::FailedPreconditionError(
          absl::StrCat("no device fits some of the tasks (", needs->ToString(),
                       "); `farshore devices` lists what there is"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> Jobs::Submit(const Tenant& tenant,
                                     v1::SubmitJobRequest request,
                                     const v1::Owner& owner) {
  ABSL_RETURN_IF_ERROR(CheckSubmit(request));
  if (!request.tasks().empty()) {
    v1::TaskList list;
    list.mutable_tasks()->Swap(request.mutable_tasks());
    ABSL_ASSIGN_OR_RETURN(
        *request.mutable_stored_tasks(),
        Contents(scheduler_.blobs(), tenant).Put(absl::Cord(Canonical(list))));
  }
  const auto job = std::make_shared<JobRecord>(tenant, std::move(request));
  *job->info.mutable_owner() = owner;
  {
    const absl::MutexLock lock(state_.mu);
    ABSL_ASSIGN_OR_RETURN(const JobPtr earlier, state_.table.Admit(*job));
    if (earlier) return earlier->info;
  }
  ABSL_RETURN_IF_ERROR(store_.LoadTasks(*job, /*inputs_must_exist=*/true));
  ABSL_RETURN_IF_ERROR(CheckDevices(*job->queue));

  return scheduler_.catalog().Call<v1::Job>(
      [this, job] { return store_.Insert(job); });
}

absl::StatusOr<JobPtr> Jobs::Find(const Tenant& tenant, const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  return state_.table.Find(tenant, id);
}

absl::StatusOr<v1::Job> Jobs::Get(const Tenant& tenant, const std::string& id,
                                  absl::Duration wait) {
  const absl::MutexLock lock(state_.mu);
  ABSL_ASSIGN_OR_RETURN(const JobPtr job, state_.table.Find(tenant, id));
  const auto ended = [&] { return !job->running(); };
  state_.mu.AwaitWithTimeout(absl::Condition(&ended), wait);
  return job->info;
}

v1::ListJobsResponse Jobs::List(const Tenant& tenant,
                                const v1::ListJobsRequest& request) {
  const absl::MutexLock lock(state_.mu);
  return state_.table.List(tenant, request);
}

absl::StatusOr<v1::ListResultsResponse> Jobs::ListResults(
    const Tenant& tenant, const v1::ListResultsRequest& request) {
  ABSL_ASSIGN_OR_RETURN(const v1::Job job, Get(tenant, request.job_id()));
  return scheduler_.catalog().Call<v1::ListResultsResponse>(
      [this, job, request] { return store_.ListResults(job, request); });
}

absl::StatusOr<v1::Job> Jobs::Cancel(const Tenant& tenant,
                                     const std::string& id,
                                     std::string reason) {
  ABSL_ASSIGN_OR_RETURN(const JobPtr job, Find(tenant, id));
  return scheduler_.catalog().Call<v1::Job>(
      [this, job, reason = std::move(reason)] {
        return store_.End(job, v1::JOB_STATE_CANCELLED, reason);
      });
}

absl::StatusOr<v1::Job> Jobs::Release(const Tenant& tenant,
                                      const std::string& id) {
  ABSL_ASSIGN_OR_RETURN(const JobPtr job, Find(tenant, id));
  return scheduler_.catalog().Call<v1::Job>(
      [this, job] { return store_.Release(job); });
}

std::optional<Tenant> Jobs::TenantOf(const std::string& id) {
  const absl::MutexLock lock(state_.mu);
  return state_.table.TenantOf(id);
}

size_t Jobs::CountOutside(const Tenant& tenant) {
  const absl::MutexLock lock(state_.mu);
  return state_.table.CountOutside(tenant);
}

void Jobs::Survey(internal::v1::Overview& overview) {
  const absl::MutexLock lock(state_.mu);
  state_.table.Survey(overview);
}

void Jobs::Dispatch() {
  constexpr absl::Duration kRound = absl::Milliseconds(250);
  constexpr absl::Duration kCleaningPeriod = absl::Hours(1);
  const auto stopping = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return state_.stopping;
  };
  const auto has_work = [&]() ABSL_SHARED_LOCKS_REQUIRED(state_.mu) {
    return state_.stopping || state_.dispatcher_has_work;
  };
  absl::Time next_cleaning = scheduler_.now();
  absl::Duration rest;
  for (absl::Status status;;) {
    {
      const absl::MutexLock lock(state_.mu);
      state_.mu.AwaitWithTimeout(absl::Condition(&stopping),
                                 status.ok() ? rest : kRound);
      state_.mu.AwaitWithTimeout(absl::Condition(&has_work),
                                 status.ok() &&
                                         state_.table.running().empty() &&
                                         !state_.shares.has_grants()
                                     ? kCleaningPeriod
                                     : kRound);
      if (state_.stopping) break;
      state_.dispatcher_has_work = false;
    }
    const std::vector<DeviceOffer> offers = scheduler_.workers().Offers();
    status = store_.StoreResults();
    status.Update(cache_.LookUpUnblocked(offers));
    const absl::Time start = scheduler_.now();
    status.Update(EndOverdue());
    StartSessions(offers);
    // EndOverdue and StartSessions scan all jobs. Resting 8 times as long as
    // they took keeps them from running on every event when jobs are many.
    rest = std::min(8 * (scheduler_.now() - start), kRound);
    if (scheduler_.now() >= next_cleaning) {
      status.Update(store_.DropOld());
      if (status.ok()) next_cleaning = scheduler_.now() + kCleaningPeriod;
    }
    if (!status.ok()) {
      ABSL_LOG_EVERY_N_SEC(WARNING, 10) << "jobs wait: " << status.message();
    }
  }

  sessions_.clear();
  store_.StoreResults().IgnoreError();
}

absl::Status Jobs::EndOverdue() {
  const absl::Time now = scheduler_.options().wall_clock();
  std::vector<JobPtr> overdue;
  state_.mu.lock();
  std::ranges::copy_if(state_.table.running(), std::back_inserter(overdue),
                       [&](const JobPtr& job) {
                         return job->request.has_timeout() &&
                                now - FromTimestamp(job->info.create_time()) >
                                    FromProto(job->request.timeout());
                       });
  state_.mu.unlock();
  for (const JobPtr& job : overdue) {
    ABSL_RETURN_IF_ERROR(store_.End(job, v1::JOB_STATE_TIMED_OUT).status());
  }
  return absl::OkStatus();
}

void Jobs::StartSessions(std::span<const DeviceOffer> offers) {
  sessions_.remove_if([](const std::future<void>& session) {
    return session.wait_for(std::chrono::seconds(0)) ==
           std::future_status::ready;
  });
  const absl::MutexLock lock(state_.mu);
  if (state_.stopping) return;
  const std::vector<Grant*> granted =
      state_.shares.Rebalance(state_.table.running(), offers, scheduler_.now());
  for (Grant* grant : granted) {
    sessions_.push_back(std::async(std::launch::async, &JobSession::Run,
                                   JobSession(scheduler_, state_, *grant)));
  }
  if (granted.size() == FairShare::kMaxNewGrantsPerRound)
    state_.dispatcher_has_work = true;
}

}  // namespace farshore
