#include "worker/session/staged_range.h"

#include <algorithm>
#include <future>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "common/threads/parallel.h"

namespace farshore {

namespace {

// Most of these threads wait for the network or the store's disk.
constexpr size_t kChunksAtOnce = 24;

}  // namespace

absl::Status CommandSink::Run(internal::v1::Command command) {
  std::promise<bool> ran;
  std::future<bool> outcome = ran.get_future();
  ABSL_RETURN_IF_ERROR(
      Send(std::move(command),
           [ran = std::move(ran)](bool ok) mutable { ran.set_value(ok); }));
  return outcome.get() ? absl::OkStatus()
                       : absl::CancelledError("the batch has stopped");
}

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
  copy.set_space(space_);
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
    CopyCord(piece, slot.data());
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
  ABSL_RETURN_IF_ERROR(sink_.Run(std::move(command)));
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

absl::StatusOr<v1::Content> StagedRange::Store(
    const Contents& contents, std::span<const uint64_t> cuts) const {
  std::vector<uint64_t> starts = {0};
  const auto cut_at = [&](uint64_t end) {
    while (starts.back() < end) {
      starts.push_back(std::min(end, starts.back() + kChunkBytes));
    }
  };
  std::ranges::for_each(cuts, cut_at);
  cut_at(size_);
  std::vector<Chunk> chunks(starts.size() - 1);
  ABSL_RETURN_IF_ERROR(
      ParallelFor(chunks.size(), kChunksAtOnce, [&](size_t i) -> absl::Status {
        absl::Cord bytes;
        for (uint64_t at = starts[i]; at < starts[i + 1]; at += kPieceBytes) {
          ABSL_ASSIGN_OR_RETURN(const absl::Cord piece,
                                ReadPiece(at, starts[i + 1] - at));
          // A copy, since the piece borrows a slot.
          bytes.Append(std::string(piece));
        }
        ABSL_ASSIGN_OR_RETURN(chunks[i], contents.PutChunk(bytes));
        return absl::OkStatus();
      }));
  return contents.Join(chunks);
}

absl::Status StagedRange::Load(const Contents& contents,
                               const v1::Content& content) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Chunk> chunks,
                        contents.ChunksOf(content));
  const std::vector<uint64_t> starts = ChunkOffsets(chunks);
  if (starts.back() != size_) {
    return absl::DataLossError(
        absl::StrCat("the content has ", starts.back(), " bytes, not ", size_));
  }
  return ParallelFor(chunks.size(), kChunksAtOnce, [&](size_t i) {
    uint64_t at = starts[i];
    return contents.ReadChunk(chunks[i], [&](const absl::Cord& piece) {
      return Write(std::exchange(at, at + piece.size()), piece);
    });
  });
}

}  // namespace farshore
