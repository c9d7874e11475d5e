#ifndef FARSHORE_WORKER_SESSION_STAGED_RANGE_H_
#define FARSHORE_WORKER_SESSION_STAGED_RANGE_H_

#include <cstdint>
#include <span>

#include "absl/functional/any_invocable.h"
#include "absl/strings/cord.h"
#include "farshore/internal/v1/executor.pb.h"
#include "storage/blobs/blob_store.h"
#include "storage/blobs/contents.h"
#include "worker/process/staging.h"

namespace farshore {

// Takes one batch's commands to its session's executor. Thread-safe.
class CommandSink {
 public:
  // Its argument is whether the command ran. It must not block.
  using Done = absl::AnyInvocable<void(bool)>;

  virtual ~CommandSink() = default;

  // Blocks while the executor is behind, or another session has the device.
  // Unless it fails, `done` is called later; it may be null.
  virtual absl::Status Send(internal::v1::Command command, Done done) = 0;

  // Returns when the command has run, and so have all before it.
  absl::Status Run(internal::v1::Command command);

  virtual Staging& staging() = 0;
  // Whether the batch has failed or been skipped, or its session has ended.
  virtual bool stopped() const = 0;
};

// The device range that one operation copies to or from. Data moves one staging
// slot at a time, so that the network and the device work in parallel. Offsets
// are relative to the range's start. Thread-safe.
class StagedRange {
 public:
  // `sink` must outlive the range.
  StagedRange(CommandSink& sink, int op, uint64_t buffer, uint64_t offset,
              uint64_t size)
      : sink_(sink), op_(op), buffer_(buffer), offset_(offset), size_(size) {}

  StagedRange(CommandSink& sink, internal::v1::Space space, uint64_t offset,
              uint64_t size)
      : sink_(sink), space_(space), offset_(offset), size_(size) {}

  uint64_t size() const { return size_; }

  // Returns when the data is queued; later commands see it.
  absl::Status Write(uint64_t offset, const absl::Cord& data) const;

  // Reads up to kPieceBytes. The result borrows a slot, so do not keep it.
  absl::StatusOr<absl::Cord> ReadPiece(uint64_t offset, uint64_t size) const;
  absl::Status ReadAll(ByteSink sink) const;

  // Stores the range as blobs, several chunks at a time. A chunk also ends at
  // each offset in `cuts`, which must be sorted.
  absl::StatusOr<v1::Content> Store(const Contents& contents,
                                    std::span<const uint64_t> cuts = {}) const;
  // Writes `content`, which must fill the range, several chunks at a time.
  absl::Status Load(const Contents& contents, const v1::Content& content) const;

  absl::Status CheckInside(uint64_t offset, uint64_t size) const;

 private:
  absl::StatusOr<Staging::Slot> AcquireSlot() const;
  void Describe(uint64_t offset, uint64_t size, const Staging::Slot& slot,
                internal::v1::StagedCopy& copy) const;

  CommandSink& sink_;
  const int op_ = 0;
  const internal::v1::Space space_ = internal::v1::SPACE_UNSPECIFIED;
  const uint64_t buffer_ = 0;
  const uint64_t offset_;
  const uint64_t size_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_STAGED_RANGE_H_
