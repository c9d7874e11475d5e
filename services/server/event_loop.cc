#include "services/server/event_loop.h"

#include "rpc/rpc.h"

namespace farshore {

EventLoop::Use::Use(EventLoop& loop) : loop_(loop) {
  const absl::MutexLock lock(loop_.mu_);
  ++loop_.uses_;
}

EventLoop::Use::~Use() {
  const absl::MutexLock lock(loop_.mu_);
  --loop_.uses_;
}

EventLoop::EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue)
    : queue_(std::move(queue)), thread_([this] { Run(); }) {}

EventLoop::~EventLoop() {
  const auto unused = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return uses_ == 0;
  };
  const absl::MutexLock lock(mu_, absl::Condition(&unused));
  queue_->Shutdown();
}

void EventLoop::Run() {
  void* tag = nullptr;
  bool ok = false;
  while (NextEvent(*queue_, absl::InfiniteDuration(), &tag, &ok) ==
         grpc::CompletionQueue::GOT_EVENT) {
    Operation& operation = *static_cast<Operation*>(tag);
    const std::shared_ptr<void> call = std::move(operation.call_);
    if (operation.handler_) operation.handler_(ok);
  }
}

}  // namespace farshore
