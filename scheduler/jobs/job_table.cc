#include "scheduler/jobs/job_table.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/names.h"
#include "common/text.h"
#include "protocol/requests.h"

namespace farshore {

namespace {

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
  return stored;
}

void JobRecord::NoteIfFailure(const v1::TaskResult& result) {
  constexpr size_t kMostKept = 5;
  if (result.verdict() == v1::VERDICT_SUCCEEDED || failures.size() == kMostKept)
    return;
  v1::TaskResult& kept = failures.emplace_back();
  kept.set_task(result.task());
  kept.set_name(result.name());
  kept.set_verdict(result.verdict());
  kept.set_message(CleanText(result.message(), kKiB));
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
  jobs_[{job->tenant, job->info.job_id()}] = job;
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
                        job->info.failed(), " failed tasks"));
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
}

absl::StatusOr<JobPtr> JobTable::Find(const Tenant& tenant,
                                      const std::string& id) const {
  const auto it = jobs_.find({tenant, id});
  if (it != jobs_.end()) return it->second;
  return absl::NotFoundError(absl::StrCat("there is no job ", Quoted(id)));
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
  const std::string& token = request.page_token();
  for (auto it = jobs_.lower_bound({tenant, token.empty() ? "~" : token});
       it != jobs_.end() && it->first.first == tenant; ++it) {
    if (response.jobs_size() == PageSize(request.page_size())) {
      response.set_next_page_token(it->first.second);
      break;
    }
    *response.add_jobs() = it->second->info;
  }
  return response;
}

void JobTable::Survey(internal::v1::Overview& overview) const {
  constexpr int kMaxEndedListed = 20;
  absl::flat_hash_map<std::string_view, int> ended;
  auto& tenants = *overview.mutable_tenants();
  for (const auto& [key, job] : jobs_) {
    auto& tenant = tenants[job->tenant];
    ++(*tenant.mutable_jobs())[NameOf(job->info.state())];
    if (job->running()) {
      tenant.mutable_use()->set_queued_tasks(tenant.use().queued_tasks() +
                                             TasksLeft(job->info));
    } else if (++ended[job->tenant] > kMaxEndedListed) {
      continue;
    }
    auto& listed = *overview.add_jobs();
    listed.set_tenant(job->tenant);
    *listed.mutable_job() = job->info;
    listed.mutable_failures()->Add(job->failures.begin(), job->failures.end());
  }
  for (const auto& [name, counts] : tenants_) {
    auto& tenant = tenants[name];
    tenant.set_tasks_succeeded(counts.succeeded);
    tenant.set_tasks_failed(counts.failed);
    tenant.set_tasks_cached(counts.cached);
  }
}

}  // namespace farshore
