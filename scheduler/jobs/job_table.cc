#include "scheduler/jobs/job_table.h"

#include <algorithm>

#include "common/clock.h"
#include "common/log.h"
#include "common/names.h"
#include "common/text.h"
#include "protocol/requests.h"

namespace farshore {

namespace {

constexpr size_t kMaxFailuresKept = 5;
// For each tenant.
constexpr ptrdiff_t kMaxEndedJobsSurveyed = 20;

uint32_t TasksLeft(const v1::Job& job) {
  return job.tasks() - job.succeeded() - job.failed();
}

}  // namespace

internal::v1::StoredJob JobRecord::Stored(v1::Job with_info) const {
  internal::v1::StoredJob stored;
  stored.set_tenant(tenant);
  *stored.mutable_request() = request;
  *stored.mutable_info() = std::move(with_info);
  stored.mutable_info()->clear_sessions();
  if (stored.info().released()) {
    stored.mutable_failures()->Add(failures.begin(), failures.end());
  }
  return stored;
}

void JobRecord::NoteIfFailure(const v1::TaskResult& result) {
  if (result.verdict() == v1::VERDICT_SUCCEEDED ||
      failures.size() == kMaxFailuresKept)
    return;
  v1::TaskResult& kept = failures.emplace_back();
  kept.set_task(result.task());
  kept.set_name(result.name());
  kept.set_verdict(result.verdict());
  kept.set_message(CleanText(result.message(), kKiB));
}

bool JobRecord::LacksFailures() const {
  return failures.size() < std::min<size_t>(info.failed(), kMaxFailuresKept);
}

absl::StatusOr<JobPtr> JobTable::Admit(const JobRecord& job) {
  const std::string& request_id = job.request.request_id();
  if (const auto it = by_request_.find(std::pair(job.tenant, request_id));
      it != by_request_.end()) {
    if (Canonical(it->second->request) == Canonical(job.request)) {
      return it->second;
    }
    return absl::AlreadyExistsError(
        absl::StrCat("request_id ", Quoted(request_id),
                     " was used for a different request"));
  }
  if (tenants_[job.tenant].unreleased >= kMaxJobs) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "there are ", kMaxJobs, " jobs already; release some that have ended"));
  }
  size_t tasks = job.queue ? job.queue->size() : 0;
  uint64_t bytes = job.queue ? job.queue->bytes() : 0;
  uint64_t own = tasks;
  for (const JobPtr& other : running_) {
    if (other->tenant == job.tenant) own += TasksLeft(other->info);
    tasks += other->queue->size();
    bytes += other->queue->bytes();
  }
  if (const uint64_t most = quotas_(job.tenant).queued_tasks();
      job.queue && most > 0 && own > most) {
    return OverQuota(job.tenant, absl::StrCat(most, " queued tasks"),
                     "with this job it would have ", own);
  }
  if (tasks > kMaxQueuedTasks || bytes > kMaxQueuedTaskBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the running jobs would have more than ", kMaxQueuedTasks,
                     " tasks, or ", FormatBytes(kMaxQueuedTaskBytes),
                     " of them; try later"));
  }
  return nullptr;
}

void JobTable::Add(const JobPtr& job) {
  by_id_[job->info.job_id()] = jobs_[{job->tenant, job->info.job_id()}] = job;
  ++tenants_[job->tenant].jobs;
  if (!job->request.request_id().empty()) {
    by_request_[{job->tenant, job->request.request_id()}] = job;
  }
  if (!job->info.released()) ++tenants_[job->tenant].unreleased;
  if (job->running()) running_.insert(job);
}

bool JobTable::Apply(const JobPtr& job, v1::Job info) {
  if (info.released() && !job->info.released()) {
    --tenants_[job->tenant].unreleased;
    job->outputs.clear();
  }
  job->info = std::move(info);
  if (job->running() || running_.erase(job) == 0) return false;
  LogEvent({.job = job->info.job_id(), .tenant = job->tenant},
           absl::StrCat("a job ended as ", NameOf(job->info.state()), ", with ",
                        job->info.failed(), " failed tasks",
                        job->info.cancel_reason().empty() ? "" : ": ",
                        job->info.cancel_reason()));
  job->info.clear_sessions();
  job->queue.reset();
  job->inputs.clear();
  return true;
}

