#ifndef FARSHORE_STORAGE_BLOBS_RESUMABLE_WRITES_H_
#define FARSHORE_STORAGE_BLOBS_RESUMABLE_WRITES_H_

#include <cstdint>
#include <list>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "storage/blobs/directory_store.h"

namespace farshore {

// Keeps partly written blobs, so that a later call can resume a broken upload.
// They take space in the store, so only a few are kept, and they are dropped
// when another blob would not fit. Thread-safe.
class ResumableWrites {
 public:
  // One call's access to a blob. If the call ends with the blob unfinished, the
  // bytes written so far are kept. Not thread-safe.
  class Write {
   public:
    Write(Write&&) = default;
    ~Write();

    // Appends the part of `data` beyond committed(), and stores the blob once
    // it is complete.
    //   FailedPrecondition: `offset` is past committed(); the write is kept.
    // Any other error drops the write.
    absl::Status Add(uint64_t offset, absl::Cord data);

    uint64_t committed() const { return writer_ ? writer_->written() : size_; }
    bool complete() const { return complete_; }

   private:
    friend class ResumableWrites;
    Write(ResumableWrites& owner, Tenant tenant, const Digest& digest,
          uint64_t size)
        : owner_(owner),
          tenant_(std::move(tenant)),
          digest_(digest),
          size_(size) {}

    ResumableWrites& owner_;
    Tenant tenant_;
    Digest digest_;
    uint64_t size_;
    std::unique_ptr<DirectoryStore::Writer> writer_;
    bool complete_ = false;
  };

  // `store` must outlive this, and this must outlive its writes.
  explicit ResumableWrites(DirectoryStore& store) : store_(store) {}

  // Starts or resumes a blob. If the store has it, the result is complete.
  absl::StatusOr<Write> Open(const Tenant& tenant, const Digest& digest,
                             uint64_t size);

  // Drops the kept writes, freeing their space. False if there were none.
  bool DropKept();

 private:
  struct Kept {
    Tenant tenant;
    Digest digest;
    std::unique_ptr<DirectoryStore::Writer> writer;
  };

  DirectoryStore& store_;
  absl::Mutex mu_;
  // Oldest first.
  std::list<Kept> kept_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_BLOBS_RESUMABLE_WRITES_H_
