#ifndef FARSHORE_SCHEDULER_JOBS_LOCALITY_H_
#define FARSHORE_SCHEDULER_JOBS_LOCALITY_H_

#include <cstddef>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/hash/hash.h"

namespace farshore {

// Hashes of the inputs that a worker is slow to fetch for a task. 0 is none.
struct AffinityKeys {
  // The task's largest blob input.
  size_t blob = 0;
  size_t programs = 0;
};

// Remembers which workers lately ran tasks with which affinity keys. It is only
// a hint. Not thread-safe.
class Locality {
 public:
  static constexpr int kBest = 8;

  void Note(const std::string& worker, const AffinityKeys& affinity) {
    constexpr size_t kMaxItems = 1 << 20;
    if (workers_.size() >= kMaxItems) workers_.clear();
    for (const size_t item : {affinity.blob, affinity.programs}) {
      if (Rate(worker, item) != kHere) {
        workers_[item].push_back(absl::HashOf(worker));
      }
    }
  }

  // Higher is better. The blob counts for more than the programs.
  int Score(const std::string& worker, const AffinityKeys& affinity) const {
    return (3 * Rate(worker, affinity.blob)) + Rate(worker, affinity.programs);
  }

 private:
  static constexpr int kElsewhere = 0;
  static constexpr int kNowhere = 1;
  static constexpr int kHere = 2;

  int Rate(const std::string& worker, size_t item) const {
    if (item == 0) return kHere;
    const auto it = workers_.find(item);
    if (it == workers_.end()) return kNowhere;
    return absl::c_linear_search(it->second, absl::HashOf(worker)) ? kHere
                                                                   : kElsewhere;
  }

  absl::flat_hash_map<size_t, absl::InlinedVector<size_t, 2>> workers_;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_JOBS_LOCALITY_H_
