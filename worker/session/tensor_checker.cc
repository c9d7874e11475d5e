#include "worker/session/tensor_checker.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/limits.h"
#include "common/names.h"
#include "common/text.h"
#include "worker/ops.h"
#include "worker/tensor/reducer.h"

namespace farshore {
namespace {

using internal::v1::LoweredStep;
using tensor::Unfit;

// Set in a key, and in no buffer's number.
constexpr uint64_t kTensorKeyBit = uint64_t{1} << 63;
// An upper bound on a result that describes a tensor or the memory.
constexpr uint64_t kDescriptionBytes = 192;
// These bound a fused kernel's time to compile, and its arguments.
constexpr size_t kMostFusedOps = 64;
constexpr size_t kMostFusedInputs = 16;

std::shared_ptr<HeldTensor> OwningItsMemory(const tensor::Tensor& tensor,
                                            uint64_t size) {
  return std::make_shared<HeldTensor>(
      tensor, Region{.allocation = tensor.key & ~kTensorKeyBit, .size = size});
}

void SetPlace(uint64_t key, uint64_t offset, uint64_t size,
              internal::v1::Place& place) {
  place.set_key(key);
  place.set_offset(offset);
  place.set_size(size);
}

absl::Status CheckOutputCount(const v1::TensorOp& op, size_t count) {
  if (std::cmp_equal(op.outputs_size(), count)) return absl::OkStatus();
  return Unfit("it has ", count, " outputs, and is given numbers for ",
               op.outputs_size());
}

// Puts `context` before the errors of the step's checks.
void NameChecks(std::string_view context, LoweredStep& step) {
  for (internal::v1::ValueCheck& check : *step.mutable_checks()) {
    check.set_message(absl::StrCat(context, ": ", check.message()));
  }
}

absl::StatusOr<tensor::Texels> SourceOf(const WorkChecker& work,
                                        const v1::Reduce& op) {
  if (op.has_texture()) {
    const v1::Texture& texture = op.texture();
    ABSL_ASSIGN_OR_RETURN(const TextureFormat format,
                          work.CheckTexture(texture));
    return tensor::Texels{texture.buffer(), texture.offset(), format,
                          texture.width(), texture.height()};
  }
  if (!op.has_elements()) return Unfit("it needs a texture, or elements");
  const v1::Reduce::Elements& elements = op.elements();
  ABSL_RETURN_IF_ERROR(CheckKnown(elements));
  ABSL_ASSIGN_OR_RETURN(const TextureFormat format,
                        tensor::FormatOfElements(elements.dtype()));
  ABSL_ASSIGN_OR_RETURN(
      const Region region,
      work.Resolve(elements.buffer(), elements.offset(), SizeIn(elements)));
  ABSL_RETURN_IF_ERROR(WorkChecker::CheckWhole(region, format.texel_bytes()));
  return tensor::Texels{
      elements.buffer(), elements.offset(), format,
      static_cast<int64_t>(region.size / format.texel_bytes()), 1};
}

}  // namespace

v1::TensorInfo HeldTensor::Describe(uint32_t number,
                                    uint64_t references) const {
  v1::TensorInfo info;
  info.set_tensor(number);
  info.set_dtype(tensor.dtype);
  info.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  info.set_size(region.size);
  info.set_references(references);
  return info;
}

uint64_t NewTensorKey(HandleTable& handles) {
  return handles.NewAllocation() | kTensorKeyBit;
}

bool IsLowered(const v1::Op& op) {
  switch (op.kind_case()) {
    case v1::Op::kTensorCreate:
    case v1::Op::kTensorView:
    case v1::Op::kTensorBuffer:
    case v1::Op::kTensorOp:
    case v1::Op::kTensorRead:
    case v1::Op::kTensorRetain:
    case v1::Op::kTensorRelease:
    case v1::Op::kTensorList:
    case v1::Op::kMemoryRead:
    case v1::Op::kReduce:
    case v1::Op::kModelDescribe:
    case v1::Op::kModelRun:
      return true;
    case v1::Op::kGraphRecord:
      return std::ranges::any_of(op.graph_record().ops(), &v1::Op::has_reduce);
    default:
      return false;
  }
}

TensorChecker::TensorChecker(const v1::Device& device, HandleTable& handles,
                             const model::Library* library,
                             std::optional<int64_t> count)
    : handles_(handles),
      library_(library),
      work_(device, handles),
      count_(count),
      lowering_{device, [&handles] { return NewTensorKey(handles); }} {}

absl::StatusOr<uint64_t> TensorChecker::Check(const v1::Op& op,
                                              HandleTable::Position at,
                                              uint64_t content_size) {
  at_ = at;
  const auto run = [&](std::string_view name, const auto& message,
                       auto check) -> absl::StatusOr<uint64_t> {
    ABSL_RETURN_IF_ERROR(CheckKnown(message));
    ABSL_RETURN_IF_ERROR(InContext(name, check(message)));
    return 0;
  };
  switch (op.kind_case()) {
    case v1::Op::kTensorCreate:
      return run("tensorCreate", op.tensor_create(),
                 [&](const auto& m) { return Create(m, content_size); });
    case v1::Op::kTensorView:
      return run("tensorView", op.tensor_view(),
                 [&](const auto& m) { return View(m); });
    case v1::Op::kTensorBuffer:
      return run("tensorBuffer", op.tensor_buffer(),
                 [&](const auto& m) { return Expose(m); });
    case v1::Op::kTensorRetain:
      return run("tensorRetain", op.tensor_retain(),
                 [&](const auto& m) { return Count(m.tensor(), 1, false); });
    case v1::Op::kTensorRelease:
      return run("tensorRelease", op.tensor_release(), [&](const auto& m) {
        return Count(m.tensor(), -1, m.force());
      });
    case v1::Op::kTensorOp:
      ABSL_RETURN_IF_ERROR(Apply(op.tensor_op()));
      return 0;
    case v1::Op::kTensorRead:
      return Read(op.tensor_read());
    case v1::Op::kTensorList: {
      ABSL_RETURN_IF_ERROR(CheckKnown(op.tensor_list()));
      v1::OpResult& result = *NewStep().mutable_result();
      *result.mutable_abilities() = tensor::AbilitiesOf(lowering_.device);
      if (op.tensor_list().tensorflow()) {
        *result.mutable_abilities()->mutable_tensorflow() = library_->info;
      }
      return kDescriptionBytes + result.ByteSizeLong();
    }
    case v1::Op::kMemoryRead: {
      ABSL_RETURN_IF_ERROR(CheckKnown(op.memory_read()));
      LoweredStep& step = NewStep();
      step.set_reset_peak(op.memory_read().reset_peak());
      step.mutable_result()->mutable_memory()->set_tensors(
          handles_.Count(HandleTable::Kind::kTensor));
      return kDescriptionBytes;
    }
    case v1::Op::kReduce:
      NewStep();
      ABSL_RETURN_IF_ERROR(Reduce(op.reduce(), /*in_graph=*/false));
      return 0;
    default:
      ABSL_RETURN_IF_ERROR(Record(op.graph_record()));
      return 0;
  }
}

absl::Status TensorChecker::Create(const v1::TensorCreate& op,
                                   uint64_t content_size) {
  const tensor::Tensor made{op.dtype(),
                            {op.shape().begin(), op.shape().end()},
                            NewTensorKey(handles_)};
  ABSL_RETURN_IF_ERROR(
      tensor::CheckTensor(lowering_.device, made.dtype, made.shape));
  const bool from_blob = IsBlob(op.content());
  uint64_t size = made.bytes();
  if (made.dtype == v1::DTYPE_STRING) {
    if (from_blob) return Unfit("strings cannot come from blobs");
    // An empty string takes what an int32 does.
    ABSL_RETURN_IF_ERROR(
        op.has_content()
            ? tensor::CheckStrings(InlineBytes(op.content()), made.elements())
            : tensor::CheckTensor(lowering_.device, v1::DTYPE_INT32,
                                  made.shape));
    size = op.has_content() ? content_size : sizeof(int32_t) * made.elements();
  }
  if (op.has_content() && content_size != size) {
    return Unfit(made.ToString(), " takes ", size,
                 " bytes, and the content has ", content_size);
  }
  // An operand that is given in the middle of a chain does not break it.
  const bool joins = op.has_content() && !from_blob && run_open_ &&
                     !runs_.back().nodes.empty();
  LoweredStep& step = joins ? *runs_.back().step : NewStep();
  step.set_provisional(from_blob);
  LoweredStep::Allocation& allocation = *step.add_allocations();
  allocation.set_key(made.key);
  allocation.set_size(size);
  allocation.set_zeroed(!op.has_content());
  allocation.set_data(InlineBytes(op.content()));
  return Add(op.tensor(), OwningItsMemory(made, size));
}

absl::StatusOr<v1::TensorInfo> TensorChecker::Allocate(
    uint32_t number, const model::Value& value) {
  tensor::Tensor made = value.tensor;
  ABSL_RETURN_IF_ERROR(
      made.dtype == v1::DTYPE_RESOURCE
          ? absl::OkStatus()
          : tensor::CheckTensor(lowering_.device, made.dtype, made.shape));
  if (made.dtype != v1::DTYPE_STRING && value.bytes.size() != made.bytes()) {
    return Unfit(made.ToString(), " came with ", value.bytes.size(), " bytes");
  }
  made.key = NewTensorKey(handles_);
  LoweredStep::Allocation& allocation =
      *lowered_.steps.back().add_allocations();
  allocation.set_key(made.key);
  allocation.set_size(value.bytes.size());
  const auto held = OwningItsMemory(made, value.bytes.size());
  held->resource = value.resource;
  ABSL_RETURN_IF_ERROR(Add(number, held));
  return held->Describe(number, 1);
}

absl::Status TensorChecker::View(const v1::TensorView& op) {
  const tensor::Tensor made{op.dtype(), {op.shape().begin(), op.shape().end()}};
  ABSL_RETURN_IF_ERROR(
      tensor::CheckTensor(lowering_.device, made.dtype, made.shape));
  if (made.dtype == v1::DTYPE_STRING) return Unfit("a view has no strings");
  ABSL_ASSIGN_OR_RETURN(const Region region,
                        work_.Resolve(op.buffer(), op.offset(), made.bytes()));
  ABSL_RETURN_IF_ERROR(
      WorkChecker::CheckWhole(region, tensor::TraitsOf(made.dtype).size));
  NewStep();
  return AddAlias(op.tensor(), made, op.buffer(), op.offset(), region);
}

absl::Status TensorChecker::Expose(const v1::TensorBuffer& op) {
  ABSL_ASSIGN_OR_RETURN(const TensorEntry entry, Use(op.tensor()));
  LoweredStep::Alias& alias = *NewStep().add_aliases();
  alias.set_key(op.buffer());
  SetPlace(entry.held->tensor.key, 0, entry.held->region.size,
           *alias.mutable_place());
  return handles_.Add(at_, op.buffer(), entry.held->region);
}

absl::Status TensorChecker::Apply(const v1::TensorOp& op) {
  ABSL_RETURN_IF_ERROR(CheckKnown(op));
  const auto named = [&](const absl::Status& status) {
    return InContext(CleanText(op.name(), 100), status);
  };
  if (std::max(op.inputs_size(), op.outputs_size()) > kMaxOperands) {
    return named(Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "it has more than ",
                         kMaxOperands, " inputs or outputs"));
  }
  std::vector<tensor::Tensor> inputs;
  for (const uint32_t number : op.inputs()) {
    const absl::StatusOr<TensorEntry> entry = Find(number);
    if (!entry.ok()) return named(entry.status());
    inputs.push_back(entry->held->tensor);
  }
  LoweredStep planned;
  tensor::Step step(lowering_, planned);
  tensor::Call call(op, std::move(inputs), step);
  call.count().known = std::exchange(count_, std::nullopt);
  const auto plan = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const tensor::Operation* operation,
                          tensor::OperationOf(call));
    std::optional<tensor::Node> node;
    if (operation->formula) {
      ABSL_ASSIGN_OR_RETURN(node, tensor::NodeOf(*operation->formula, call));
    } else {
      ABSL_RETURN_IF_ERROR(operation->plan(call));
    }
    ABSL_RETURN_IF_ERROR(step.Finish());
    if (!planned.checks().empty()) NameChecks(tensor::Show(call), planned);
    if (node) return ApplyElementwise(*std::move(node), call, planned);
    for (const tensor::Tensor& input : call.inputs()) Store(input.key);
    planned.set_op(at_.op);
    NewStep() = std::move(planned);
    return AdoptOutputs(call);
  };
  return tensor::InCall(call, plan());
}

