#include "worker/session/staged_range.h"

#include <algorithm>
#include <future>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace farshore {

absl::Status StagedRange::CheckInside(uint64_t offset, uint64_t size) const {
  if (offset <= size_ && size <= size_ - offset) return absl::OkStatus();
  return absl::OutOfRangeError(
      absl::StrCat("a range of ", size, " bytes at offset ", offset,
                   " is outside the copy, which has ", size_));
}

absl::StatusOr<Staging::Slot> StagedRange::AcquireSlot() const {
  return sink_.staging().Acquire([&] { return sink_.stopped(); });
}

void StagedRange::Describe(uint64_t offset, uint64_t size,
                           const Staging::Slot& slot,
                           internal::v1::StagedCopy& copy) const {
  copy.set_buffer(buffer_);
  copy.set_offset(offset_ + offset);
  copy.set_size(size);
  copy.set_slot(slot.index());
}

absl::Status StagedRange::Write(uint64_t offset, const absl::Cord& data) const {
  ABSL_RETURN_IF_ERROR(CheckInside(offset, data.size()));
  for (uint64_t done = 0; done < data.size(); done += kPieceBytes) {
    const absl::Cord piece = data.Subcord(done, kPieceBytes);
    ABSL_ASSIGN_OR_RETURN(Staging::Slot slot, AcquireSlot());
    char* to = slot.data();
    for (std::string_view part : piece.Chunks()) {
      to = std::ranges::copy(part, to).out;
    }
    internal::v1::Command command;
    command.set_first_op(op_);
    Describe(offset + done, piece.size(), slot, *command.mutable_copy_in());
    ABSL_RETURN_IF_ERROR(
        sink_.Send(std::move(command), [slot = std::move(slot)](bool) {}));
  }
  return absl::OkStatus();
}

absl::StatusOr<absl::Cord> StagedRange::ReadPiece(uint64_t offset,
                                                  uint64_t size) const {
  size = std::min(size, kPieceBytes);
  ABSL_RETURN_IF_ERROR(CheckInside(offset, size));
  ABSL_ASSIGN_OR_RETURN(Staging::Slot slot, AcquireSlot());
  internal::v1::Command command;
  command.set_first_op(op_);
  Describe(offset, size, slot, *command.mutable_copy_out());
  std::promise<bool> ran;
  std::future<bool> outcome = ran.get_future();
  ABSL_RETURN_IF_ERROR(sink_.Send(
      std::move(command),
      [ran = std::move(ran)](bool ok) mutable { ran.set_value(ok); }));
  if (!outcome.get()) return absl::CancelledError("the batch has stopped");
  const std::string_view bytes(slot.data(), size);
  return absl::MakeCordFromExternal(bytes, [slot = std::move(slot)] {});
}

absl::Status StagedRange::ReadAll(ByteSink sink) const {
  for (uint64_t offset = 0; offset < size_; offset += kPieceBytes) {
    ABSL_ASSIGN_OR_RETURN(const absl::Cord piece,
                          ReadPiece(offset, size_ - offset));
    ABSL_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

}  // namespace farshore
