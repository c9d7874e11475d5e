#include "scheduler/jobs/job_store.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "common/hash/random.h"
#include "common/log.h"
#include "common/text.h"
#include "common/threads/parallel.h"
#include "protocol/batch.h"
#include "protocol/requests.h"

namespace farshore {

namespace {

// Ids sort by creation time.
std::string NewJobId(absl::Time now) {
  return absl::StrFormat("%011x%s", absl::ToUnixMillis(now),
                         RandomHex(3).substr(1));
}

void Count(const v1::TaskResult& result, absl::Time now, v1::Job& job) {
  if (result.verdict() == v1::VERDICT_SUCCEEDED) {
    job.set_succeeded(job.succeeded() + 1);
  } else {
    job.set_failed(job.failed() + 1);
  }
  if (result.cached()) job.set_cached(job.cached() + 1);
  if (job.succeeded() + job.failed() < job.tasks()) return;
  job.set_state(job.failed() == 0 ? v1::JOB_STATE_SUCCEEDED
                                  : v1::JOB_STATE_FAILED);
  job.clear_waiting_for();
  *job.mutable_end_time() = ToTimestamp(now);
}

}  // namespace

absl::Status JobStore::Load() {
  ABSL_ASSIGN_OR_RETURN(std::vector<internal::v1::StoredJob> all,
                        catalog_.LoadJobs());
  for (internal::v1::StoredJob& stored : all) {
    ABSL_RETURN_IF_ERROR(Resume(std::move(stored)));
  }
  return absl::OkStatus();
}

absl::Status JobStore::LoadTasks(JobRecord& job, bool inputs_must_exist) {
  const Contents store(scheduler_.blobs(), job.tenant);
  const v1::Content& stored = job.request.stored_tasks();
  ABSL_RETURN_IF_ERROR(store.Pin(stored, job.inputs));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks,
                        store.ChunksOf(stored));
  if (TotalSize(chunks) > kMaxTaskListBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the tasks take more than ", FormatBytes(kMaxTaskListBytes)));
  }
  internal::v1::SerializedTasks list;
  const absl::Status parsed = store.Parse(stored, list);
  if (absl::IsDataLoss(parsed)) {
    return absl::InvalidArgumentError("stored_tasks is no serialised TaskList");
  }
  ABSL_RETURN_IF_ERROR(parsed);
  absl::flat_hash_set<std::pair<bool, std::string>> seen;
  ABSL_ASSIGN_OR_RETURN(
      job.queue,
      TaskQueue::Create(std::move(list), [&](const v1::Content& blob) {
        if (!seen.emplace(blob.has_manifest(), BlobOf(blob)).second) {
          return absl::OkStatus();
        }
        const absl::Status pinned = store.Pin(blob, job.inputs);
        return absl::IsNotFound(pinned) && !inputs_must_exist ? absl::OkStatus()
                                                              : pinned;
      }));
  return absl::OkStatus();
}

absl::Status JobStore::Resume(internal::v1::StoredJob stored) {
  const auto job = std::make_shared<JobRecord>(
      stored.tenant(), std::move(*stored.mutable_request()), stored.info());
  // Release 0.2.0 stored it only beside `info`.
  job->info.set_tenant(job->tenant);
  if (job->running()) {
    const absl::Status loaded = LoadTasks(*job, /*inputs_must_exist=*/false);
    if (absl::IsNotFound(loaded)) {
      ABSL_LOG(WARNING) << "job " << job->info.job_id()
                        << " has lost its tasks: " << loaded.message();
      job->info.set_state(v1::JOB_STATE_FAILED);
      job->info.set_waiting_for("its tasks, which the blob store has lost");
      *job->info.mutable_end_time() = ToTimestamp(WallNow());
      ABSL_RETURN_IF_ERROR(
          catalog_.Commit({.jobs = {job->Stored(job->info)}}, WallNow()));
    } else {
      ABSL_RETURN_IF_ERROR(loaded);
    }
  }
  if (job->info.released()) {
    job->failures.assign(stored.failures().begin(), stored.failures().end());
    if (job->LacksFailures()) ABSL_RETURN_IF_ERROR(MigrateFailures(*job));
  } else {
    ABSL_RETURN_IF_ERROR(LoadResults(*job));
  }
  const absl::MutexLock lock(state_.mu);
  state_.table.Add(job);
  if (job->running()) AddSkipped(job);
  state_.dispatcher_has_work = true;
  return absl::OkStatus();
}

