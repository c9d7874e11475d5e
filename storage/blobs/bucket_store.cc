#include "storage/blobs/bucket_store.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/log/absl_log.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

// The suffix is the version of the layout.
constexpr std::string_view kBlobsFolder = "blobs-1";

std::string ObjectOf(const std::pair<Tenant, Digest>& key) {
  return absl::StrCat(kBlobsFolder, "/", key.first, "/", key.second.Hex());
}

}  // namespace

absl::StatusOr<std::unique_ptr<BucketStore>> BucketStore::Open(
    Bucket& bucket, DirectoryStore& local, uint64_t capacity,
    std::function<bool()> is_owner, Quotas quotas) {
  std::vector<std::tuple<absl::Time, Key, uint64_t>> found;
  ABSL_RETURN_IF_ERROR(bucket.List(
      [&](std::string_view name, uint64_t size, absl::Time written) {
        const std::vector<std::string> parts = absl::StrSplit(name, '/');
        const absl::StatusOr<Digest> digest = Digest::Parse(parts.back());
        if (parts.size() == 3 && parts[0] == kBlobsFolder && digest.ok()) {
          found.emplace_back(written, Key(parts[1], *digest), size);
        }
      }));
  std::ranges::sort(found);
  auto store = absl::WrapUnique(new BucketStore(
      bucket, local, capacity, std::move(is_owner), std::move(quotas)));
  const absl::MutexLock lock(store->mu_);
  for (const auto& [written, key, size] : found) {
    store->ledger_.Add(key, size, /*fresh=*/false);
  }
  return store;
}

absl::StatusOr<BlobHold> BucketStore::Hold(const Tenant& tenant,
                                           std::span<const Digest> digests) {
  std::vector<std::optional<uint64_t>> sizes;
  std::vector<Key> keys;
  const absl::MutexLock lock(mu_);
  for (const Digest& digest : digests) {
    const Key& key = keys.emplace_back(tenant, digest);
    ledger_.Hold(key);
    sizes.push_back(digest == Digest() ? 0 : ledger_.BytesOf(key));
  }
  return BlobHold(std::move(sizes),
                  [this, keys = std::move(keys)] { Release(keys); });
}

void BucketStore::Release(std::span<const Key> keys) {
  const absl::MutexLock lock(mu_);
  for (const Key& key : keys) ledger_.Release(key);
}

void BucketStore::SetReclaimer(const Reclaimer& reclaimer) {
  const absl::MutexLock lock(mu_);
  ledger_.SetReclaimer(reclaimer);
}

BlobUsage BucketStore::Usage() {
  const absl::MutexLock lock(mu_);
  return ledger_.Usage();
}

void BucketStore::LockKey(const Key& key) {
  const auto is_free = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return !locked_keys_.contains(key);
  };
  const absl::MutexLock lock(mu_, absl::Condition(&is_free));
  locked_keys_.insert(key);
}

void BucketStore::UnlockKey(const Key& key) {
  const absl::MutexLock lock(mu_);
  locked_keys_.erase(key);
}

absl::Status BucketStore::Read(const Tenant& tenant, const Digest& digest,
                               uint64_t offset, ByteSink sink) {
  ABSL_ASSIGN_OR_RETURN(const BlobHold hold, Hold(tenant, {&digest, 1}));
  if (!hold.sizes()[0]) return NoSuchBlob(digest);
  ABSL_ASSIGN_OR_RETURN(const BlobHold copy, local_.Hold(tenant, {&digest, 1}));
  const auto read_copy = [&] {
    return local_.Read(tenant, digest, offset, [&](const absl::Cord& piece) {
      offset += piece.size();
      return sink(piece);
    });
  };
  // The copy may turn out to be damaged.
  if (absl::Status read = read_copy(); !absl::IsNotFound(read)) return read;
  ABSL_RETURN_IF_ERROR(Fetch({tenant, digest}, *hold.sizes()[0]));
  return read_copy();
}

