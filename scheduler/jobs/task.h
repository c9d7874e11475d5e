#ifndef FARSHORE_SCHEDULER_JOBS_TASK_H_
#define FARSHORE_SCHEDULER_JOBS_TASK_H_

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/hash/digest.h"
#include "farshore/v1/task.pb.h"

namespace farshore {

// Validation and queries of a single task.

// Checks all that needs no other task, blob or device.
absl::Status CheckTask(const v1::Task& task);

// Visits each buffer's initial data and each comparison's reference data, with
// the size of the buffer. The task must have passed CheckTask.
void ForEachData(const v1::Task& task,
                 absl::FunctionRef<void(const v1::TaskData&, uint64_t)> visit);
// Visits each of the task's Content messages that names a blob.
void ForEachBlob(const v1::Task& task,
                 absl::FunctionRef<void(const v1::Content&)> visit);

bool IsTimed(const v1::Task& task);
bool IsIsolated(const v1::Task& task);

// The index of the source that `device` runs, or -1.
int SourceFor(const v1::TaskProgram& program, const v1::Device& device);

// Serializes deterministically: equal messages give equal bytes.
std::string Canonical(const google::protobuf::MessageLite& message);

// Which devices can run a task.
class DeviceNeeds {
 public:
  explicit DeviceNeeds(const v1::Task& task);

  bool MetBy(const v1::Device& device) const;
  // For error messages.
  std::string ToString() const;
  // A map key, equal for equal needs.
  std::string Key() const;

 private:
  v1::DeviceSelector selector_;
  // For each program, the languages in which it has a source.
  std::set<std::set<int>> languages_;
};

// A task whose inputs all exist.
struct ReadyTask {
  struct Piece {
    v1::Content content;
    // Known only for another task's output.
    uint64_t size = 0;
  };

  std::vector<Piece> PiecesOf(const v1::TaskData& data) const;
  // The hash of everything that the task's result on `device` depends on.
  Digest CacheKey(const v1::Device& device) const;
  // Copies this task's index, name and output names into `result`.
  void Adopt(v1::TaskResult& result) const;

  uint32_t index = 0;
  v1::Task task;
  // Other tasks' outputs, keyed by OutputOfTask's (task, output).
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Piece> inputs;
};

// A key that is equal for devices on which tasks give the same results.
std::string KindOf(const v1::Device& device);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_TASK_H_
