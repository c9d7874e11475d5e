#include "scheduler/workers/lost_workers.h"

#include <algorithm>

namespace farshore {

void LostWorkers::Add(const std::string& id, const std::string& address,
                      std::string_view reason) {
  constexpr size_t kMaxListed = 20;
  if (std::ranges::count(latest_, id, &v1::LostWorker::id) > 0) return;
  ++count_;
  if (latest_.size() == kMaxListed) latest_.pop_back();
  v1::LostWorker& lost = latest_.emplace_front();
  lost.set_id(id);
  lost.set_address(address);
  lost.set_reason(reason);
  *lost.mutable_lose_time() = ToTimestamp(wall_clock_());
}

void LostWorkers::Remove(const std::string& id) {
  std::erase_if(latest_,
                [&](const v1::LostWorker& lost) { return lost.id() == id; });
}

google::protobuf::RepeatedPtrField<v1::LostWorker> LostWorkers::Recent() const {
  constexpr absl::Duration kListedFor = absl::Hours(24);
  google::protobuf::RepeatedPtrField<v1::LostWorker> recent;
  for (const v1::LostWorker& lost : latest_) {
    if (wall_clock_() - FromTimestamp(lost.lose_time()) <= kListedFor) {
      *recent.Add() = lost;
    }
  }
  return recent;
}

}  // namespace farshore
