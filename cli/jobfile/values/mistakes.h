#ifndef FARSHORE_CLI_JOBFILE_VALUES_MISTAKES_H_
#define FARSHORE_CLI_JOBFILE_VALUES_MISTAKES_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"

namespace farshore::cli {

// Reading goes on after a mistake, so that one run shows them all. A status may
// hold several, one to a line.

// What depends on a faulty part fails with this, which is never shown.
inline absl::Status KnockOnError() { return absl::CancelledError(""); }
inline bool IsKnockOn(const absl::Status& status) {
  return absl::IsCancelled(status);
}

// Adds the lines of `more` to `all`.
void Accumulate(absl::Status& all, const absl::Status& more);

// A job's mistakes, each once however many tasks have it.
class Mistakes {
 public:
  // `task` is empty for a mistake that is not one task's.
  void Add(const absl::Status& status, std::string_view task = {});

  bool empty() const { return found_.empty(); }
  // In the order of the file. Each names the first task that has it.
  std::vector<std::string> Lines() const;
  // InvalidArgument with the first `most` lines, or OK.
  absl::Status ToStatus(size_t most) const;

 private:
  struct Found {
    std::string text;
    std::string first_task;
    size_t tasks = 0;
  };

  std::vector<Found> found_;
  absl::flat_hash_map<std::string, size_t> by_text_;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_VALUES_MISTAKES_H_
