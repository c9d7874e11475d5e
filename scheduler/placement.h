#ifndef FARSHORE_SCHEDULER_PLACEMENT_H_
#define FARSHORE_SCHEDULER_PLACEMENT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/v1/device.pb.h"
#include "farshore/v1/device_service.pb.h"

namespace farshore {

// What one session takes of its hardware.
struct Demand {
  // Its budget, or what it was last seen to use if it has none.
  uint64_t memory = 0;
  bool exclusive = false;
};

// The load on one piece of hardware, which may be several devices (one per
// API).
struct Hardware {
  uint32_t max_sessions = 0;
  uint32_t sessions = 0;
  uint64_t memory = 0;
  bool exclusive = false;
  // The latest round in which an open that has to wait claimed it.
  uint64_t claimed_in = 0;

  void Add(const Demand& demand);
  void Remove(const Demand& demand);
};

struct Candidate {
  std::shared_ptr<const v1::Device> device;
  std::shared_ptr<Hardware> hardware;
};

// The cluster's devices, and the choice among them. Not thread-safe.
class Placement {
 public:
  // Devices of one worker with one uuid share their hardware.
  void AddWorker(const std::vector<v1::Device>& devices, uint32_t max_sessions);
  void RemoveWorker(const std::string& worker);

  const std::vector<Candidate>& candidates() const { return candidates_; }

  // Lifts all claims. Call it before going through the queue from its front.
  void StartRound() { ++round_; }

  // Picks the best device with room, and leaves it to the caller to add its
  // demand. If all are full and the open `will_wait`, it claims the least
  // loaded match for this round, so that later opens cannot starve it.
  //   Unavailable:        it has to wait.
  //   FailedPrecondition: no device matches.
  //   ResourceExhausted:  no match has that much memory at all.
  absl::StatusOr<Candidate> Choose(const v1::OpenSessionRequest& request,
                                   bool will_wait);

 private:
  absl::Status NoMatch(const v1::DeviceSelector& selector) const;

  std::vector<Candidate> candidates_;
  uint64_t round_ = 1;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_PLACEMENT_H_