absl::Status TensorChecker::AdoptOutputs(tensor::Call& call) {
  const v1::TensorOp& op = call.op();
  if (call.count().wanted) {
    lowered_.steps.back().set_provisional(true);
    lowered_.count_key = call.count().wanted->key;
    return CheckOutputCount(op, 1);
  }
  ABSL_RETURN_IF_ERROR(CheckOutputCount(op, call.outputs().size()));
  for (int i = 0; const tensor::Tensor& output : call.outputs()) {
    const uint32_t number = op.outputs(i++);
    const bool shares = !op.inputs().empty() && output.key == call.input().key;
    ABSL_RETURN_IF_ERROR(
        shares ? AddAlias(number, output, output.key, 0,
                          Find(op.inputs(0))->held->region)
               : Add(number, OwningItsMemory(output, output.bytes())));
  }
  return absl::OkStatus();
}

absl::Status TensorChecker::ApplyElementwise(tensor::Node node,
                                             const tensor::Call& call,
                                             const LoweredStep& checks) {
  ABSL_RETURN_IF_ERROR(CheckOutputCount(call.op(), 1));
  // A step fails at its first operation, and a check reads from memory.
  const bool checked = !checks.checks().empty();
  if (checked) run_open_ = false;
  // A step frees last, so releases that come before all its work get their own.
  if (run_open_) {
    const Run& run = runs_.back();
    run_open_ = !run.nodes.empty() && run.nodes.size() < kMostFusedOps &&
                run.leaves.size() < kMostFusedInputs;
  }
  Run& run = OpenRun();
  if (checked) run.step->MergeFrom(checks);
  for (const tensor::Tensor& input : call.inputs()) {
    if (const auto fate = fates_.find(input.key);
        fate == fates_.end() || fate->second.run != runs_.size() - 1) {
      Store(input.key);
      run.leaves.insert(input.key);
    }
  }
  node.output.key = NewTensorKey(handles_);
  auto held = OwningItsMemory(node.output, node.output.bytes());
  fates_[node.output.key] = {held, runs_.size() - 1};
  run.nodes.push_back(std::move(node));
  return Add(call.op().outputs(0), std::move(held));
}