absl::Status BucketStore::Fetch(const Key& key, uint64_t size) {
  constexpr uint64_t kRangeBytes = 16 * kMiB;
  LockKey(key);
  const absl::Cleanup unlock_key = [&] { UnlockKey(key); };
  if (local_.Find(key.first, key.second)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto writer,
                        local_.StartWrite(key.first, key.second, size));
  absl::Status status;
  while (status.ok() && writer->written() < size) {
    absl::StatusOr<std::string> range =
        bucket_.Get(ObjectOf(key), writer->written(),
                    std::min(kRangeBytes, size - writer->written()));
    if (!range.ok()) {
      status = range.status();
      if (absl::IsUnavailable(status)) ++failed_calls_;
      break;
    }
    const absl::Cord bytes(*std::move(range));
    status = bytes.empty() ? absl::UnavailableError("the bucket sent no bytes")
                           : writer->Append(bytes);
  }
  if (status.ok()) status = writer->Commit();
  if (!absl::IsNotFound(status) && !absl::IsInvalidArgument(status)) {
    return status;
  }

  ABSL_LOG(WARNING) << "blob " << key.second.Hex()
                    << " is damaged: " << status.message();
  bucket_.Delete(ObjectOf(key)).IgnoreError();
  const absl::MutexLock lock(mu_);
  ledger_.Remove(key);
  return NoSuchBlob(key.second);
}

absl::StatusOr<Digest> BucketStore::Put(const Tenant& tenant,
                                        const absl::Cord& data) {
  const Digest digest = Digest::Of(data);
  ABSL_ASSIGN_OR_RETURN(const BlobHold copy, local_.Hold(tenant, {&digest, 1}));
  ABSL_RETURN_IF_ERROR(local_.PutVerified(tenant, digest, data));
  ABSL_RETURN_IF_ERROR(Publish(tenant, digest));
  return digest;
}

absl::Status BucketStore::Publish(const Tenant& tenant, const Digest& digest) {
  if (digest == Digest()) return absl::OkStatus();
  const Key key(tenant, digest);
  ABSL_ASSIGN_OR_RETURN(const BlobHold copy, local_.Hold(tenant, {&digest, 1}));
  if (!copy.sizes()[0]) {
    return absl::UnavailableError(
        "the scheduler's cache has lost the blob; send it again");
  }
  const uint64_t size = *copy.sizes()[0];
  ABSL_ASSIGN_OR_RETURN(const BlobHold hold, Hold(tenant, {&digest, 1}));
  const uint64_t reserved = hold.sizes()[0] ? 0 : size;
  ABSL_RETURN_IF_ERROR(Reserve(tenant, reserved));
  LockKey(key);
  absl::Status stored = bucket_.Put(ObjectOf(key), [&](ByteSink sink) {
    return local_.Read(tenant, digest, 0, sink);
  });
  if (absl::IsUnavailable(stored)) ++failed_calls_;
  const absl::MutexLock lock(mu_);
  locked_keys_.erase(key);
  ledger_.Unreserve(tenant, reserved);
  if (stored.ok()) ledger_.Add(key, size, /*fresh=*/true);
  return stored;
}

absl::Status BucketStore::Reserve(const Tenant& tenant, uint64_t size) {
  if (size == 0) return absl::OkStatus();
  std::vector<Key> evicted;
  {
    const absl::MutexLock lock(mu_);
    ABSL_ASSIGN_OR_RETURN(evicted, ledger_.ReserveOrReclaim(tenant, size, mu_));
    // Nobody holds an evicted blob, so its key cannot be locked already.
    locked_keys_.insert(evicted.begin(), evicted.end());
  }
  const bool may_delete = !evicted.empty() && is_owner_();
  for (const Key& key : evicted) {
    // An object that is not deleted is found again at the next start.
    if (may_delete) bucket_.Delete(ObjectOf(key)).IgnoreError();
    UnlockKey(key);
  }
  return absl::OkStatus();
}

}  // namespace farshore