void JobTable::CountResult(const Tenant& tenant, const v1::TaskResult& result) {
  TenantCounts& counts = tenants_[tenant];
  ++(result.verdict() != v1::VERDICT_SUCCEEDED ? counts.failed
     : result.cached()                         ? counts.cached
                                               : counts.succeeded);
}

void JobTable::Remove(const JobPtr& job) {
  if (!job->info.released()) --tenants_[job->tenant].unreleased;
  by_request_.erase({job->tenant, job->request.request_id()});
  jobs_.erase({job->tenant, job->info.job_id()});
  by_id_.erase(job->info.job_id());
  --tenants_[job->tenant].jobs;
}

absl::StatusOr<JobPtr> JobTable::Find(const Tenant& tenant,
                                      const std::string& id) const {
  const auto it = jobs_.find({tenant, id});
  if (it != jobs_.end()) return it->second;
  return absl::NotFoundError(absl::StrCat("there is no job ", Quoted(id)));
}

std::optional<Tenant> JobTable::TenantOf(const std::string& id) const {
  const auto it = by_id_.find(id);
  return it == by_id_.end() ? std::nullopt : std::optional(it->second->tenant);
}

size_t JobTable::CountOutside(const Tenant& tenant) const {
  const auto own = tenants_.find(tenant);
  return jobs_.size() - (own == tenants_.end() ? 0 : own->second.jobs);
}

std::vector<JobPtr> JobTable::EndedBefore(absl::Time time) const {
  std::vector<JobPtr> old;
  for (const auto& [key, job] : jobs_) {
    if (!job->running() && FromTimestamp(job->info.end_time()) <= time)
      old.push_back(job);
  }
  return old;
}

v1::ListJobsResponse JobTable::List(const Tenant& tenant,
                                    const v1::ListJobsRequest& request) const {
  v1::ListJobsResponse response;
  // Sorts after every id.
  const std::string start =
      request.page_token().empty() ? "~" : request.page_token();
  const auto fill_page = [&](auto it, auto end) {
    for (; it != end; ++it) {
      const v1::Job& job = it->second->info;
      if (response.jobs_size() == PageSize(request.page_size())) {
        return response.set_next_page_token(job.job_id());
      }
      *response.add_jobs() = job;
    }
  };
  if (request.all_tenants()) {
    fill_page(by_id_.lower_bound(start), by_id_.end());
  } else {
    fill_page(jobs_.lower_bound({tenant, start}),
              jobs_.lower_bound({tenant, ""}));
  }
  return response;
}

void JobTable::Survey(internal::v1::Overview& overview) const {
  const auto list = [&](const JobRecord& job) {
    auto& listed = *overview.add_jobs();
    listed.set_tenant(job.tenant);
    *listed.mutable_job() = job.info;
    listed.mutable_failures()->Add(job.failures.begin(), job.failures.end());
  };
  std::map<std::string_view, std::vector<const JobRecord*>> ended;
  auto& tenants = *overview.mutable_tenants();
  for (const auto& [key, job] : jobs_) {
    auto& tenant = tenants[job->tenant];
    ++(*tenant.mutable_jobs())[NameOf(job->info.state())];
    tenant.set_kept_succeeded(tenant.kept_succeeded() + job->info.succeeded());
    tenant.set_kept_failed(tenant.kept_failed() + job->info.failed());
    if (job->running()) {
      tenant.mutable_use()->set_queued_tasks(tenant.use().queued_tasks() +
                                             TasksLeft(job->info));
      list(*job);
    } else {
      ended[job->tenant].push_back(job.get());
    }
  }
  for (auto& [tenant, jobs] : ended) {
    const auto last =
        jobs.begin() + std::min(std::ssize(jobs), kMaxEndedJobsSurveyed);
    std::ranges::partial_sort(jobs, last, std::greater<>(),
                              [](const JobRecord* job) {
                                return FromTimestamp(job->info.end_time());
                              });
    for (auto it = jobs.begin(); it != last; ++it) list(**it);
  }
  overview.set_job_lifetime_days(kJobLifetime / absl::Hours(24));
  for (const auto& [name, counts] : tenants_) {
    auto& tenant = tenants[name];
    tenant.set_tasks_succeeded(counts.succeeded);
    tenant.set_tasks_failed(counts.failed);
    tenant.set_tasks_cached(counts.cached);
  }
}

}  // namespace farshore