absl::StatusOr<uint64_t> TensorChecker::Read(const v1::TensorRead& op) {
  ABSL_RETURN_IF_ERROR(CheckKnown(op));
  const absl::StatusOr<TensorEntry> entry = Find(op.tensor());
  if (!entry.ok()) return InContext("tensorRead", entry.status());
  const HeldTensor& held = *entry->held;
  LoweredStep& step = NewStep();
  *step.mutable_result()->add_tensors() =
      held.Describe(op.tensor(), entry->references);
  if (op.has_max_size() && held.region.size > op.max_size()) {
    return kDescriptionBytes;
  }
  Store(held.tensor.key);
  SetPlace(held.tensor.key, 0, held.region.size, *step.mutable_read());
  return kDescriptionBytes + held.region.size;
}

absl::Status TensorChecker::Count(uint32_t number, int change, bool force) {
  constexpr auto kKind = HandleTable::Kind::kTensor;
  ABSL_ASSIGN_OR_RETURN(const HandleTable::Object* object,
                        handles_.Find(kKind, number));
  TensorEntry entry = std::get<TensorEntry>(*object);
  ABSL_RETURN_IF_ERROR(handles_.Remove(at_, kKind, number));
  // Even a change of the count joins a run, which runs whole or not at all.
  Run& run = OpenRun();
  entry.references += change;
  if (entry.references > 0 && !force) {
    return handles_.Add(at_, number, std::move(entry));
  }
  const uint64_t key = entry.held->tensor.key;
  if (const auto fate = fates_.find(key); fate != fates_.end()) {
    fate->second.released = true;
  }
  run.step->add_frees(key);
  return absl::OkStatus();
}

