#ifndef FARSHORE_SCHEDULER_WORKERS_LOST_WORKERS_H_
#define FARSHORE_SCHEDULER_WORKERS_LOST_WORKERS_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include "common/clock.h"
#include "farshore/v1/cluster_service.pb.h"

namespace farshore {

// The workers that left without shutting down, since this scheduler started.
// Not thread-safe.
class LostWorkers {
 public:
  explicit LostWorkers(Clock wall_clock) : wall_clock_(std::move(wall_clock)) {}

  // Does nothing if the worker is listed already.
  void Add(const std::string& id, const std::string& address,
           std::string_view reason);
  // For a worker that has joined again. Its loss stays in `count`.
  void Remove(const std::string& id);

  uint64_t count() const { return count_; }
  // As ListWorkersResponse.lost.
  google::protobuf::RepeatedPtrField<v1::LostWorker> Recent() const;

 private:
  const Clock wall_clock_;
  // Newest first.
  std::deque<v1::LostWorker> latest_;
  uint64_t count_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_WORKERS_LOST_WORKERS_H_
