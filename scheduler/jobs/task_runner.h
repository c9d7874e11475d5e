#ifndef FARSHORE_SCHEDULER_JOBS_TASK_RUNNER_H_
#define FARSHORE_SCHEDULER_JOBS_TASK_RUNNER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "protocol/op_table.h"
#include "scheduler/jobs/task.h"
#include "scheduler/jobs/task_ops.h"
#include "scheduler/workers/worker_link.h"
#include "storage/blobs/contents.h"

namespace farshore {

// Runs tasks in one session, and keeps their programs loaded for later tasks.
// Calls block. Not thread-safe.
class TaskRunner {
 public:
  // `link` and `device` must outlive this object.
  TaskRunner(SessionLink& link, std::string session_id,
             const v1::Device& device, Contents store)
      : link_(link),
        session_id_(std::move(session_id)),
        device_(device),
        store_(std::move(store)) {}

  // Sends each part of the task as its own batch, so that an error names the
  // failing part and each step has its own timeout.
  v1::TaskResult RunAlone(const ReadyTask& ready);
  // Runs tasks without timing or comparison steps, all in one batch. Returns
  // nothing after any error, since the failing task may be unknown.
  std::optional<std::vector<v1::TaskResult>> RunTogether(
      std::span<const ReadyTask> tasks);

  bool alive() const { return alive_; }
  // Whether any program so far has global state, and so must be reloaded for
  // each task.
  bool met_stateful_program() const { return met_stateful_program_; }

 private:
  using Results = google::protobuf::RepeatedPtrField<v1::OpResult>;
  // The session's handles for a task's programs.
  using Programs = std::vector<uint32_t>;

  absl::Status RunParts(const ReadyTask& ready, v1::TaskResult& result);
  absl::StatusOr<Programs> Load(const v1::Task& task);
  absl::StatusOr<uint32_t> Load(const v1::ProgramAlloc& source);
  absl::Status Fill(const ReadyTask& ready);
  absl::Status RunStep(const ReadyTask& ready, const v1::TaskStep& step,
                       const Programs& programs, v1::TaskResult& result);
  // `timeout` is for the device time of all the launches.
  absl::StatusOr<v1::Timing> Time(const v1::TimeStep& step,
                                  const Programs& programs,
                                  absl::Duration timeout);
  absl::Status Compare(const ReadyTask& ready, const v1::CompareStep& step,
                       v1::TaskResult& result);
  // Frees the task's objects and stateful programs, and all cached programs if
  // there are too many.
  void FreeLeftovers();

  // `failed_op` gets the index of the operation at fault, if one is known.
  absl::StatusOr<Results> Send(Ops ops, absl::Duration timeout,
                               bool exclusive = false,
                               std::optional<int>* failed_op = nullptr);
  v1::TaskResult NewResult() const;

  SessionLink& link_;
  const std::string session_id_;
  const v1::Device& device_;
  const Contents store_;

  // What the current task has printed, up to a little past its limit.
  std::string log_;
  bool alive_ = true;
  bool met_stateful_program_ = false;
  uint64_t sequence_ = 0;
  uint32_t last_program_ = 0;
  // The current task's objects, except programs, which later tasks reuse.
  absl::flat_hash_set<ObjectId> task_objects_;
  // Keyed by the hash of the source: the program's handle, or its compile
  // error.
  absl::flat_hash_map<Digest, absl::StatusOr<uint32_t>> programs_;
  std::vector<uint32_t> stateful_programs_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_TASK_RUNNER_H_
