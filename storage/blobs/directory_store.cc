#include "storage/blobs/directory_store.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>
#include <tuple>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/hash/random.h"
#include "common/text.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

namespace fs = std::filesystem;

// No tenant can have this name.
constexpr std::string_view kIncoming = ".incoming";

// A blob's charge against the cap. Counting whole blocks also bounds the number
// of blobs.
uint64_t Footprint(uint64_t size) {
  constexpr uint64_t kBlock = 4 * kKiB;
  return size > UINT64_MAX - kBlock ? UINT64_MAX
                                    : (size + kBlock - 1) / kBlock * kBlock;
}

absl::Status CheckDigest(const Digest& actual, const Digest& expected) {
  if (actual == expected) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("wrong digest: the data has the SHA-256 ", actual.Hex(),
                   ", not ", expected.Hex()));
}

}  // namespace

DirectoryStore::Writer::Writer(DirectoryStore& store, Tenant tenant,
                               const Digest& digest, uint64_t size)
    : store_(store),
      tenant_(std::move(tenant)),
      digest_(digest),
      size_(size),
      path_(store.options_.path / kIncoming / RandomHex(16)),
      hasher_(std::in_place) {}

DirectoryStore::Writer::~Writer() {
  if (committed_) return;
  unlink(path_.c_str());
  const absl::MutexLock lock(store_.mu_);
  store_.ledger_.Unreserve(tenant_, Footprint(size_));
}

absl::Status DirectoryStore::Writer::Append(const absl::Cord& data) {
  if (data.size() > size_ - written_) {
    return absl::OutOfRangeError(absl::StrCat(
        "the data goes past the blob's size of ", size_, " bytes"));
  }
  for (std::string_view piece : data.Chunks()) {
    ABSL_RETURN_IF_ERROR(WriteAll(file_.get(), piece));
    if (hasher_) hasher_->Update(piece);
    sealer_.Update(piece);
    written_ += piece.size();
  }
  return absl::OkStatus();
}

absl::Status DirectoryStore::Writer::Commit() {
  if (written_ != size_) {
    return absl::InvalidArgumentError(
        absl::StrCat("the blob has ", written_, " of its ", size_, " bytes"));
  }
  if (hasher_) ABSL_RETURN_IF_ERROR(CheckDigest(hasher_->Finish(), digest_));
  if (store_.options_.sync && fdatasync(file_.get()) != 0) {
    return absl::ErrnoToStatus(errno, "cannot write a blob");
  }
  return store_.Publish(*this);
}

absl::StatusOr<std::unique_ptr<DirectoryStore>> DirectoryStore::Open(
    Options options) {
  auto store = absl::WrapUnique(new DirectoryStore(std::move(options)));
  ABSL_RETURN_IF_ERROR(store->Load());
  return store;
}

absl::Status DirectoryStore::Load() {
  std::error_code error;
  fs::remove_all(options_.path / kIncoming, error);
  ABSL_RETURN_IF_ERROR(CreateDirectories(options_.path / kIncoming));

  std::vector<std::tuple<fs::file_time_type, Key, uint64_t>> found;
  for (fs::recursive_directory_iterator it(options_.path, error), end;
       !error && it != end; it.increment(error)) {
    // A crash may have come between a rename and its folder's sync.
    if (options_.sync && it->is_directory(error)) {
      ABSL_RETURN_IF_ERROR(SyncDirectory(it->path()));
    }
    const absl::StatusOr<Digest> digest =
        Digest::Parse(it->path().filename().native());
    if (!digest.ok()) continue;
    Key key(it->path().parent_path().parent_path().filename(), *digest);
    if (it->path() != PathOf(key)) continue;
    found.emplace_back(it->last_write_time(error), std::move(key),
                       it->file_size(error));
    if (error) break;
  }
  if (error) {
    return absl::ErrnoToStatus(
        error.value(), absl::StrCat("cannot list ", options_.path.native()));
  }

  std::ranges::sort(found);
  const absl::MutexLock lock(mu_);
  for (const auto& [time, key, size] : found) {
    entries_[key] = {.size = size};
    ledger_.Add(key, Footprint(size), /*fresh=*/false);
  }
  return absl::OkStatus();
}