absl::Status JobStore::LoadResults(JobRecord& job) {
  const uint32_t results = job.info.succeeded() + job.info.failed();
  for (uint32_t first = 0; first < results; first += kMaxPageSize) {
    std::vector<v1::TaskResult> page;
    ABSL_RETURN_IF_ERROR(catalog_.ReadResults(
        job.info.job_id(), first, std::min(results, first + kMaxPageSize),
        [&](v1::TaskResult result) {
          if (job.queue) job.queue->Complete(result);
          job.NoteIfFailure(result);
          page.push_back(std::move(result));
        }));
    // Fetch in parallel: manifests may have to come from the bucket, and the
    // scheduler serves no calls until this is done.
    constexpr size_t kFetchingThreads = 64;
    std::vector<Contents::Pins> pins(page.size());
    ABSL_RETURN_IF_ERROR(
        ParallelFor(page.size(), kFetchingThreads, [&](size_t i) {
          // A lost output is reported when a client asks for it.
          const absl::Status status =
              PinOutputs({scheduler_.blobs(), job.tenant}, page[i], pins[i]);
          return absl::IsNotFound(status) ? absl::OkStatus() : status;
        }));
    for (Contents::Pins& some : pins) {
      std::ranges::move(some, std::back_inserter(job.outputs));
    }
  }
  return absl::OkStatus();
}

absl::Status JobStore::MigrateFailures(JobRecord& job) {
  job.failures.clear();
  const uint32_t results = job.info.succeeded() + job.info.failed();
  for (uint32_t first = 0; first < results && job.LacksFailures();
       first += kMaxPageSize) {
    ABSL_RETURN_IF_ERROR(catalog_.ReadResults(
        job.info.job_id(), first, std::min(results, first + kMaxPageSize),
        [&](const v1::TaskResult& result) { job.NoteIfFailure(result); }));
  }
  return catalog_.Commit({.jobs = {job.Stored(job.info)}}, WallNow());
}

absl::StatusOr<v1::Job> JobStore::Insert(const JobPtr& job) {
  const absl::MutexLock writing(write_mu_);
  {
    const absl::MutexLock lock(state_.mu);
    ABSL_ASSIGN_OR_RETURN(const JobPtr meanwhile, state_.table.Admit(*job));
    if (meanwhile) return meanwhile->info;
  }
  const absl::Time now = WallNow();
  v1::Job& info = job->info;
  info.set_job_id(NewJobId(now));
  info.set_tenant(job->tenant);
  info.set_name(job->request.name());
  info.set_state(v1::JOB_STATE_RUNNING);
  info.set_priority(job->request.priority());
  *info.mutable_create_time() = ToTimestamp(now);
  info.set_tasks(job->queue->size());
  ABSL_RETURN_IF_ERROR(catalog_.Commit({.jobs = {job->Stored(info)}}, now));
  LogEvent({.job = info.job_id(), .tenant = job->tenant},
           absl::StrCat("a job of ", info.tasks(), " tasks was submitted"));
  const absl::MutexLock lock(state_.mu);
  state_.table.Add(job);
  state_.dispatcher_has_work = true;
  return info;
}

absl::StatusOr<v1::Job> JobStore::Update(
    const JobPtr& job, absl::FunctionRef<absl::Status(v1::Job&)> change) {
  const absl::MutexLock writing(write_mu_);
  state_.mu.lock();
  v1::Job info = job->info;
  state_.mu.unlock();
  ABSL_RETURN_IF_ERROR(change(info));
  ABSL_RETURN_IF_ERROR(
      catalog_.Commit({.jobs = {job->Stored(info)}}, WallNow()));
  const absl::MutexLock lock(state_.mu);
  Apply(job, std::move(info));
  return job->info;
}

void JobStore::Apply(const JobPtr& job, v1::Job info) {
  if (state_.table.Apply(job, std::move(info))) state_.shares.Cancel(job);
}

