#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "worker/device/backends.h"
#include "worker/device/vulkan/queue.h"
#include "worker/device/vulkan/texture.h"
#include "worker/device/vulkan/timers.h"

namespace farshore {
namespace {

class VulkanGraph final : public Graph {
 public:
  VulkanGraph(VulkanQueue& queue, std::unique_ptr<Recording> recording)
      : queue_(queue), recording_(std::move(recording)) {}

  absl::Status Run() override {
    ABSL_ASSIGN_OR_RETURN(Recording * current, queue_.Current());
    current->AddCall(*recording_);
    return absl::OkStatus();
  }

  // A command buffer cannot be changed.
  absl::StatusOr<bool> Replace(size_t, const Work&) override { return false; }

 private:
  VulkanQueue& queue_;
  std::unique_ptr<Recording> recording_;
};

class VulkanDevice final : public Device {
 public:
  VulkanDevice(std::unique_ptr<VulkanContext> context,
               std::unique_ptr<VulkanQueue> queue)
      : context_(std::move(context)),
        queue_(std::move(queue)),
        timers_(*context_, *queue_) {}

  absl::StatusOr<std::unique_ptr<Buffer>> Allocate(
      const BufferRequest& request) override {
    return VulkanBuffer::Create(*context_, request.size, request.kind);
  }

  absl::StatusOr<std::unique_ptr<Program>> Load(
      const internal::v1::CompiledProgram& program) override {
    return VulkanProgram::Load(*context_, program, queue_->state_range());
  }

  absl::StatusOr<std::unique_ptr<Graph>> Record(
      std::span<const Work> work, std::span<const v1::GraphOrder>) override {
    ABSL_ASSIGN_OR_RETURN(auto recording,
                          Recording::Create(*context_, Recording::Use::kGraph));
    ABSL_RETURN_IF_ERROR(recording->Begin());
    for (size_t step = 0; step < work.size(); ++step) {
      if (absl::Status status = recording->Add(work[step]); !status.ok()) {
        return InContext(absl::StrCat("the graph's op ", step), status);
      }
    }
    ABSL_RETURN_IF_ERROR(recording->End());
    return std::make_unique<VulkanGraph>(*queue_, std::move(recording));
  }

  absl::StatusOr<std::unique_ptr<Timer>> StartTimer() override {
    return timers_.Start();
  }

  absl::StatusOr<std::unique_ptr<Texture>> CreateTexture(
      const TextureSpec& spec) override {
    return VulkanTexture::Create(*context_, *queue_, spec);
  }

  absl::Status Run(const Work& work) override {
    ABSL_ASSIGN_OR_RETURN(Recording * recording, queue_->Current());
    return recording->Add(work);
  }

  // Copies pass through the recordings' own memory.
  absl::Status Pin(std::span<char>) override { return absl::OkStatus(); }

  absl::Status Write(const Range& to, const char* from) override {
    ABSL_ASSIGN_OR_RETURN(Recording * recording, queue_->Current());
    return recording->AddWrite(to, from);
  }

  absl::Status Read(const Range& from, char* to) override {
    return queue_->Read(from, to);
  }
  void SignalFence(uint64_t value) override { queue_->SignalFence(value); }
  bool Reached(uint64_t value) override { return queue_->Reached(value); }
  absl::Status Wait(uint64_t value) override { return queue_->Wait(value); }
  void Trim() override { queue_->Trim(); }

 private:
  std::unique_ptr<VulkanContext> context_;
  std::unique_ptr<VulkanQueue> queue_;
  VulkanTimers timers_;
};

}  // namespace

absl::StatusOr<std::vector<v1::Device>> ListVulkanDevices() {
  ABSL_ASSIGN_OR_RETURN(const auto instance, VulkanInstance::Create());
  std::vector<v1::Device> devices;
  for (VkPhysicalDevice handle : instance->devices()) {
    devices.push_back(PhysicalDevice(instance->handle(), handle).Describe());
  }
  return devices;
}

absl::StatusOr<std::unique_ptr<Device>> OpenVulkanDevice(int index) {
  ABSL_ASSIGN_OR_RETURN(auto context, VulkanContext::Open(index));
  ABSL_ASSIGN_OR_RETURN(auto queue, VulkanQueue::Create(*context));
  return std::make_unique<VulkanDevice>(std::move(context), std::move(queue));
}

}  // namespace farshore
