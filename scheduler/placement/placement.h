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

// Ranks devices for work that could run on several. Lower is better, regardless
// of load: discrete GPU, then integrated GPU, then CPU driver. Among equals,
// CUDA goes before Vulkan.
using DeviceTier = std::tuple<bool, bool, v1::Api>;
inline DeviceTier TierOf(const v1::Device& device) {
  return {device.cpu(), device.integrated(), device.api()};
}

// The resources that one session takes on its hardware.
struct Demand {
  // The session's memory budget or, if it has none, its last reported use.
  uint64_t memory = 0;
  bool exclusive = false;
};

// The load on one physical device, which is listed as one v1::Device per API.
struct Hardware {
  uint32_t max_sessions = 0;
  uint32_t sessions = 0;
  uint64_t memory = 0;
  bool exclusive = false;
  // The worker takes no new sessions.
  bool closed = false;
  // The latest round in which a waiting open claimed this hardware.
  uint64_t claimed_in = 0;
};

struct Candidate {
  std::shared_ptr<const v1::Device> device;
  std::shared_ptr<Hardware> hardware;
};

// Reserves one session's share of a device's hardware, until destroyed.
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

  // Drops all claims. Call it before each pass over the admission queue.
  void StartRound() { ++round_; }

  // Picks the best device with room, for the caller to book. Uses the worker
  // `avoid` only as a last resort. If all are full and the open `will_wait`,
  // claims the least loaded match for this round, so that later opens cannot
  // starve it. With `numerics`, only a device with that NumericsOf matches.
  //   Unavailable:        the open has to wait.
  //   FailedPrecondition: no device matches.
  //   ResourceExhausted:  no match has that much memory at all.
  absl::StatusOr<Candidate> Choose(const v1::OpenSessionRequest& request,
                                   bool will_wait, std::string_view avoid = {},
                                   std::string_view numerics = {});

  // Like Choose, for `count` devices on distinct hardware. A waiting open
  // claims `count` devices, including those with room. Also fails with
  // FailedPrecondition if fewer than `count` match.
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
