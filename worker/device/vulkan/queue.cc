#include "worker/device/vulkan/queue.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "worker/device/vulkan/loop_guard.h"

namespace farshore {
namespace {

constexpr size_t kMaxInFlight = 16;
constexpr uint64_t kProbePeriodNanoseconds = 100'000'000;

}  // namespace

absl::StatusOr<std::unique_ptr<VulkanQueue>> VulkanQueue::Create(
    const VulkanContext& context) {
  auto self = absl::WrapUnique(new VulkanQueue(context));
  const VkSemaphoreTypeCreateInfo type{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
      .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
  ABSL_RETURN_IF_ERROR(CheckVk(
      vkCreateSemaphore(context.device(), &info, nullptr, &self->timeline_),
      "creating a semaphore"));
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO,
                                .flags = VK_FENCE_CREATE_SIGNALED_BIT};
  ABSL_RETURN_IF_ERROR(
      CheckVk(vkCreateFence(context.device(), &fence, nullptr, &self->probe_),
              "creating a fence"));
  ABSL_ASSIGN_OR_RETURN(
      self->state_buffer_,
      VulkanBuffer::Create(context, sizeof(QueueState), MemoryKind::kHost));
  new (self->state_buffer_->pointer()) QueueState();
  return self;
}

VulkanQueue::~VulkanQueue() {
  vkQueueWaitIdle(context_.queue());
  vkDestroyFence(context_.device(), probe_, nullptr);
  vkDestroySemaphore(context_.device(), timeline_, nullptr);
}

absl::StatusOr<Recording*> VulkanQueue::Current() {
  if (current_.recording) return current_.recording.get();
  uint64_t oldest = 0;
  {
    const absl::MutexLock lock(mu_);
    ABSL_RETURN_IF_ERROR(broken_);
    if (in_flight_.size() >= kMaxInFlight)
      oldest = in_flight_.front().fence_value;
  }
  ABSL_RETURN_IF_ERROR(Wait(oldest));

  std::unique_ptr<Recording> recording;
  if (const absl::MutexLock lock(mu_); !spare_.empty()) {
    recording = std::move(spare_.back());
    spare_.pop_back();
  }
  if (!recording) {
    ABSL_ASSIGN_OR_RETURN(recording,
                          Recording::Create(context_, Recording::Use::kOnce));
  }
  ABSL_RETURN_IF_ERROR(recording->Begin());
  current_.recording = std::move(recording);
  return current_.recording.get();
}

absl::Status VulkanQueue::Read(const Range& from, char* to) {
  ABSL_ASSIGN_OR_RETURN(Recording * recording, Current());
  ABSL_ASSIGN_OR_RETURN(const char* staged, recording->AddRead(from));
  current_.reads.push_back({staged, to, from.size});
  return absl::OkStatus();
}

void VulkanQueue::SignalFence(uint64_t fence_value) {
  const absl::Status status = Submit(fence_value);
  current_.fence_value = fence_value;
  const absl::MutexLock lock(mu_);
  if (status.ok()) {
    submitted_ = fence_value;
    in_flight_.push_back(std::move(current_));
  } else {
    broken_ = Failure(v1::ERROR_REASON_DEVICE_FAULT, status.message());
  }
  current_ = {};
}

absl::Status VulkanQueue::Submit(uint64_t fence_value) {
  ABSL_ASSIGN_OR_RETURN(Recording * recording, Current());
  recording->AddFenceWrite(*state_buffer_, fence_value);
  ABSL_RETURN_IF_ERROR(recording->End());
  VkCommandBuffer commands = recording->commands();
  const VkTimelineSemaphoreSubmitInfo signal{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &fence_value};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &signal,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline_};
  const absl::MutexLock lock(submit_mu_);
  return CheckVk(vkQueueSubmit(context_.queue(), 1, &info, VK_NULL_HANDLE),
                 "submitting work");
}

// After a fault, NVIDIA's driver lets a wait on a semaphore block for ever, but
// does report the lost device to a wait on a VkFence.
VkResult VulkanQueue::Probe() {
  const absl::MutexLock lock(submit_mu_);
  const VkResult state = vkWaitForFences(context_.device(), 1, &probe_, VK_TRUE,
                                         kProbePeriodNanoseconds / 100);
  if (state != VK_SUCCESS) return state == VK_TIMEOUT ? VK_SUCCESS : state;
  vkResetFences(context_.device(), 1, &probe_);
  return vkQueueSubmit(context_.queue(), 0, nullptr, probe_);
}

uint64_t VulkanQueue::LastValidFenceValue() const {
  auto* queue_state = reinterpret_cast<QueueState*>(state_buffer_->pointer());
  const uint32_t value = std::atomic_ref(queue_state->last_valid).load();
  return value == UINT32_MAX ? UINT64_MAX : value;
}

bool VulkanQueue::Reached(uint64_t fence_value) {
  const absl::MutexLock lock(mu_);
  if (reached_ >= fence_value) return true;
  uint64_t done =
      std::atomic_ref(*reinterpret_cast<uint64_t*>(state_buffer_->pointer()))
          .load(std::memory_order_acquire);
  done = std::min(done, LastValidFenceValue());
  if (done < fence_value) return false;
  // A recording is reusable only once the semaphore has signalled. A lost
  // device's semaphore is meaningless, so then only the fence value counts.
  if (uint64_t signalled = 0;
      vkGetSemaphoreCounterValue(context_.device(), timeline_, &signalled) ==
      VK_SUCCESS) {
    done = std::min(done, signalled);
  }
  for (; !in_flight_.empty() && in_flight_.front().fence_value <= done;
       in_flight_.pop_front()) {
    Submission& submission = in_flight_.front();
    for (const PendingRead& read : submission.reads) {
      std::copy_n(read.from, read.size, read.to);
    }
    spare_.push_back(std::move(submission.recording));
    reached_ = submission.fence_value;
  }
  return reached_ >= fence_value;
}

absl::Status VulkanQueue::Wait(uint64_t fence_value) {
  if (Reached(fence_value)) return absl::OkStatus();
  if (const absl::MutexLock lock(mu_); fence_value > submitted_) return broken_;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline_,
                                 .pValues = &fence_value};
  VkResult result = VK_SUCCESS;
  while ((result = vkWaitSemaphores(context_.device(), &info,
                                    kProbePeriodNanoseconds)) == VK_TIMEOUT &&
         (result = Probe()) == VK_SUCCESS) {
  }
  if (Reached(fence_value)) return absl::OkStatus();
  if (fence_value > LastValidFenceValue()) {
    return Failure(
        v1::ERROR_REASON_DEVICE_FAULT,
        "a kernel's loops took over 65,535 rounds in one thread, and "
        "this lavapipe cuts them short there; use more threads, more launches, "
        "or Mesa 26.2");
  }
  return Failure(v1::ERROR_REASON_DEVICE_FAULT,
                 CheckVk(result == VK_SUCCESS ? VK_ERROR_DEVICE_LOST : result,
                         "a kernel faulted")
                     .message());
}

void VulkanQueue::Trim() {
  const absl::MutexLock lock(mu_);
  spare_.resize(std::min<size_t>(spare_.size(), 1));
}

}  // namespace farshore
