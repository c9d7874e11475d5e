#ifndef FARSHORE_RPC_CALL_GROUP_H_
#define FARSHORE_RPC_CALL_GROUP_H_

#include <atomic>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "grpcpp/client_context.h"

namespace farshore {

// Calls that can be cancelled together. Thread-safe.
class CallGroup {
 public:
  // Keeps a call in the group. The group and the call must outlive the Member.
  class Member {
   public:
    Member(CallGroup& group, grpc::ClientContext& call)
        : group_(group), call_(call) {
      const absl::MutexLock lock(group_.mu_);
      group_.calls_.insert(&call_);
      if (group_.cancelled_) call_.TryCancel();
    }
    Member(const Member&) = delete;
    ~Member() {
      const absl::MutexLock lock(group_.mu_);
      group_.calls_.erase(&call_);
    }

   private:
    CallGroup& group_;
    grpc::ClientContext& call_;
  };

  // Calls that join afterwards are cancelled too.
  void Cancel() {
    const absl::MutexLock lock(mu_);
    cancelled_ = true;
    for (grpc::ClientContext* call : calls_) call->TryCancel();
  }

  bool cancelled() const { return cancelled_; }

 private:
  absl::Mutex mu_;
  absl::flat_hash_set<grpc::ClientContext*> calls_ ABSL_GUARDED_BY(mu_);
  std::atomic<bool> cancelled_ = false;
};

}  // namespace farshore

#endif  // FARSHORE_RPC_CALL_GROUP_H_
