#include "worker/device/vulkan/timers.h"

#include <array>
#include <cstring>

#include "absl/status/status_macros.h"

namespace farshore {

class VulkanTimers::QueryTimer final : public Timer {
 public:
  QueryTimer(VulkanTimers& timers, Queries queries)
      : timers_(timers), queries_(queries) {}
  ~QueryTimer() override {
    const absl::MutexLock lock(timers_.mu_);
    timers_.free_.push_back(queries_);
  }

  absl::Status Stamp(uint32_t which) {
    ABSL_ASSIGN_OR_RETURN(Recording * recording, timers_.queue_.Current());
    recording->AddTimestamp(queries_.pool, queries_.first + which);
    return absl::OkStatus();
  }

  // The times are copied out in queue order, because asking the driver for them
  // can wait for all later work too.
  absl::Status Stop() override {
    ABSL_RETURN_IF_ERROR(Stamp(1));
    ABSL_ASSIGN_OR_RETURN(Recording * recording, timers_.queue_.Current());
    recording->AddTimestampCopy(queries_.pool, queries_.first, 2,
                                *queries_.results);
    return absl::OkStatus();
  }

  absl::StatusOr<absl::Duration> Elapsed() override {
    const VulkanContext& context = timers_.context_;
    std::array<uint64_t, 2> ticks{};
    std::memcpy(
        ticks.data(),
        queries_.results->pointer() + (queries_.first * sizeof ticks[0]),
        sizeof ticks);
    const uint64_t elapsed =
        (ticks[1] - ticks[0]) & (UINT64_MAX >> (64 - context.timestamp_bits()));
    return absl::Nanoseconds(static_cast<double>(elapsed) *
                             context.physical().limits().timestampPeriod);
  }

 private:
  VulkanTimers& timers_;
  const Queries queries_;
};

VulkanTimers::~VulkanTimers() {
  for (VkQueryPool pool : pools_) {
    vkDestroyQueryPool(context_.device(), pool, nullptr);
  }
}

absl::StatusOr<std::unique_ptr<Timer>> VulkanTimers::Start() {
  ABSL_ASSIGN_OR_RETURN(const Queries queries, Take());
  auto timer = std::make_unique<QueryTimer>(*this, queries);
  vkResetQueryPool(context_.device(), queries.pool, queries.first, 2);
  ABSL_RETURN_IF_ERROR(timer->Stamp(0));
  return timer;
}

absl::StatusOr<VulkanTimers::Queries> VulkanTimers::Take() {
  const absl::MutexLock lock(mu_);
  if (free_.empty()) {
    const VkQueryPoolCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = 256};
    ABSL_ASSIGN_OR_RETURN(
        results_.emplace_back(),
        VulkanBuffer::Create(context_, info.queryCount * sizeof(uint64_t),
                             MemoryKind::kHost));
    VkQueryPool pool = VK_NULL_HANDLE;
    ABSL_RETURN_IF_ERROR(
        CheckVk(vkCreateQueryPool(context_.device(), &info, nullptr, &pool),
                "creating timers"));
    pools_.push_back(pool);
    for (uint32_t first = 0; first < info.queryCount; first += 2) {
      free_.push_back({pool, first, results_.back().get()});
    }
  }
  const Queries queries = free_.back();
  free_.pop_back();
  return queries;
}

}  // namespace farshore