fs::path DirectoryStore::PathOf(const Key& key) const {
  const std::string hex = key.second.Hex();
  return options_.path / key.first / hex.substr(0, 2) / hex;
}

absl::StatusOr<BlobHold> DirectoryStore::Pin(const Tenant& tenant,
                                             std::span<const Digest> digests) {
  std::vector<std::optional<uint64_t>> sizes;
  std::vector<Key> held;
  const absl::MutexLock lock(mu_);
  for (const Digest& digest : digests) {
    const Key& key = held.emplace_back(tenant, digest);
    ledger_.Hold(key);
    std::optional<uint64_t>& size = sizes.emplace_back();
    const auto it = entries_.find(key);
    if (digest == Digest()) size = 0;
    if (it != entries_.end()) size = it->second.size;
  }
  return BlobHold(std::move(sizes),
                  [this, held = std::move(held)] { Release(held); });
}

void DirectoryStore::Release(std::span<const Key> keys) {
  const absl::MutexLock lock(mu_);
  for (const Key& key : keys) ledger_.Release(key);
}

void DirectoryStore::SetReclaimer(const Reclaimer& reclaimer) {
  const absl::MutexLock lock(mu_);
  ledger_.SetReclaimer(reclaimer);
}

BlobUsage DirectoryStore::Usage() {
  const absl::MutexLock lock(mu_);
  return ledger_.Usage();
}

absl::StatusOr<BlobHold> DirectoryStore::Hold(const Tenant& tenant,
                                              std::span<const Digest> digests) {
  ABSL_ASSIGN_OR_RETURN(BlobHold pin, Pin(tenant, digests));
  std::vector<std::optional<uint64_t>> sizes;
  for (const Digest& digest : digests) {
    ABSL_ASSIGN_OR_RETURN(const auto seal, Examine({tenant, digest}));
    sizes.push_back(seal ? std::optional(seal->size) : std::nullopt);
  }
  return BlobHold(std::move(sizes), [pin = std::move(pin)] {});
}

absl::StatusOr<std::shared_ptr<const Seal>> DirectoryStore::Examine(
    const Key& key) {
  if (key.second == Digest()) return std::make_shared<Seal>();
  std::shared_ptr<const Seal> seal;
  {
    const absl::MutexLock lock(mu_);
    const auto it = entries_.find(key);
    if (it == entries_.end()) return nullptr;
    seal = it->second.seal;
  }
  const fs::path path = PathOf(key);
  if (seal && IsUntouched(path, *seal)) return seal;

  absl::StatusOr<Seal> verified = VerifyBlobFile(path, key.second);
  if (absl::IsDataLoss(verified.status())) {
    Discard(key, seal.get(), verified.status().message());
    return nullptr;
  }
  ABSL_RETURN_IF_ERROR(verified.status());
  seal = std::make_shared<Seal>(*std::move(verified));
  const absl::MutexLock lock(mu_);
  if (const auto it = entries_.find(key); it != entries_.end()) {
    it->second.seal = seal;
  }
  return seal;
}

void DirectoryStore::Discard(const Key& key, const Seal* seal,
                             std::string_view why) {
  const absl::MutexLock lock(mu_);
  const auto it = entries_.find(key);
  if (it == entries_.end() || it->second.seal.get() != seal) return;
  ABSL_LOG(WARNING) << "blob " << key.second.Hex()
                    << " is damaged, and now counts as missing: " << why;
  unlink(PathOf(key).c_str());
  ledger_.Remove(key);
  entries_.erase(it);
}

std::optional<uint64_t> DirectoryStore::Find(const Tenant& tenant,
                                             const Digest& digest) {
  const absl::StatusOr<BlobHold> hold = Hold(tenant, {&digest, 1});
  return hold.ok() ? hold->sizes()[0] : std::nullopt;
}