absl::Status TensorChecker::Reduce(const v1::Reduce& op, bool in_graph) {
  LoweredStep& lowered = lowered_.steps.back();
  const std::string label =
      CleanText(op.label().empty() ? "reduce" : op.label(), kMaxTaskNameBytes);
  const auto plan = [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(CheckKnown(op));
    ABSL_RETURN_IF_ERROR(CheckKnown(op.histogram()));
    ABSL_RETURN_IF_ERROR(CheckKnown(op.custom()));
    ABSL_ASSIGN_OR_RETURN(const tensor::Texels source, SourceOf(work_, op));
    tensor::Step step(lowering_, lowered);
    const int before = lowered.launches_size();
    ABSL_ASSIGN_OR_RETURN(const uint64_t size,
                          tensor::PlanReduce(op, source, step));
    lowered.mutable_launches(before)->set_label(label);
    if (in_graph && !lowered.checks().empty()) {
      return Unfit(
          "this sum may not fit 32 bits, which a graph cannot report; ",
          "ask for the dtype int64");
    }
    NameChecks(label, lowered);
    ABSL_ASSIGN_OR_RETURN(
        const Region destination,
        work_.Resolve(op.destination(), op.destination_offset(), size));
    ABSL_RETURN_IF_ERROR(WorkChecker::CheckWhole(destination, 4));
    // A checkpoint keeps a graph's launches as if they were the user's.
    for (const auto& place : lowered.launches(before).places()) {
      if (!in_graph || (place.key() & kTensorKeyBit) != 0) continue;
      v1::Arg arg;
      arg.set_buffer(place.key());
      arg.set_offset(place.offset());
      arg.set_size(0);
      ABSL_RETURN_IF_ERROR(work_.CheckArg(arg));
    }
    return step.Finish();
  };
  return InContext(label, plan());
}

