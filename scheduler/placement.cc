#include "scheduler/placement.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "scheduler/selector.h"

namespace farshore {
namespace {

bool HasRoom(const Candidate& candidate,
             const v1::OpenSessionRequest& request) {
  const Hardware& hardware = *candidate.hardware;
  if (hardware.exclusive || hardware.sessions >= hardware.max_sessions) {
    return false;
  }
  if (request.exclusive() && hardware.sessions > 0) return false;
  return request.memory() == 0 ||
         hardware.memory <= candidate.device->memory() - request.memory();
}

// Lower is better.
auto Rank(const Candidate& candidate) {
  return std::tuple(candidate.device->cpu(), candidate.hardware->sessions,
                    candidate.hardware->memory, candidate.device->api());
}

void KeepBetter(const Candidate*& best, const Candidate& candidate) {
  if (!best || Rank(candidate) < Rank(*best)) best = &candidate;
}

}  // namespace

void Hardware::Add(const Demand& demand) {
  ++sessions;
  memory += demand.memory;
  exclusive |= demand.exclusive;
}

void Hardware::Remove(const Demand& demand) {
  --sessions;
  memory -= demand.memory;
  exclusive &= !demand.exclusive;
}

void Placement::AddWorker(const std::vector<v1::Device>& devices,
                          uint32_t max_sessions) {
  std::map<std::string, std::shared_ptr<Hardware>> by_uuid;
  for (const v1::Device& device : devices) {
    std::shared_ptr<Hardware>& hardware = by_uuid[device.uuid()];
    if (!hardware) {
      hardware =
          std::make_shared<Hardware>(Hardware{.max_sessions = max_sessions});
    }
    candidates_.push_back({std::make_shared<v1::Device>(device), hardware});
  }
}

void Placement::RemoveWorker(const std::string& worker) {
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    return candidate.device->worker() == worker;
  });
}

absl::StatusOr<Candidate> Placement::Choose(
    const v1::OpenSessionRequest& request, bool will_wait) {
  if (candidates_.empty()) {
    return absl::UnavailableError("the cluster has no workers");
  }
  const Candidate* best = nullptr;
  const Candidate* best_full = nullptr;
  uint64_t most_memory = 0;
  bool matched = false;
  for (const Candidate& candidate : candidates_) {
    if (!Matches(request.device(), *candidate.device)) continue;
    matched = true;
    most_memory = std::max(most_memory, candidate.device->memory());
    if (request.memory() > candidate.device->memory() ||
        candidate.hardware->claimed_in == round_) {
      continue;
    }
    KeepBetter(HasRoom(candidate, request) ? best : best_full, candidate);
  }
  if (best) return *best;
  if (!matched) return NoMatch(request.device());
  if (request.memory() > most_memory) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the memory budget is ", FormatBytes(request.memory()),
        ", and the largest matching device has ", FormatBytes(most_memory)));
  }
  if (best_full && will_wait) best_full->hardware->claimed_in = round_;
  return absl::UnavailableError(
      absl::StrCat("every device that matches (", Describe(request.device()),
                   ") is full, or promised to an earlier open"));
}

absl::Status Placement::NoMatch(const v1::DeviceSelector& selector) const {
  std::set<std::string> kinds;
  for (const Candidate& candidate : candidates_) {
    const v1::Device& device = *candidate.device;
    kinds.insert(absl::StrCat(device.name(), " (", v1::Api_Name(device.api()),
                              ", ", device.architecture(), ")"));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("no device matches the selector (", Describe(selector),
                   "); the cluster has ", absl::StrJoin(kinds, ", ")));
}

}  // namespace farshore
