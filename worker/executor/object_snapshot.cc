#include "worker/executor/object_snapshot.h"

#include <algorithm>
#include <array>
#include <bit>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/overload.h"
#include "absl/status/status_macros.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

// The numbers that objects have in a description.
struct Numbering {
  // Turns work back into the operation that it was made from.
  v1::Op ToOp(const Work& work) const {
    v1::Op op;
    std::visit(
        absl::Overload{
            [&](const Fill& fill) { Write(fill, *op.mutable_buffer_fill()); },
            [&](const Copy& copy) { Write(copy, *op.mutable_buffer_copy()); },
            [&](const Launch& launch) {
              Write(launch, *op.mutable_program_exec());
            }},
        work);
    return op;
  }

  template <typename Message>
  void WriteRange(const Range& range, Message& to) const {
    to.set_buffer(allocations.at(range.allocation));
    to.set_offset(range.offset);
    to.set_size(range.size);
  }

  void Write(const Fill& fill, v1::BufferFill& op) const {
    WriteRange(fill.to, op);
    op.set_pattern(std::bit_cast<std::array<char, 4>>(fill.word).data(),
                   fill.pattern_size);
  }

  void Write(const Copy& copy, v1::BufferCopy& op) const {
    op.set_destination(allocations.at(copy.to.allocation));
    op.set_destination_offset(copy.to.offset);
    op.set_source(allocations.at(copy.from.allocation));
    op.set_source_offset(copy.from.offset);
    op.set_size(copy.from.size);
  }

  void Write(const Launch& launch, v1::ProgramExec& op) const {
    op.set_program(programs.at(launch.program));
    op.mutable_groups()->Add(launch.groups.begin(), launch.groups.end());
    op.mutable_threads()->Add(launch.threads.begin(), launch.threads.end());
    op.set_shared_memory(launch.shared_memory);
    op.set_cooperative(launch.cooperative);
    if (launch.cluster) {
      op.mutable_cluster()->Add(launch.cluster->begin(), launch.cluster->end());
    }
    for (const Argument& arg : launch.args) {
      if (const auto* range = std::get_if<Range>(&arg)) {
        WriteRange(*range, *op.add_args());
      } else if (const auto* mapped = std::get_if<MappedRange>(&arg)) {
        v1::Arg& described = *op.add_args();
        WriteRange(mapped->range, described);
        *described.mutable_tensor_map() = *mapped->map;
      } else {
        op.add_args()->set_raw(std::get<std::string>(arg));
      }
    }
  }

  absl::flat_hash_map<uint64_t, uint32_t> allocations;
  absl::flat_hash_map<const Program*, int> programs;
};

// A table's entries in order, so that equal sessions have equal descriptions.
template <typename Table, typename Key>
auto SortedBy(const Table& table, Key key) {
  std::vector<const typename Table::value_type*> entries;
  entries.reserve(table.size());
  for (const auto& entry : table) entries.push_back(&entry);
  std::ranges::sort(entries, {}, key);
  return entries;
}

}  // namespace