absl::StatusOr<v1::Job> JobStore::End(const JobPtr& job, v1::JobState state,
                                      std::string_view cancel_reason) {
  return Update(job, [&](v1::Job& info) {
    if (info.state() == v1::JOB_STATE_RUNNING) {
      info.set_state(state);
      info.set_cancel_reason(cancel_reason);
      info.clear_waiting_for();
      *info.mutable_end_time() = ToTimestamp(WallNow());
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Job> JobStore::Release(const JobPtr& job) {
  return Update(job, [&](v1::Job& info) {
    if (info.state() == v1::JOB_STATE_RUNNING) {
      return absl::FailedPreconditionError(absl::StrCat(
          "job ", info.job_id(), " is running; cancel it, or let it end"));
    }
    info.set_released(true);
    return absl::OkStatus();
  });
}

absl::Status JobStore::StoreResults() {
  const absl::MutexLock writing(write_mu_);
  std::vector<FinishedTask> finished;
  std::map<JobPtr, v1::Job> infos;
  JobCatalog::Change change;
  {
    const absl::MutexLock lock(state_.mu);
    finished.swap(state_.finished);
    std::erase_if(finished,
                  [](const FinishedTask& one) { return !one.job->running(); });
    for (const auto& [job, result, key, pins] : finished) {
      v1::Job& info = infos.try_emplace(job, job->info).first->second;
      change.results.push_back(
          {info.job_id(), info.succeeded() + info.failed(), &result});
      if (key) change.cached.push_back({job->tenant, *key, &result});
      Count(result, WallNow(), info);
    }
  }
  if (finished.empty()) return absl::OkStatus();
  for (const auto& [job, info] : infos)
    change.jobs.push_back(job->Stored(info));
  absl::Status committed = catalog_.Commit(change, WallNow());

  const absl::MutexLock lock(state_.mu);
  if (!committed.ok()) {
    // Requeue at the front, so that each result keeps its index on the retry,
    // in case the commit did take effect.
    std::ranges::move(state_.finished, std::back_inserter(finished));
    state_.finished.swap(finished);
    return committed;
  }
  for (auto& [job, result, key, pins] : finished) {
    job->queue->Complete(result);
    job->NoteIfFailure(result);
    state_.table.CountResult(job->tenant, result);
    for (BlobHold& pin : pins) job->outputs.push_back(std::move(pin));
  }
  for (auto& [job, info] : infos) {
    AddSkipped(job);
    Apply(job, std::move(info));
  }
  return committed;
}

void JobStore::AddSkipped(const JobPtr& job) {
  for (v1::TaskResult& result : job->queue->TakeSkipped()) {
    state_.finished.push_back({job, std::move(result)});
    state_.dispatcher_has_work = true;
  }
}

absl::StatusOr<v1::ListResultsResponse> JobStore::ListResults(
    const v1::Job& job, const v1::ListResultsRequest& request) {
  const uint32_t stored = job.succeeded() + job.failed();
  const uint32_t first = std::min(request.skip(), stored);
  v1::ListResultsResponse response;
  uint64_t bytes = 0;
  ABSL_RETURN_IF_ERROR(catalog_.ReadResults(
      job.job_id(), first,
      std::min(stored, first + PageSize(request.page_size())),
      [&](v1::TaskResult result) {
        bytes += result.ByteSizeLong();
        if (bytes <= kMaxResultBytes)
          *response.add_results() = std::move(result);
      }));
  return response;
}

absl::Status JobStore::DropOld() {
  const absl::MutexLock writing(write_mu_);
  state_.mu.lock();
  const std::vector<JobPtr> old =
      state_.table.EndedBefore(WallNow() - kJobLifetime);
  state_.mu.unlock();
  for (const JobPtr& job : old) {
    // Delete from the catalog first, so that a failed delete is retried.
    ABSL_RETURN_IF_ERROR(catalog_.DeleteJob(job->info.job_id()));
    const absl::MutexLock lock(state_.mu);
    state_.table.Remove(job);
  }
  return catalog_.DropCachedBefore(WallNow() - kCachedResultLifetime);
}

}  // namespace farshore
