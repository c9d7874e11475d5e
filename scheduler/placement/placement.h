#ifndef FARSHORE_SCHEDULER_PLACEMENT_PLACEMENT_H_
#define FARSHORE_SCHEDULER_PLACEMENT_PLACEMENT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/v1/device.pb.h"
#include "farshore/v1/device_service.pb.h"

namespace farshore {

// The kind of a device, for work that could run on several. Lower is better,
// however busy: a discrete GPU goes before an integrated one and that before a
// CPU driver, and among equals CUDA goes before Vulkan.
using DeviceTier = std::tuple<bool, bool, v1::Api>;
inline DeviceTier TierOf(const v1::Device& device) {
  return {device.cpu(), device.integrated(), device.api()};
}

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
  // Its worker takes no new sessions.
  bool closed = false;
  // The latest round in which an open that has to wait claimed it.
  uint64_t claimed_in = 0;
};

struct Candidate {
  std::shared_ptr<const v1::Device> device;
  std::shared_ptr<Hardware> hardware;
};

// One session's share of a device's hardware, for as long as this lives.
class Booking {
 public:
  Booking(Candidate place, const Demand& demand);
  Booking(Booking&&) = default;
  ~Booking();

  const v1::Device& device() const { return *place_.device; }
  void Resize(const Demand& demand);

 private:
  Candidate place_;
  Demand demand_;
};

// The cluster's devices, and the choice among them. Not thread-safe.
class Placement {
 public:
  // Devices of one worker with one uuid share their hardware.
  std::vector<std::shared_ptr<Hardware>> AddWorker(
      const std::vector<v1::Device>& devices, uint32_t max_sessions);
  void RemoveWorker(const std::string& worker);

  const std::vector<Candidate>& candidates() const { return candidates_; }

  std::optional<Candidate> Find(const std::string& worker,
                                const std::string& device) const;

  // Lifts all claims. Call it before going through the queue from its front.
  void StartRound() { ++round_; }

  // Picks the best device with room, on the worker `avoid` only if there is no
  // other, and leaves it to the caller to book it. If all are full and the open
  // `will_wait`, it claims the least loaded match for this round, so that later
  // opens cannot starve it. With `numerics`, only a device that has those will
  // do (see NumericsOf).
  //   Unavailable:        it has to wait.
  //   FailedPrecondition: no device matches.
  //   ResourceExhausted:  no match has that much memory at all.
  absl::StatusOr<Candidate> Choose(const v1::OpenSessionRequest& request,
                                   bool will_wait, std::string_view avoid = {},
                                   std::string_view numerics = {});

  // The same for `count` devices, each on other hardware. An open that waits
  // claims as many, those with room too. FailedPrecondition also if fewer
  // match.
  absl::StatusOr<std::vector<Candidate>> ChooseSeveral(
      const v1::OpenSessionRequest& request, size_t count, bool will_wait);

  bool IsClaimed(const Hardware& hardware) const {
    return hardware.claimed_in == round_;
  }

 private:
  absl::Status NoMatch(const v1::DeviceSelector& selector) const;

  std::vector<Candidate> candidates_;
  uint64_t round_ = 1;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_PLACEMENT_PLACEMENT_H_