absl::Status DirectoryStore::Read(const Tenant& tenant, const Digest& digest,
                                  uint64_t offset, ByteSink sink) {
  const Key key(tenant, digest);
  ABSL_ASSIGN_OR_RETURN(const BlobHold pin, Pin(tenant, {&digest, 1}));
  ABSL_ASSIGN_OR_RETURN(const auto seal, Examine(key));
  if (!seal) return NoSuchBlob(digest);
  if (offset > seal->size) {
    return absl::OutOfRangeError(absl::StrCat(
        "offset ", offset, " is past the blob's ", seal->size, " bytes"));
  }
  if (offset == seal->size) return absl::OkStatus();
  absl::Status sunk;
  absl::Status read =
      ReadBlobFile(PathOf(key), *seal, offset,
                   [&](const absl::Cord& piece) { return sunk = sink(piece); });
  if (!sunk.ok() || !absl::IsDataLoss(read)) return read;
  Discard(key, seal.get(), read.message());
  return NoSuchBlob(digest);
}

absl::StatusOr<Digest> DirectoryStore::Put(const Tenant& tenant,
                                           const absl::Cord& data) {
  const Digest digest = Digest::Of(data);
  ABSL_RETURN_IF_ERROR(Store(tenant, digest, data));
  return digest;
}

absl::Status DirectoryStore::PutVerified(const Tenant& tenant,
                                         const Digest& expected,
                                         const absl::Cord& data) {
  ABSL_RETURN_IF_ERROR(CheckDigest(Digest::Of(data), expected));
  return Store(tenant, expected, data);
}

absl::Status DirectoryStore::Store(const Tenant& tenant, const Digest& digest,
                                   const absl::Cord& data) {
  if (IsWhole(tenant, digest).value_or(false)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Writer> writer,
                        StartWrite(tenant, digest, data.size()));
  writer->hasher_.reset();
  ABSL_RETURN_IF_ERROR(writer->Append(data));
  return writer->Commit();
}

absl::StatusOr<std::unique_ptr<DirectoryStore::Writer>>
DirectoryStore::StartWrite(const Tenant& tenant, const Digest& digest,
                           uint64_t size) {
  ABSL_RETURN_IF_ERROR(Reserve(tenant, size));
  auto writer = absl::WrapUnique(new Writer(*this, tenant, digest, size));
  ABSL_ASSIGN_OR_RETURN(writer->file_,
                        OpenFile(writer->path_, O_WRONLY | O_CREAT | O_EXCL));
  return writer;
}

absl::Status DirectoryStore::Reserve(const Tenant& tenant, uint64_t size) {
  const absl::MutexLock lock(mu_);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Key> evicted,
                        ledger_.ReserveOrReclaim(tenant, Footprint(size), mu_));
  for (const Key& key : evicted) {
    entries_.erase(key);
    unlink(PathOf(key).c_str());
  }
  return absl::OkStatus();
}

absl::Status DirectoryStore::MakeFolder(const fs::path& folder) {
  {
    const absl::MutexLock lock(mu_);
    if (folders_.contains(folder.native())) return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(CreateDirectories(folder));
  if (options_.sync) {
    for (const fs::path& parent :
         {folder.parent_path(), options_.path, options_.path / ".."}) {
      ABSL_RETURN_IF_ERROR(SyncDirectory(parent));
    }
  }
  const absl::MutexLock lock(mu_);
  folders_.insert(folder.native());
  return absl::OkStatus();
}

absl::Status DirectoryStore::Publish(Writer& writer) {
  const Key key(writer.tenant_, writer.digest_);
  const fs::path path = PathOf(key);
  // Held, so that an eviction of the same blob cannot unlink this file.
  ABSL_ASSIGN_OR_RETURN(const BlobHold hold, Hold(key.first, {&key.second, 1}));
  if (hold.sizes()[0]) return absl::OkStatus();
  auto seal =
      std::make_shared<Seal>(std::move(writer.sealer_).Finish(writer.path_));
  ABSL_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  ABSL_RETURN_IF_ERROR(Rename(writer.path_, path));
  if (options_.sync) ABSL_RETURN_IF_ERROR(SyncDirectory(path.parent_path()));

  const absl::MutexLock lock(mu_);
  writer.committed_ =
      entries_.try_emplace(key, writer.size_, std::move(seal)).second;
  if (writer.committed_) {
    ledger_.Unreserve(key.first, Footprint(writer.size_));
    ledger_.Add(key, Footprint(writer.size_), /*fresh=*/true);
  }
  return absl::OkStatus();
}

}  // namespace farshore
