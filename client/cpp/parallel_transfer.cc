#include "client/cpp/parallel_transfer.h"

#include <utility>

namespace farshore::client {

ParallelTransfer::~ParallelTransfer() {
  calls_.Cancel();
  for (std::thread& thread : threads_) thread.join();
  const auto released = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return borrows_ == 0;
  };
  const absl::MutexLock lock(mu_, absl::Condition(&released));
}

void ParallelTransfer::Start(size_t threads,
                             std::function<absl::Status(size_t)> work) {
  work_ = std::move(work);
  const absl::MutexLock starting(mu_);
  working_ = threads;
  for (size_t index = 0; index < threads; ++index) {
    threads_.emplace_back([this, index] {
      const absl::Status status = work_(index);
      {
        const absl::MutexLock lock(mu_);
        error_.Update(status);
        --working_;
      }
      if (!status.ok()) calls_.Cancel();
    });
  }
}

absl::Status ParallelTransfer::Poll() {
  if (progress_) progress_(done_, total_);
  const absl::MutexLock lock(mu_);
  return error_;
}

absl::Status ParallelTransfer::Finish() {
  const auto finished = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return working_ == 0;
  };
  for (;;) {
    const bool done = mu_.LockWhenWithTimeout(absl::Condition(&finished),
                                              absl::Milliseconds(100));
    mu_.unlock();
    if (absl::Status status = Poll(); done || !status.ok()) return status;
  }
}

absl::Cord ParallelTransfer::Borrow(std::string_view bytes) {
  mu_.lock();
  ++borrows_;
  mu_.unlock();
  return absl::MakeCordFromExternal(bytes, [this] {
    const absl::MutexLock lock(mu_);
    --borrows_;
  });
}

}  // namespace farshore::client
