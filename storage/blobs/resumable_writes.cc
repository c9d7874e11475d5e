#include "storage/blobs/resumable_writes.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace farshore {
namespace {

constexpr size_t kMaxKept = 64;

}  // namespace

ResumableWrites::Write::~Write() {
  if (!writer_ || writer_->written() == 0) return;
  const absl::MutexLock lock(owner_.mu_);
  owner_.kept_.push_back({tenant_, digest_, std::move(writer_)});
  if (owner_.kept_.size() > kMaxKept) owner_.kept_.pop_front();
}

absl::Status ResumableWrites::Write::Add(uint64_t offset, absl::Cord data) {
  if (!writer_) return absl::OkStatus();
  if (offset > committed() && !data.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("offset ", offset, " is past the ", committed(),
                     " bytes that the server has; resume from there"));
  }
  data.RemovePrefix(std::min<uint64_t>(data.size(), committed() - offset));
  std::unique_ptr<DirectoryStore::Writer> writer = std::move(writer_);
  ABSL_RETURN_IF_ERROR(writer->Append(data));
  if (writer->written() < size_) {
    writer_ = std::move(writer);
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(writer->Commit());
  complete_ = true;
  return absl::OkStatus();
}

absl::StatusOr<ResumableWrites::Write> ResumableWrites::Open(
    const Tenant& tenant, const Digest& digest, uint64_t size) {
  Write write(*this, tenant, digest, size);
  if (const std::optional<uint64_t> stored = store_.Find(tenant, digest);
      stored && store_.IsWhole(tenant, digest).value_or(false)) {
    write.size_ = *stored;
    write.complete_ = true;
    return write;
  }
  {
    const absl::MutexLock lock(mu_);
    const auto it = std::ranges::find_if(kept_, [&](const Kept& kept) {
      return kept.tenant == tenant && kept.digest == digest &&
             kept.writer->size() == size;
    });
    if (it != kept_.end()) {
      write.writer_ = std::move(it->writer);
      kept_.erase(it);
      return write;
    }
  }
  auto writer = store_.StartWrite(tenant, digest, size);
  if (absl::IsResourceExhausted(writer.status()) && DropKept()) {
    writer = store_.StartWrite(tenant, digest, size);
  }
  ABSL_ASSIGN_OR_RETURN(write.writer_, std::move(writer));
  return write;
}

bool ResumableWrites::DropKept() {
  const absl::MutexLock lock(mu_);
  return !std::exchange(kept_, {}).empty();
}

}  // namespace farshore
