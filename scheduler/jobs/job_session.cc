#include "scheduler/jobs/job_session.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "scheduler/jobs/result_cache.h"

namespace farshore {

namespace {

// Quick tasks share a batch of about this long, since each would otherwise cost
// several round trips.
constexpr absl::Duration kBatchTime = absl::Milliseconds(50);
constexpr int64_t kMaxTasksPerBatch = 128;
// How long an idle session waits for other results to unblock more tasks.
constexpr absl::Duration kLinger = absl::Milliseconds(200);
constexpr absl::Duration kOutagePause = absl::Seconds(2);

bool IsRetryable(v1::Verdict verdict) {
  return verdict == v1::VERDICT_LOST || verdict == v1::VERDICT_OUT_OF_MEMORY;
}

// Back off exponentially: a full device or a store outage rarely clears at
// once.
absl::Duration PauseBefore(int retry) {
  constexpr absl::Duration kLongest = absl::Seconds(30);
  return std::min(absl::Milliseconds(125) * std::exp2(retry), kLongest);
}

}  // namespace

void JobSession::Run() {
  const absl::Status outcome = OpenAndFeed();
  const absl::MutexLock lock(state_.mu);
  state_.shares.Release(grant_, outcome, scheduler_.now());
  state_.dispatcher_has_work = true;
}

absl::Status JobSession::OpenAndFeed() {
  const Tenant& tenant = grant_.job->tenant;
  v1::OpenSessionRequest request;
  request.mutable_device()->set_id(grant_.device->id());
  // Rerunning a task is cheaper than moving its session.
  request.set_pinned(true);
  *request.mutable_lease() = ToProto(kMaxDuration);
  state_.mu.lock();
  const Opener opener{grant_.job->info.owner(), grant_.job->info.job_id()};
  if (grant_.queued) *request.mutable_wait() = ToProto(kMaxDuration);
  state_.mu.unlock();
  ABSL_ASSIGN_OR_RETURN(
      const v1::OpenSessionResponse opened,
      scheduler_.opener().Open(
          tenant, request, [&] { return grant_.revoked.load(); }, opener));
  const std::string& id = opened.session_id();
  ABSL_ASSIGN_OR_RETURN(const Replica replica,
                        scheduler_.sessions().Find(tenant, id));
  {
    const std::unique_ptr<SessionLink> link =
        replica.link->Attach(replica.spec);
    state_.mu.lock();
    grant_.opened = scheduler_.now();
    grant_.link = link.get();
    state_.mu.unlock();
    TaskRunner runner(*link, id, *grant_.device, {scheduler_.blobs(), tenant});
    Feed(runner);
    const absl::MutexLock lock(state_.mu);
    grant_.link = nullptr;
  }
  // If this fails, the worker's next heartbeat ends the session.
  absl::Status closed = replica.link->Attach(replica.spec)->Close();
  scheduler_.sessions().End(id, "its job was done with it");
  return closed;
}

void JobSession::Feed(TaskRunner& runner) {
  size_t most = 1;
  while (runner.alive()) {
    uint64_t memory = 0;
    const std::vector<ReadyTask> tasks = TakeTasks(most, memory);
    if (tasks.empty()) return;
    const absl::Time start = scheduler_.now();
    store_failures_ = scheduler_.blobs().failed_remote_calls();
    std::vector<v1::TaskResult> results =
        tasks.size() == 1
            ? std::vector{runner.RunAlone(tasks[0])}
            : runner.RunTogether(tasks).value_or(std::vector<v1::TaskResult>());
    const absl::Duration took = scheduler_.now() - start;
    const auto count = static_cast<int64_t>(results.size());
    most = runner.met_stateful_program()
               ? 1
               : std::max<int64_t>(1, std::min({kBatchTime * count / took,
                                                4 * count, kMaxTasksPerBatch}));
    Finish(tasks, std::move(results));

    const absl::MutexLock lock(state_.mu);
    state_.shares.MemoryInUse(grant_) -= memory;
    if (IsIsolated(tasks[0].task)) return;
  }
}

std::vector<ReadyTask> JobSession::TakeTasks(size_t most, uint64_t& memory) {
  JobRecord& job = *grant_.job;
  const v1::Device& device = *grant_.device;
  const auto fits = [&](uint32_t index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(
                        state_.mu) {
    const uint64_t beside = state_.shares.MemoryInUse(grant_);
    return beside == 0 ||
           beside + job.queue->TraitsOf(index).memory < device.memory() * 3 / 4;
  };
  const absl::MutexLock lock(state_.mu);
  const bool fresh = !std::exchange(grant_.took_tasks, true);
  std::optional<uint32_t> next;
  for (absl::Time until = scheduler_.now() + kLinger;;) {
    if (grant_.revoked || !job.running()) return {};
    next = job.queue->Choose(device, state_.shares.locality());
    if (next && fits(*next)) break;
    if (next) until = scheduler_.now() + kLinger;
    if (scheduler_.now() >= until) return {};
    const auto changed = [&] {
      return grant_.revoked || !job.running() ||
             (!next && job.queue->ReadyFor(device) > 0);
    };
    state_.mu.AwaitWithTimeout(absl::Condition(&changed), kStopCheckPeriod);
  }

  TaskQueue& queue = *job.queue;
  if (queue.TraitsOf(*next).isolated && !fresh) return {};
  // Leave the job's other sessions their share of the remaining tasks.
  most = std::min(
      most, (queue.ReadyFor(device) / state_.shares.GrantsOf(grant_.job)) + 1);
  std::vector<ReadyTask> tasks;
  for (; next && tasks.size() < most;
       next = queue.Choose(device, state_.shares.locality())) {
    const TaskQueue::Traits& traits = queue.TraitsOf(*next);
    if (!tasks.empty() && (traits.alone || !fits(*next))) break;
    queue.Take(*next);
    tasks.push_back(queue.Resolve(*next));
    state_.shares.locality().Note(device.worker(), traits.affinity);
    memory = std::max(memory, traits.memory);
    if (traits.alone) break;
  }
  state_.shares.MemoryInUse(grant_) += memory;
  return tasks;
}

void JobSession::Finish(std::span<const ReadyTask> tasks,
                        std::vector<v1::TaskResult> results) {
  JobRecord& job = *grant_.job;
  std::vector<FinishedTask> finished;
  for (size_t i = 0; i < results.size(); ++i) {
    FinishedTask& one =
        finished.emplace_back(grant_.job, std::move(results[i]));
    if (const absl::Status pinned =
            PinOutputs({scheduler_.blobs(), job.tenant}, one.result, one.pins);
        !pinned.ok()) {
      one.result.clear_outputs();
      one.result.set_verdict(v1::VERDICT_LOST);
      one.result.set_message(absl::StrCat(
          "the blob store did not keep its outputs: ", pinned.message()));
    }
    if (one.result.verdict() == v1::VERDICT_SUCCEEDED &&
        ResultCache::Covers(job, tasks[i].task)) {
      one.key = tasks[i].CacheKey(*grant_.device);
    }
  }

  // An outage of the store is no task's fault, and uses up no retry.
  const bool outage =
      scheduler_.blobs().failed_remote_calls() != store_failures_;
  const absl::MutexLock lock(state_.mu);
  if (!job.running()) return;
  const uint32_t retries =
      job.request.has_retries() ? job.request.retries() : kDefaultRetries;
  // In reverse, so that requeued tasks keep their order.
  for (size_t i = tasks.size(); i-- > 0;) {
    TaskQueue::Traits& traits = job.queue->TraitsOf(tasks[i].index);
    traits.alone = true;
    const bool retryable =
        finished.empty() || IsRetryable(finished[i].result.verdict());
    const bool counts =
        !finished.empty() && !state_.stopping && !grant_.draining;
    if (outage && !finished.empty() &&
        finished[i].result.verdict() == v1::VERDICT_LOST) {
      job.queue->PutBackAt(tasks[i].index, scheduler_.now() + kOutagePause);
    } else if (!retryable || (counts && traits.retries++ >= retries)) {
      state_.finished.push_back(std::move(finished[i]));
    } else if (counts && traits.retries > 1 &&
               traits.memory <= grant_.device->memory()) {
      job.queue->PutBackAt(tasks[i].index,
                           scheduler_.now() + PauseBefore(traits.retries));
    } else {
      job.queue->PutBack(tasks[i].index);
    }
  }
  state_.dispatcher_has_work = true;
}

}  // namespace farshore
