#include "worker/session/checkpointer.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/functional/bind_front.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "protocol/version.h"
#include "worker/session/restored_handles.h"

namespace farshore {

namespace {

constexpr uint32_t kCheckpointFormat = 1;

// The offsets at which a chunk of the saved memory must end; the last is the
// total size. A large allocation gets chunks of its own, so that their digests
// stay the same when other allocations come and go.
std::vector<uint64_t> MemoryCuts(const internal::v1::Objects& objects) {
  constexpr uint64_t kLarge = kChunkBytes / 8;
  std::vector<uint64_t> cuts;
  uint64_t end = 0;
  for (const v1::BufferAlloc& allocation : objects.allocations()) {
    if (allocation.size() >= kLarge) {
      cuts.insert(cuts.end(), {end, end + allocation.size()});
    }
    end += allocation.size();
  }
  for (const auto& program : objects.programs()) {
    for (const uint64_t size : program.globals()) end += size;
  }
  cuts.push_back(end);
  return cuts;
}

absl::StatusOr<absl::Cord> ReadDescription(CommandSink& sink) {
  internal::v1::Command command;
  command.mutable_describe();
  ABSL_RETURN_IF_ERROR(sink.Run(std::move(command)));
  uint64_t size = 0;
  ABSL_RETURN_IF_ERROR(
      StagedRange(sink, internal::v1::SPACE_OBJECTS, 0, sizeof size)
          .ReadAll([&](const absl::Cord& bytes) {
            CopyCord(bytes, reinterpret_cast<char*>(&size));
            return absl::OkStatus();
          }));
  absl::Cord description;
  ABSL_RETURN_IF_ERROR(StagedRange(sink, internal::v1::SPACE_OBJECTS,
                                   sizeof size,
                                   std::min(size, kMaxObjectsBytes))
                           .ReadAll([&](const absl::Cord& piece) {
                             // A copy, since the piece borrows a slot.
                             description.Append(std::string(piece));
                             return absl::OkStatus();
                           }));
  return description;
}

// A hand-over carries a small message itself, which spares it the store's disk.
absl::StatusOr<v1::Content> Keep(const google::protobuf::MessageLite& message,
                                 const Contents& contents, bool hand_over) {
  if (!hand_over || message.ByteSizeLong() > kMaxMessageBytes / 4) {
    return contents.Put(message.SerializeAsCord());
  }
  v1::Content content;
  content.set_data(message.SerializeAsString());
  return content;
}

}  // namespace

absl::StatusOr<internal::v1::Checkpoint> Checkpointer::Save(
    const internal::v1::SaveSessionRequest& request, DescribedHandles handles,
    const internal::v1::Progress& answered) const {
  ABSL_ASSIGN_OR_RETURN(const absl::Cord description, ReadDescription(sink));
  internal::v1::Objects objects;
  const bool parsed = objects.ParseFromString(description);
  const std::vector<uint64_t> cuts = MemoryCuts(objects);
  if (!parsed || cuts.back() / kChunkBytes > kMaxChunksPerBatch ||
      !std::ranges::is_sorted(cuts)) {
    return absl::InternalError("the executor's description makes no sense");
  }
  AddHandles(std::move(handles.objects), objects);
  internal::v1::Checkpoint checkpoint;
  checkpoint.set_format(kCheckpointFormat);
  v1::Checkpoint& summary = *checkpoint.mutable_summary() = handles.summary;
  summary.set_api(device.api());
  summary.set_architecture(device.architecture());
  for (const v1::BufferAlloc& allocation : objects.allocations()) {
    summary.set_memory(summary.memory() + allocation.size());
  }
  if (request.hand_over()) {
    checkpoint.set_memory_ticket(Ticket{session_id, cuts.back()}.Issue());
  } else {
    ABSL_ASSIGN_OR_RETURN(
        *checkpoint.mutable_memory(),
        StagedRange(sink, internal::v1::SPACE_MEMORY, 0, cuts.back())
            .Store(contents, cuts));
  }
  ABSL_ASSIGN_OR_RETURN(*checkpoint.mutable_objects(),
                        Keep(objects, contents, request.hand_over()));
  ABSL_RETURN_IF_ERROR(
      models.Save(contents, checkpoint, [&] { return sink.stopped(); }));
  if (request.objects_only()) return checkpoint;
  ABSL_ASSIGN_OR_RETURN(*checkpoint.mutable_progress(),
                        Keep(answered, contents, request.hand_over()));
  for (const auto& [ticket, data] : exports.OfSession(session_id)) {
    internal::v1::Checkpoint::Export& saved = *checkpoint.add_exports();
    saved.set_ticket(ticket);
    ABSL_ASSIGN_OR_RETURN(*saved.mutable_content(), contents.Put(data));
  }
  return checkpoint;
}

absl::StatusOr<HandleTable> Checkpointer::Restore(
    const internal::v1::Checkpoint& checkpoint) const {
  if (checkpoint.format() != kCheckpointFormat) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the checkpoint has format ", checkpoint.format(), ", and release ",
        Version(), " reads format ", kCheckpointFormat));
  }
  internal::v1::Command command;
  ABSL_RETURN_IF_ERROR(
      contents.Parse(checkpoint.objects(), *command.mutable_restore()));
  ABSL_ASSIGN_OR_RETURN(HandleTable handles,
                        RestoredHandles(device, *command.mutable_restore()));
  const StagedRange memory(sink, internal::v1::SPACE_MEMORY, 0,
                           MemoryCuts(command.restore()).back());
  ABSL_RETURN_IF_ERROR(sink.Run(std::move(command)));
  ABSL_RETURN_IF_ERROR(
      checkpoint.memory_ticket().empty()
          ? memory.Load(contents, checkpoint.memory())
          : peers.PullMemory(tenant, checkpoint.memory_ticket(),
                             absl::bind_front(&StagedRange::Write, &memory)));
  for (const auto& saved : checkpoint.models()) {
    ABSL_RETURN_IF_ERROR(
        handles.Add({}, {ObjectKind::kModel, saved.load().model()}));
  }
  handles.Commit(0);
  ABSL_RETURN_IF_ERROR(
      models.Restore(contents, checkpoint, [&] { return sink.stopped(); }));
  for (const auto& saved : checkpoint.exports()) {
    ABSL_RETURN_IF_ERROR(exports.Add(
        tenant, saved.ticket(),
        [&](ByteSink fill) { return contents.Read(saved.content(), fill); }));
  }
  return handles;
}

}  // namespace farshore
