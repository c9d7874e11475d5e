#include "storage/program_index.h"

#include <system_error>

#include "absl/status/status_macros.h"
#include "common/clock.h"
#include "common/os/file.h"

namespace farshore {

namespace fs = std::filesystem;

class DirectoryProgramIndex::FileClaim final : public ProgramClaim {
 public:
  FileClaim(DirectoryProgramIndex& index, fs::path entry, absl::Time until)
      : index_(index),
        entry_(std::move(entry)),
        until_(until),
        found_(index.Lookup(entry_)) {}
  ~FileClaim() override {
    const absl::MutexLock lock(index_.mu_);
    const auto it = index_.claimed_.find(entry_.native());
    if (it != index_.claimed_.end() && it->second == until_) {
      index_.claimed_.erase(it);
    }
  }

  std::optional<Digest> found() const override { return found_; }
  absl::Status Publish(const Digest& digest) override {
    return WriteFile(entry_, digest.Hex());
  }

 private:
  DirectoryProgramIndex& index_;
  const fs::path entry_;
  const absl::Time until_;
  const std::optional<Digest> found_;
};

DirectoryProgramIndex::DirectoryProgramIndex(fs::path path, BlobStore& blobs,
                                             absl::Duration patience)
    : path_(std::move(path)), blobs_(blobs), patience_(patience) {
  std::error_code error;
  for (fs::recursive_directory_iterator it(path_, error), end;
       !error && it != end; it.increment(error)) {
    if (it.depth() == 1 && Digest::Parse(it->path().filename().native()).ok() &&
        !Lookup(it->path())) {
      fs::remove(it->path(), error);
    }
  }
}

std::optional<Digest> DirectoryProgramIndex::Lookup(const fs::path& entry) {
  const absl::StatusOr<Digest> digest =
      Digest::Parse(ReadFile(entry).value_or(""));
  if (!digest.ok()) return std::nullopt;
  const absl::StatusOr<BlobHold> hold =
      blobs_.Pin(entry.parent_path().filename(), {&*digest, 1});
  return hold.ok() && hold->sizes()[0] ? std::optional(*digest) : std::nullopt;
}

absl::StatusOr<std::unique_ptr<ProgramClaim>> DirectoryProgramIndex::Claim(
    const Tenant& tenant, const Digest& key, StopCheck stopped) {
  fs::path entry = path_ / tenant / key.Hex();
  absl::Time until;
  {
    const absl::MutexLock lock(mu_);
    const auto unclaimed = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      const auto it = claimed_.find(entry.native());
      return it == claimed_.end() || it->second < MonotonicNow();
    };
    ABSL_RETURN_IF_ERROR(AwaitUnlessStopped(mu_, unclaimed, stopped));
    until = claimed_[entry.native()] = MonotonicNow() + patience_;
  }
  return std::make_unique<FileClaim>(*this, std::move(entry), until);
}

}  // namespace farshore
