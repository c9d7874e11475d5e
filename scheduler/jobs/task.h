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

// Readings of one task.

// All that can be checked without the job's other tasks, blobs or a device.
absl::Status CheckTask(const v1::Task& task);

// Visits what a task's buffers start with, and its references, each with the
// size of its buffer. The task has been checked.
void ForEachData(const v1::Task& task,
                 absl::FunctionRef<void(const v1::TaskData&, uint64_t)> visit);
// Visits the contents that it names as blobs.
void ForEachBlob(const v1::Task& task,
                 absl::FunctionRef<void(const v1::Content&)> visit);

bool IsTimed(const v1::Task& task);
bool IsIsolated(const v1::Task& task);

// The index of the source that `device` runs, or -1.
int SourceFor(const v1::TaskProgram& program, const v1::Device& device);

// The same bytes for equal messages, whatever the order of their maps.
std::string Canonical(const google::protobuf::MessageLite& message);

// Which devices can run a task.
class DeviceNeeds {
 public:
  explicit DeviceNeeds(const v1::Task& task);

  bool MetBy(const v1::Device& device) const;
  // For people.
  std::string ToString() const;
  // Equal for equal needs.
  std::string Key() const;

 private:
  v1::DeviceSelector selector_;
  // The languages of each program.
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
  // The hash of all that its result on `device` depends on.
  Digest CacheKey(const v1::Device& device) const;
  // Gives a result the names that this task has for itself and its outputs.
  void Adopt(v1::TaskResult& result) const;

  uint32_t index = 0;
  v1::Task task;
  // By the indices of an OutputOfTask.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Piece> inputs;
};

// Equal for devices on which tasks give the same results.
std::string KindOf(const v1::Device& device);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_TASK_H_
