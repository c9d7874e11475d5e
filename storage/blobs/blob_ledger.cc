#include "storage/blobs/blob_ledger.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace farshore {

std::optional<uint64_t> BlobLedger::BytesOf(const Key& key) const {
  const auto it = entries_.find(key);
  return it == entries_.end() ? std::nullopt : std::optional(it->second.bytes);
}

void BlobLedger::Add(const Key& key, uint64_t bytes, bool fresh) {
  Remove(key);
  // Blobs written while the quota was lifted get no grace period, or they would
  // block the tenant's uploads.
  const bool spared = fresh && quotas_(key.first).stored_bytes() > 0;
  Entry& entry = entries_[key] = {
      .bytes = bytes, .written = spared ? clock_() : absl::InfinitePast()};
  accounts_[key.first].bytes += bytes;
  bytes_ += bytes;
  if (!holds_.contains(key)) MarkIdle(key, entry);
}

void BlobLedger::Remove(const Key& key) {
  const auto it = entries_.find(key);
  if (it == entries_.end()) return;
  if (!holds_.contains(key)) UnmarkIdle(key, it->second);
  Unreserve(key.first, it->second.bytes);
  entries_.erase(it);
}

void BlobLedger::Hold(const Key& key) {
  if (holds_[key]++ > 0) return;
  if (const auto it = entries_.find(key); it != entries_.end()) {
    UnmarkIdle(key, it->second);
  }
}

void BlobLedger::Release(const Key& key) {
  if (--holds_.at(key) > 0) return;
  holds_.erase(key);
  if (const auto it = entries_.find(key); it != entries_.end()) {
    MarkIdle(key, it->second);
  }
}

void BlobLedger::MarkIdle(const Key& key, Entry& entry) {
  entry.last_use = ++uses_;
  accounts_[key.first].idle.emplace(entry.last_use, key.second);
  idle_bytes_ += entry.bytes;
}

void BlobLedger::UnmarkIdle(const Key& key, const Entry& entry) {
  accounts_[key.first].idle.erase(entry.last_use);
  idle_bytes_ -= entry.bytes;
}

absl::StatusOr<std::vector<BlobLedger::Key>> BlobLedger::Reserve(
    const Tenant& tenant, uint64_t bytes) {
  ABSL_ASSIGN_OR_RETURN(std::vector<Key> evicted, PastQuota(tenant, bytes));
  if (bytes > capacity_ || bytes_ - idle_bytes_ > capacity_ - bytes) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "no room for a blob of ", FormatBytes(bytes), ": the store's cap is ",
        FormatBytes(capacity_), ", and too much of it is in use"));
  }
  for (const Key& key : evicted) Remove(key);
  while (bytes_ > capacity_ - bytes) Remove(evicted.emplace_back(OldestIdle()));
  accounts_[tenant].bytes += bytes;
  bytes_ += bytes;
  return evicted;
}

absl::StatusOr<std::vector<BlobLedger::Key>> BlobLedger::ReserveOrReclaim(
    const Tenant& tenant, uint64_t bytes, absl::Mutex& guard) {
  const auto settled = [this] { return !reclaiming_; };
  for (bool may_reclaim = true;;) {
    absl::StatusOr<std::vector<Key>> evicted = Reserve(tenant, bytes);
    if (evicted.ok() || !reclaimer_ || !may_reclaim) return evicted;
    const uint64_t quota = quotas_(tenant).stored_bytes();
    if (bytes > capacity_ || (quota > 0 && bytes > quota)) return evicted;
    // What another caller reclaims may be enough for both.
    if (reclaiming_) {
      guard.Await(absl::Condition(&settled));
      continue;
    }
    const Tenant whose = PastQuota(tenant, bytes).ok() ? "" : tenant;
    const BlobStore::Reclaimer reclaim = reclaimer_;
    const uint64_t uses_before = uses_;
    reclaiming_ = true;
    guard.unlock();
    may_reclaim = reclaim(whose);
    guard.lock();
    reclaiming_ = false;
    if (!may_reclaim) continue;
    // The released blobs belong to no upload, so they get no grace.
    const auto& idle = accounts_[tenant].idle;
    for (auto it = idle.upper_bound(uses_before); it != idle.end(); ++it) {
      entries_.at({tenant, it->second}).written = absl::InfinitePast();
    }
  }
}

void BlobLedger::Unreserve(const Tenant& tenant, uint64_t bytes) {
  accounts_[tenant].bytes -= bytes;
  bytes_ -= bytes;
}

absl::StatusOr<std::vector<BlobLedger::Key>> BlobLedger::PastQuota(
    const Tenant& tenant, uint64_t bytes) {
  std::vector<Key> evicted;
  const uint64_t quota = quotas_(tenant).stored_bytes();
  if (quota == 0) return evicted;
  const Account& account = accounts_[tenant];
  const absl::Time now = clock_();
  uint64_t kept = account.bytes;
  const auto fits = [&] { return bytes <= quota && kept <= quota - bytes; };
  for (auto it = account.idle.begin(); !fits() && it != account.idle.end();
       ++it) {
    Key key(tenant, it->second);
    if (const Entry& entry = entries_.at(key);
        now - entry.written >= kQuotaGrace) {
      kept -= entry.bytes;
      evicted.push_back(std::move(key));
    }
  }
  if (fits()) return evicted;
  return OverQuota(tenant, absl::StrCat(FormatBytes(quota), " of stored bytes"),
                   "a blob of ", FormatBytes(bytes), " does not fit beside ",
                   FormatBytes(kept),
                   " in checkpoints, jobs and the last minute's uploads");
}

BlobLedger::Key BlobLedger::OldestIdle() const {
  const auto& [tenant, account] =
      *std::ranges::min_element(accounts_, {}, [](const auto& named) {
        const auto& idle = named.second.idle;
        return idle.empty() ? UINT64_MAX : idle.begin()->first;
      });
  return {tenant, account.idle.begin()->second};
}

BlobUsage BlobLedger::Usage() const {
  BlobUsage usage{.held_bytes = bytes_ - idle_bytes_};
  for (const auto& [tenant, account] : accounts_) {
    usage.bytes[tenant] = account.bytes;
  }
  return usage;
}

}  // namespace farshore