absl::StatusOr<ObjectSnapshot> ObjectSnapshot::Of(
    const Objects& objects, const Graphs& graphs,
    internal::v1::Objects described) {
  const auto by_number = [](const auto* entry) { return entry->first; };
  ObjectSnapshot snapshot;
  Numbering numbering;
  described.set_peak_memory(objects.peak_memory());
  described.set_addresses_stored(objects.addresses_stored());

  for (const auto& [id, live] : objects.live_allocations()) {
    v1::BufferAlloc& allocation = *described.add_allocations();
    allocation.set_buffer(numbering.allocations[id] =
                              described.allocations_size());
    allocation.set_size(live.range.size);
    allocation.set_host_visible(live.kind == MemoryKind::kHost);
    allocation.set_uncached(live.kind == MemoryKind::kHostUncached);
    allocation.set_uninitialized(true);
    if (const uint64_t address = live.range.buffer->fixed_address()) {
      described.add_addresses(address);
    }
    snapshot.AddMemory(live.range);
  }
  for (const auto* entry : SortedBy(objects.buffers(), by_number)) {
    if (const Range& range = entry->second.range;
        Objects::IsTensor(entry->first)) {
      internal::v1::Objects::Tensor& tensor = *described.add_tensors();
      tensor.set_key(entry->first);
      tensor.set_allocation(numbering.allocations.at(range.allocation));
      tensor.set_offset(range.offset);
      continue;
    }
    v1::BufferView& view = *described.add_buffers();
    numbering.WriteRange(entry->second.range, view);
    view.set_parent(view.buffer());
    view.set_buffer(entry->first);
  }

  for (const auto* entry :
       SortedBy(objects.live_programs(),
                [](const auto* live) { return live->second.serial; })) {
    const auto& [program, live] = *entry;
    if (objects.IsOnlyCached(live)) continue;
    internal::v1::Objects::Program& listed = *described.add_programs();
    numbering.programs[program] = described.programs_size();
    *listed.mutable_compiled() = live.compiled;
    ABSL_ASSIGN_OR_RETURN(const std::vector<Range> globals,
                          program->Globals(live.compiled));
    for (const Range& global : globals) {
      listed.add_globals(global.size);
      snapshot.AddMemory(global);
    }
  }
  for (const auto& [number, program] : objects.programs()) {
    described.mutable_programs(numbering.programs.at(program.get()) - 1)
        ->set_number(number);
  }

  for (const auto* entry : SortedBy(graphs, by_number)) {
    const auto& [number, graph] = *entry;
    v1::GraphRecord& record = *described.add_graphs();
    record.set_graph(number);
    for (const Work& work : graph->recorded()) {
      *record.add_ops() = numbering.ToOp(work);
    }
    record.mutable_parameters()->Add(graph->parameters().begin(),
                                     graph->parameters().end());
    record.mutable_orders()->Add(graph->orders().begin(),
                                 graph->orders().end());
  }

  const uint64_t size = described.ByteSizeLong();
  if (size > kMaxObjectsBytes) {
    return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED,
                   "the session's programs and graphs take ", FormatBytes(size),
                   ", and a checkpoint holds ", FormatBytes(kMaxObjectsBytes));
  }
  snapshot.objects_.assign(reinterpret_cast<const char*>(&size), sizeof size);
  snapshot.objects_ += described.SerializeAsString();
  return snapshot;
}

void ObjectSnapshot::AddMemory(const Range& range) {
  memory_.emplace_back(
      (memory_.empty() ? 0 : memory_.back().first) + range.size, range);
}

absl::Status ObjectSnapshot::ForMemory(
    uint64_t offset, uint64_t size,
    absl::FunctionRef<absl::Status(const Range&, uint64_t)> visit) const {
  auto next = std::ranges::upper_bound(
      memory_, offset, {}, [](const auto& part) { return part.first; });
  for (uint64_t done = 0; done < size && next != memory_.end(); ++next) {
    const auto& [end, range] = *next;
    const uint64_t left = end - (offset + done);
    const Range part =
        range.Slice(range.size - left, std::min(left, size - done));
    ABSL_RETURN_IF_ERROR(visit(part, std::exchange(done, done + part.size)));
  }
  return absl::OkStatus();
}

absl::Status Rebuild(const internal::v1::Objects& described, Device& device,
                     Timeline& timeline, Objects& objects, Graphs& graphs) {
  for (int i = 0; const v1::BufferAlloc& allocation : described.allocations()) {
    const uint64_t address =
        i < described.addresses_size() ? described.addresses(i++) : 0;
    ABSL_RETURN_IF_ERROR(objects.Allocate(allocation, address));
    if (described.addresses_stored() &&
        objects.buffers().at(allocation.buffer()).owner->fixed_address() !=
            address) {
      return Failure(v1::ERROR_REASON_INVALID_REQUEST,
                     "the session may have stored its buffers' addresses, and "
                     "this device lacks the feature fixed_addresses");
    }
  }
  for (uint32_t place = 0; const auto& program : described.programs()) {
    ABSL_RETURN_IF_ERROR(objects.Load(++place, program.compiled()));
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Range> globals,
        objects.programs().at(place)->Globals(program.compiled()));
    if (!std::ranges::equal(globals, program.globals(), {}, &Range::size)) {
      return Failure(v1::ERROR_REASON_COMPILE_FAILED,
                     "this driver gives kernel ", program.compiled().entry(),
                     " other variables than the checkpoint has");
    }
  }
  for (v1::GraphRecord record : described.graphs()) {
    for (v1::Op& op : *record.mutable_ops()) {
      // A checkpoint has a workgroup size for every launch, but a shader
      // declares its own.
      if (op.has_program_exec() && !objects.programs()
                                        .at(op.program_exec().program())
                                        ->signature()
                                        .threads()
                                        .empty()) {
        op.mutable_program_exec()->clear_threads();
      }
    }
    ABSL_ASSIGN_OR_RETURN(
        graphs[record.graph()],
        RecordedGraph::Record(device, timeline, objects, record));
  }
  objects.Renumber(described);
  return absl::OkStatus();
}

}  // namespace farshore
