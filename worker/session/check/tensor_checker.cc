#include "worker/session/check/tensor_checker.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "protocol/op_fields.h"
#include "worker/tensor/reducer.h"

namespace farshore {
namespace {

using internal::v1::LoweredStep;
using tensor::InvalidOp;

// An upper bound on a result that describes a tensor or the memory.
constexpr uint64_t kDescriptionBytes = 192;
absl::Status CheckOutputCount(const v1::TensorOp& op, size_t count) {
  if (std::cmp_equal(op.outputs_size(), count)) return absl::OkStatus();
  return InvalidOp("it has ", count, " outputs, and is given numbers for ",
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
  if (!op.has_elements()) return InvalidOp("it needs a texture, or elements");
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

absl::Status TensorChecker::Check(const v1::TensorCreate& op,
                                  uint64_t content_size) {
  const tensor::Tensor made{op.dtype(),
                            {op.shape().begin(), op.shape().end()},
                            NewTensorKey(handles_)};
  ABSL_RETURN_IF_ERROR(
      tensor::CheckTensor(steps_.device(), made.dtype, made.shape));
  const bool from_blob = IsBlob(op.content());
  uint64_t size = made.bytes();
  if (made.dtype == v1::DTYPE_STRING) {
    if (from_blob) return InvalidOp("strings cannot come from blobs");
    // An empty string takes 4 bytes, for its length, so check it as an int32.
    ABSL_RETURN_IF_ERROR(
        op.has_content()
            ? tensor::CheckStrings(InlineBytes(op.content()), made.elements())
            : tensor::CheckTensor(steps_.device(), v1::DTYPE_INT32,
                                  made.shape));
    size = op.has_content() ? content_size : sizeof(int32_t) * made.elements();
  }
  if (op.has_content() && content_size != size) {
    return InvalidOp(made.ToString(), " takes ", size,
                     " bytes, and the content has ", content_size);
  }
  // Inline data joins the open run, so that it does not break a fused chain.
  LoweredStep* open =
      op.has_content() && !from_blob ? fusion_.open_step() : nullptr;
  LoweredStep& step = open ? *open : steps_.Add();
  step.set_provisional(from_blob);
  LoweredStep::Allocation& allocation =
      StepEmitter::Allocate(step, made.key, size);
  allocation.set_zeroed(!op.has_content());
  allocation.set_data(InlineBytes(op.content()));
  return Add(op.tensor(), HeldTensor::Owning(made, size));
}

absl::StatusOr<v1::TensorInfo> TensorChecker::Allocate(
    uint32_t number, const model::Value& value) {
  tensor::Tensor made = value.tensor;
  ABSL_RETURN_IF_ERROR(
      made.dtype == v1::DTYPE_RESOURCE
          ? absl::OkStatus()
          : tensor::CheckTensor(steps_.device(), made.dtype, made.shape));
  if (made.dtype != v1::DTYPE_STRING && value.bytes.size() != made.bytes()) {
    return InvalidOp(made.ToString(), " came with ", value.bytes.size(),
                     " bytes");
  }
  made.key = NewTensorKey(handles_);
  StepEmitter::Allocate(steps_.last(), made.key, value.bytes.size());
  const auto held = HeldTensor::Owning(made, value.bytes.size());
  held->resource = value.resource;
  ABSL_RETURN_IF_ERROR(Add(number, held));
  return held->Describe(number, 1);
}

absl::Status TensorChecker::Check(const v1::TensorView& op) {
  const tensor::Tensor made{op.dtype(), {op.shape().begin(), op.shape().end()}};
  ABSL_RETURN_IF_ERROR(
      tensor::CheckTensor(steps_.device(), made.dtype, made.shape));
  if (made.dtype == v1::DTYPE_STRING) return InvalidOp("a view has no strings");
  ABSL_ASSIGN_OR_RETURN(const Region region,
                        work_.Resolve(op.buffer(), op.offset(), made.bytes()));
  ABSL_RETURN_IF_ERROR(
      WorkChecker::CheckWhole(region, tensor::TraitsOf(made.dtype).size));
  steps_.Add();
  return AddAlias(op.tensor(), made, op.buffer(), op.offset(), region);
}

absl::Status TensorChecker::Check(const v1::TensorBuffer& op) {
  ABSL_ASSIGN_OR_RETURN(const TensorEntry entry, Use(op.tensor()));
  steps_.Add();
  steps_.Alias(op.buffer(), entry.held->tensor.key, 0, entry.held->region.size);
  return handles_.Add(at_, {ObjectKind::kBuffer, op.buffer()},
                      entry.held->region);
}

absl::Status TensorChecker::Check(const v1::TensorOp& op) {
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
  tensor::Step step = steps_.BuilderFor(planned);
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
    if (node) {
      ABSL_RETURN_IF_ERROR(CheckOutputCount(op, 1));
      node->output.key = NewTensorKey(handles_);
      return Add(op.outputs(0),
                 fusion_.Add(*std::move(node), call.inputs(), planned));
    }
    for (const tensor::Tensor& input : call.inputs())
      fusion_.NoteRead(input.key);
    steps_.Add(std::move(planned));
    return AdoptOutputs(call);
  };
  return tensor::InCall(call, plan());
}

absl::Status TensorChecker::AdoptOutputs(tensor::Call& call) {
  const v1::TensorOp& op = call.op();
  if (call.count().wanted) {
    steps_.AwaitCount(call.count().wanted->key);
    return CheckOutputCount(op, 1);
  }
  ABSL_RETURN_IF_ERROR(CheckOutputCount(op, call.outputs().size()));
  for (int i = 0; const tensor::Tensor& output : call.outputs()) {
    const uint32_t number = op.outputs(i++);
    const bool shares = !op.inputs().empty() && output.key == call.input().key;
    ABSL_RETURN_IF_ERROR(
        shares ? AddAlias(number, output, output.key, 0,
                          Find(op.inputs(0))->held->region)
               : Add(number, HeldTensor::Owning(output, output.bytes())));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> TensorChecker::Check(const v1::TensorRead& op) {
  const absl::StatusOr<TensorEntry> entry = Find(op.tensor());
  if (!entry.ok()) return InContext("tensorRead", entry.status());
  const HeldTensor& held = *entry->held;
  LoweredStep& step = steps_.Add();
  *step.mutable_result()->add_tensors() =
      held.Describe(op.tensor(), entry->references);
  if (op.has_max_size() && held.region.size > op.max_size()) {
    return kDescriptionBytes;
  }
  fusion_.NoteRead(held.tensor.key);
  step.mutable_read()->set_key(held.tensor.key);
  step.mutable_read()->set_size(held.region.size);
  return kDescriptionBytes + held.region.size;
}

absl::StatusOr<uint64_t> TensorChecker::Check(const v1::TensorList& op) {
  v1::OpResult& result = *steps_.Add().mutable_result();
  *result.mutable_abilities() = tensor::AbilitiesOf(steps_.device());
  if (op.tensorflow()) {
    *result.mutable_abilities()->mutable_tensorflow() = library_->info;
  }
  return kDescriptionBytes + result.ByteSizeLong();
}

absl::StatusOr<uint64_t> TensorChecker::Check(const v1::MemoryRead& op) {
  LoweredStep& step = steps_.Add();
  step.set_reset_peak(op.reset_peak());
  step.mutable_result()->mutable_memory()->set_tensors(
      handles_.Count(ObjectKind::kTensor));
  return kDescriptionBytes;
}

absl::Status TensorChecker::ChangeReferences(uint32_t number, int change,
                                             bool force) {
  const ObjectId id(ObjectKind::kTensor, number);
  ABSL_ASSIGN_OR_RETURN(const HandleTable::Object* object, handles_.Find(id));
  TensorEntry entry = std::get<TensorEntry>(*object);
  ABSL_RETURN_IF_ERROR(handles_.Remove(at_, id));
  entry.references += change;
  const bool last = entry.references == 0 || force;
  fusion_.ChangeReferences(entry.held->tensor.key, last);
  return last ? absl::OkStatus() : handles_.Add(at_, id, std::move(entry));
}

absl::Status TensorChecker::Reduce(const v1::Reduce& op, LoweredStep& lowered,
                                   bool in_graph) {
  const std::string label =
      CleanText(op.label().empty() ? "reduce" : op.label(), kMaxTaskNameBytes);
  const auto plan = [&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(CheckKnown(op));
    ABSL_RETURN_IF_ERROR(CheckKnown(op.histogram()));
    ABSL_RETURN_IF_ERROR(CheckKnown(op.custom()));
    ABSL_ASSIGN_OR_RETURN(const tensor::Texels source, SourceOf(work_, op));
    tensor::Step step = steps_.BuilderFor(lowered);
    const int before = lowered.launches_size();
    ABSL_ASSIGN_OR_RETURN(const uint64_t size,
                          tensor::PlanReduce(op, source, step));
    lowered.mutable_launches(before)->set_label(label);
    if (in_graph && !lowered.checks().empty()) {
      return InvalidOp(
          "this sum may not fit 32 bits, which a graph cannot report; ",
          "ask for the dtype int64");
    }
    NameChecks(label, lowered);
    ABSL_ASSIGN_OR_RETURN(
        const Region destination,
        work_.Resolve(op.destination(), op.destination_offset(), size));
    ABSL_RETURN_IF_ERROR(WorkChecker::CheckWhole(destination, 4));
    // A checkpoint stores a graph's launches as ordinary ones, so their buffers
    // must pass the same checks as a user's arguments.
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

absl::Status TensorChecker::Check(const v1::GraphRecord& op) {
  *steps_.Add().mutable_record() = op;
  for (const v1::Op& recorded : op.ops()) {
    if (!recorded.has_reduce()) continue;
    ABSL_RETURN_IF_ERROR(
        Reduce(recorded.reduce(), steps_.last(), /*in_graph=*/true));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorEntry> TensorChecker::Find(uint32_t number) const {
  ABSL_ASSIGN_OR_RETURN(const HandleTable::Object* object,
                        handles_.Find({ObjectKind::kTensor, number}));
  const auto& entry = std::get<TensorEntry>(*object);
  if (!entry.held->fused_away) return entry;
  return Failure(v1::ERROR_REASON_UNKNOWN_HANDLE, "tensor ", number,
                 " was never stored, since the batch that made it was to ",
                 "release it; it can only be released");
}

absl::StatusOr<TensorEntry> TensorChecker::Use(uint32_t number) {
  ABSL_ASSIGN_OR_RETURN(TensorEntry entry, Find(number));
  fusion_.NoteRead(entry.held->tensor.key);
  return entry;
}

absl::Status TensorChecker::AddAlias(uint32_t number, tensor::Tensor tensor,
                                     uint64_t key, uint64_t offset,
                                     const Region& region) {
  tensor.key = NewTensorKey(handles_);
  steps_.Alias(tensor.key, key, offset, region.size);
  return Add(number, std::make_shared<HeldTensor>(std::move(tensor), region));
}

}  // namespace farshore
