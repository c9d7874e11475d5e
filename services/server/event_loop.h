#ifndef FARSHORE_SERVICES_SERVER_EVENT_LOOP_H_
#define FARSHORE_SERVICES_SERVER_EVENT_LOOP_H_

#include <memory>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/functional/any_invocable.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/completion_queue.h"

namespace farshore {

// The one thread that drives a server's streams. Its handlers must not block.
class EventLoop {
 public:
  // A slot for one kind of asynchronous operation on a call, such as its reads.
  // At most one operation per slot may be pending.
  class Operation {
   public:
    Operation() = default;
    explicit Operation(absl::AnyInvocable<void(bool ok)> handler)
        : handler_(std::move(handler)) {}

    // Returns the tag to give gRPC. `call` lives until the handler has run.
    void* Tag(std::shared_ptr<void> call) {
      call_ = std::move(call);
      return this;
    }

   private:
    friend class EventLoop;
    absl::AnyInvocable<void(bool)> handler_;
    std::shared_ptr<void> call_;
  };

  // Keeps the completion queue open while a call may still start operations.
  class Use {
   public:
    explicit Use(EventLoop& loop);
    Use(const Use&) = delete;
    ~Use();
    EventLoop& loop() const { return loop_; }
    grpc::ServerCompletionQueue* queue() const { return loop_.queue_.get(); }

   private:
    EventLoop& loop_;
  };

  explicit EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue);
  // Waits until every Use has ended, so shut the server down first.
  ~EventLoop();

 private:
  void Run();

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  absl::Mutex mu_;
  int uses_ ABSL_GUARDED_BY(mu_) = 0;
  std::jthread thread_;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SERVER_EVENT_LOOP_H_
