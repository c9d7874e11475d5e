#include "client/cpp/kept_blobs.h"

#include <utility>

namespace farshore::client {

namespace {

// The overhead that each copy is charged on top of its bytes.
constexpr uint64_t kEntryBytes = 256;

}  // namespace

void KeptBlobs::Copy(const std::string& digest, std::string_view bytes) {
  absl::Cord copy{std::string(bytes)};
  const absl::MutexLock lock(mu_);
  if (copies_.erase(digest) == 0) copied_bytes_ += kEntryBytes + bytes.size();
  copies_[digest] = std::move(copy);
  for (; copied_bytes_ > capacity_; copies_.pop_front()) {
    copied_bytes_ -= kEntryBytes + copies_.front().second.size();
  }
}

void KeptBlobs::Refer(const std::string& digest, absl::Cord bytes,
                      const std::shared_ptr<const void>& owner) {
  const absl::MutexLock lock(mu_);
  if (references_.size() >= sweep_at_) {
    absl::erase_if(references_, [](const auto& entry) {
      return entry.second.owner.expired();
    });
    sweep_at_ = 2 * references_.size();
  }
  references_[digest] = {std::move(bytes), owner};
}

std::optional<std::string> KeptBlobs::Find(const std::string& digest) {
  const absl::MutexLock lock(mu_);
  if (const auto it = copies_.find(digest); it != copies_.end()) {
    return std::string(it->second);
  }
  const auto it = references_.find(digest);
  const std::shared_ptr<const void> owner =
      it == references_.end() ? nullptr : it->second.owner.lock();
  if (!owner) return std::nullopt;
  return std::string(it->second.bytes);
}

}  // namespace farshore::client
