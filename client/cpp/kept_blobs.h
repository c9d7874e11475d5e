#ifndef FARSHORE_CLIENT_CPP_KEPT_BLOBS_H_
#define FARSHORE_CLIENT_CPP_KEPT_BLOBS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/linked_hash_map.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"

namespace farshore::client {

// The bytes of a client's latest uploads, for when the cluster has evicted
// them. Thread-safe.
class KeptBlobs {
 public:
  explicit KeptBlobs(uint64_t capacity) : capacity_(capacity) {}

  uint64_t capacity() const { return capacity_; }

  // Keeps a copy, evicting the oldest copies if over capacity.
  void Copy(const std::string& digest, std::string_view bytes);
  // Keeps a reference, which does not count towards the capacity. `bytes` may
  // borrow memory that stays valid while `owner` lives.
  void Refer(const std::string& digest, absl::Cord bytes,
             const std::shared_ptr<const void>& owner);

  std::optional<std::string> Find(const std::string& digest);

 private:
  struct Reference {
    absl::Cord bytes;
    std::weak_ptr<const void> owner;
  };

  const uint64_t capacity_;
  absl::Mutex mu_;
  // Oldest first.
  absl::linked_hash_map<std::string, absl::Cord> copies_ ABSL_GUARDED_BY(mu_);
  uint64_t copied_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  absl::flat_hash_map<std::string, Reference> references_ ABSL_GUARDED_BY(mu_);
  size_t sweep_at_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_KEPT_BLOBS_H_
