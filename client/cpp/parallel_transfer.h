#ifndef FARSHORE_CLIENT_CPP_PARALLEL_TRANSFER_H_
#define FARSHORE_CLIENT_CPP_PARALLEL_TRANSFER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "client/cpp/options.h"
#include "rpc/call_group.h"

namespace farshore::client {

// Threads that move the caller's data over several connections. The first error
// stops them all. Thread-safe once it is started.
class ParallelTransfer {
 public:
  // One call's context, cancelled when the transfer stops.
  class Call : public grpc::ClientContext {
   public:
    explicit Call(ParallelTransfer& transfer)
        : member_(transfer.calls_, *this) {}

   private:
    CallGroup::Member member_;
  };

  ParallelTransfer(uint64_t total_bytes, Progress progress)
      : total_(total_bytes), progress_(std::move(progress)) {}
  // Stops the work, and returns when nothing refers to the caller's memory.
  ~ParallelTransfer();

  // Runs `work(0)` to `work(threads - 1)`, each on a thread of its own.
  void Start(size_t threads, std::function<absl::Status(size_t)> work);

  // Reports progress, and returns the first error so far.
  absl::Status Poll();
  // Waits for all the work, reporting progress.
  absl::Status Finish();

  CallGroup& calls() { return calls_; }
  bool stopped() const { return calls_.cancelled(); }
  void Count(int64_t bytes) { done_ += bytes; }
  // Wraps the caller's memory without a copy.
  absl::Cord Borrow(std::string_view bytes);

 private:
  const uint64_t total_;
  const Progress progress_;
  std::atomic<uint64_t> done_ = 0;
  CallGroup calls_;
  std::function<absl::Status(size_t)> work_;
  std::vector<std::thread> threads_;

  absl::Mutex mu_;
  absl::Status error_ ABSL_GUARDED_BY(mu_);
  size_t working_ ABSL_GUARDED_BY(mu_) = 0;
  size_t borrows_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_PARALLEL_TRANSFER_H_
