#include "worker/session/restored_handles.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "worker/session/check/graph_checker.h"
#include "worker/session/check/held_tensor.h"
#include "worker/session/check/work_checker.h"
#include "worker/tensor/step.h"

namespace farshore {

absl::StatusOr<HandleTable> RestoredHandles(const v1::Device& device,
                                            internal::v1::Objects& objects) {
  using enum ObjectKind;
  HandleTable handles;
  // The checkpoint's internal numbering, by which objects refer to each other.
  HandleTable inner;
  const WorkChecker work(device, inner);
  for (const v1::BufferAlloc& allocation : objects.allocations()) {
    if (allocation.size() > device.limits().max_buffer_size()) {
      return Failure(v1::ERROR_REASON_OUT_OF_MEMORY, "a buffer of ",
                     allocation.size(), " bytes is past this device's limit");
    }
    ABSL_RETURN_IF_ERROR(inner.Add({}, {kBuffer, allocation.buffer()},
                                   Region{.allocation = handles.NewAllocation(),
                                          .size = allocation.size()}));
  }
  for (const v1::BufferView& view : objects.buffers()) {
    ABSL_ASSIGN_OR_RETURN(
        const Region region,
        work.Resolve(view.parent(), view.offset(), view.size()));
    ABSL_RETURN_IF_ERROR(handles.Add({}, {kBuffer, view.buffer()}, region));
  }
  for (const auto& poisoned : objects.torch().poisoned()) {
    ABSL_RETURN_IF_ERROR(
        handles.Add({}, {kBuffer, poisoned.buffer()},
                    Region{.allocation = handles.NewAllocation(),
                           .size = poisoned.size()}));
  }
  for (uint32_t place = 0; const auto& program : objects.programs()) {
    ABSL_RETURN_IF_ERROR(inner.Add({}, {kProgram, ++place}));
    if (program.number() != 0) {
      ABSL_RETURN_IF_ERROR(handles.Add({}, {kProgram, program.number()}));
    }
  }
  for (const v1::GraphRecord& record : objects.graphs()) {
    ABSL_ASSIGN_OR_RETURN(GraphShape shape, CheckGraphRecord(work, record));
    ABSL_RETURN_IF_ERROR(handles.Add(
        {}, {kGraph, record.graph()},
        GraphEntry{static_cast<size_t>(record.ops_size()),
                   std::make_shared<GraphShape>(std::move(shape))}));
  }
  for (internal::v1::Objects::Tensor& saved : *objects.mutable_tensors()) {
    const v1::TensorInfo& info = saved.info();
    saved.set_key(NewTensorKey(handles));
    HeldTensor held{
        {info.dtype(), {info.shape().begin(), info.shape().end()}, saved.key()},
        {},
        saved.allocation() == 0};
    if (info.dtype() != v1::DTYPE_RESOURCE) {
      ABSL_RETURN_IF_ERROR(
          tensor::CheckTensor(device, info.dtype(), held.tensor.shape));
    }
    if (!held.fused_away) {
      ABSL_ASSIGN_OR_RETURN(
          held.region,
          work.Resolve(saved.allocation(), saved.offset(),
                       std::max(info.size(), held.tensor.bytes())));
    }
    ABSL_RETURN_IF_ERROR(
        handles.Add({}, {kTensor, info.tensor()},
                    TensorEntry{std::make_shared<HeldTensor>(std::move(held)),
                                info.references()}));
  }
  for (const uint32_t timer : objects.timers()) {
    ABSL_RETURN_IF_ERROR(handles.Add({}, {kTimer, timer}));
  }
  for (const internal::v1::Objects::Number& saved : objects.numbers()) {
    const auto* kind =
        std::ranges::find(kObjectKinds, saved.kind(), &ObjectKindTraits::name);
    if (kind == kObjectKinds.end()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the checkpoint has a ", saved.kind(),
                       ", which takes a later release"));
    }
    ABSL_RETURN_IF_ERROR(
        handles.Add({}, {static_cast<ObjectKind>(kind - kObjectKinds.begin()),
                         saved.number()}));
  }
  handles.Commit(0);
  return handles;
}

DescribedHandles DescribeHandles(const HandleTable& handles) {
  DescribedHandles described;
  std::array<uint32_t, kObjectKinds.size()> highest{};
  for (const auto& [kind, number] : handles.Ids()) {
    highest[static_cast<size_t>(kind)] = number;
    if (const auto* entry =
            std::get_if<TensorEntry>(*handles.Find({kind, number}))) {
      internal::v1::Objects::Tensor& saved = *described.objects.add_tensors();
      *saved.mutable_info() = entry->held->Describe(number, entry->references);
      saved.set_key(entry->held->tensor.key);
    } else if (!TraitsOf(kind).has_saver) {
      internal::v1::Objects::Number& saved = *described.objects.add_numbers();
      saved.set_kind(TraitsOf(kind).name);
      saved.set_number(number);
    }
  }
  const auto of = [&](ObjectKind kind) {
    return highest[static_cast<size_t>(kind)];
  };
  v1::Checkpoint& summary = described.summary;
  summary.set_highest_buffer(of(ObjectKind::kBuffer));
  summary.set_highest_program(of(ObjectKind::kProgram));
  summary.set_highest_graph(of(ObjectKind::kGraph));
  summary.set_highest_tensor(of(ObjectKind::kTensor));
  summary.set_highest_timer(of(ObjectKind::kTimer));
  summary.set_highest_model(of(ObjectKind::kModel));
  summary.set_highest_number(std::ranges::max(highest));
  return described;
}

void AddHandles(internal::v1::Objects own, internal::v1::Objects& objects) {
  absl::flat_hash_map<uint64_t, const internal::v1::Objects::Tensor*> memory;
  for (const auto& placed : objects.tensors()) memory[placed.key()] = &placed;
  for (internal::v1::Objects::Tensor& saved : *own.mutable_tensors()) {
    if (const auto placed = memory.find(saved.key()); placed != memory.end()) {
      saved.set_allocation(placed->second->allocation());
      saved.set_offset(placed->second->offset());
    }
    saved.clear_key();
  }
  objects.mutable_tensors()->Swap(own.mutable_tensors());
  objects.mutable_numbers()->Swap(own.mutable_numbers());
}

}  // namespace farshore