absl::Status TensorChecker::Record(const v1::GraphRecord& op) {
  *NewStep().mutable_record() = op;
  for (const v1::Op& recorded : op.ops()) {
    if (!recorded.has_reduce()) continue;
    ABSL_RETURN_IF_ERROR(Reduce(recorded.reduce(), /*in_graph=*/true));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorEntry> TensorChecker::Find(uint32_t number) const {
  ABSL_ASSIGN_OR_RETURN(const HandleTable::Object* object,
                        handles_.Find(HandleTable::Kind::kTensor, number));
  const auto& entry = std::get<TensorEntry>(*object);
  if (!entry.held->fused_away) return entry;
  return Failure(v1::ERROR_REASON_UNKNOWN_HANDLE, "tensor ", number,
                 " was never stored, since the batch that made it was to ",
                 "release it; it can only be released");
}

absl::StatusOr<TensorEntry> TensorChecker::Use(uint32_t number) {
  ABSL_ASSIGN_OR_RETURN(TensorEntry entry, Find(number));
  Store(entry.held->tensor.key);
  return entry;
}

void TensorChecker::Store(uint64_t key) {
  if (const auto fate = fates_.find(key); fate != fates_.end()) {
    fate->second.used_elsewhere = true;
  }
}

absl::Status TensorChecker::Add(uint32_t number,
                                std::shared_ptr<HeldTensor> held) {
  return handles_.Add(at_, number, TensorEntry{std::move(held)});
}

absl::Status TensorChecker::AddAlias(uint32_t number, tensor::Tensor tensor,
                                     uint64_t key, uint64_t offset,
                                     const Region& region) {
  tensor.key = NewTensorKey(handles_);
  LoweredStep::Alias& alias = *lowered_.steps.back().add_aliases();
  alias.set_key(tensor.key);
  SetPlace(key, offset, region.size, *alias.mutable_place());
  return Add(number, std::make_shared<HeldTensor>(std::move(tensor), region));
}

LoweredStep& TensorChecker::NewStep() {
  run_open_ = false;
  LoweredStep& step = lowered_.steps.emplace_back();
  step.set_op(at_.op);
  return step;
}

LoweredStep& TensorChecker::NewStepAt(HandleTable::Position at) {
  at_ = at;
  return NewStep();
}

TensorChecker::Run& TensorChecker::OpenRun() {
  if (!run_open_) runs_.push_back({&NewStep()});
  run_open_ = true;
  return runs_.back();
}

LoweredOps TensorChecker::Finish() && {
  for (const auto& [key, fate] : fates_) {
    fate.held->fused_away = fate.released && !fate.used_elsewhere;
  }
  const auto stored = [&](const tensor::Tensor& tensor) {
    return !fates_.at(tensor.key).held->fused_away;
  };
  for (const Run& run : runs_) {
    for (const tensor::Node& node : run.nodes) {
      if (!stored(node.output)) continue;
      LoweredStep::Allocation& allocation = *run.step->add_allocations();
      allocation.set_key(node.output.key);
      allocation.set_size(node.output.bytes());
    }
    tensor::Step step(lowering_, *run.step);
    tensor::Fuse(run.nodes, stored, step);
  }
  lowered_.kernels = std::move(lowering_.kernels);
  return std::move(lowered_);
}

}  // namespace farshore
