#ifndef FARSHORE_PROTOCOL_OP_TABLE_H_
#define FARSHORE_PROTOCOL_OP_TABLE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "farshore/v1/ops.pb.h"
#include "protocol/limits.h"

namespace farshore {

// The one description of each operation, and of each kind of object, for
// clients and servers alike. CONTRIBUTING.md has the steps to add either.

// Each kind has its own space of object numbers within a session. PyTorch's
// definitions, generators and events are not among them: they are slots that a
// client overwrites at will, and torch_checker.cc bounds their numbers.
enum class ObjectKind : uint8_t {
  kBuffer,
  kProgram,
  kGraph,
  kTensor,
  kTimer,
  kModel,
  kCount
};

struct ObjectKindTraits {
  // Shown in messages, and stored in checkpoints.
  std::string_view name;
  // Makes `op` the operation that frees an object.
  void (*free)(v1::Op& op, uint32_t number);
  // How many one session may hold.
  size_t limit = kMaxOtherObjects;
  // Whether code in worker/ saves and restores what the objects hold. If not, a
  // checkpoint keeps their numbers alone, and the executor has to cope with
  // that.
  bool has_saver = false;
};

// In the order of ObjectKind.
inline constexpr auto kObjectKinds = std::to_array<ObjectKindTraits>({
    {"buffer",
     [](v1::Op& op, uint32_t n) { op.mutable_buffer_free()->set_buffer(n); },
     kMaxBuffers, true},
    {"program",
     [](v1::Op& op, uint32_t n) { op.mutable_program_free()->set_program(n); },
     kMaxPrograms, true},
    {"graph",
     [](v1::Op& op, uint32_t n) { op.mutable_graph_free()->set_graph(n); },
     kMaxGraphs, true},
    {"tensor",
     [](v1::Op& op, uint32_t n) { op.mutable_tensor_release()->set_tensor(n); },
     kMaxTensors, true},
    {"timer",
     [](v1::Op& op, uint32_t n) { op.mutable_timer_stop()->set_timer(n); }},
    {"model",
     [](v1::Op& op, uint32_t n) { op.mutable_model_free()->set_model(n); },
     kMaxModels, true},
});
static_assert(kObjectKinds.size() == static_cast<size_t>(ObjectKind::kCount));

inline const ObjectKindTraits& TraitsOf(ObjectKind kind) {
  return kObjectKinds[static_cast<size_t>(kind)];
}

// One object of a session.
using ObjectId = std::pair<ObjectKind, uint32_t>;

inline v1::Op FreeOp(ObjectId object) {
  v1::Op op;
  TraitsOf(object.first).free(op, object.second);
  return op;
}

struct OpDescription {
  enum class Place : uint8_t {
    // The executor runs it as it is.
    kExecutor,
    // The worker lowers it to allocations and launches, which the executor
    // runs.
    kLowering,
    // The worker runs it, since it needs a blob, a compiler, TensorFlow's
    // process or another connection, or may pin the session.
    kWorker,
  };
  // How a trace classifies the operation.
  enum class Category : uint8_t { kOther, kLaunch, kTensor, kCopy, kCompile };

  Place place = Place::kExecutor;
  Category category = Category::kOther;
  absl::InlinedVector<ObjectId, 1> creates;
  // For a tensor this drops a reference, and only the last one frees it.
  std::optional<ObjectId> frees;
  std::optional<ObjectId> retains;
  // The contents that name blobs, which have to be in the store.
  absl::InlinedVector<const v1::Content*, 1> blobs;
  // The id of the bulk copy that the operation waits for, or 0.
  uint64_t bulk = 0;
  // Whether a library or tensor cores may compute its results, so that a replay
  // needs a device with the same numerics.
  bool may_use_libraries = false;
};

inline bool IsBlob(const v1::Content& content) {
  return content.has_digest() || content.has_manifest();
}

// The result points into `op`.
inline OpDescription Describe(const v1::Op& op) {
  using enum ObjectKind;
  using enum OpDescription::Place;
  using Category = OpDescription::Category;
  OpDescription it;
  const auto creates = [&](ObjectKind kind, uint32_t number) {
    it.creates.emplace_back(kind, number);
  };
  const auto reads = [&](const v1::Content& content) {
    if (IsBlob(content)) it.blobs.push_back(&content);
  };
  switch (op.kind_case()) {
    case v1::Op::KIND_NOT_SET:
    case v1::Op::kBufferFill:
    case v1::Op::kBufferCopy:
    case v1::Op::kProgramInspect:
    case v1::Op::kTorchDefine:
    case v1::Op::kTorchResize:
    case v1::Op::kTorchSettings:
    case v1::Op::kTorchGenerator:
    case v1::Op::kTorchEvent:
    case v1::Op::kTorchQuery:
      break;
    case v1::Op::kBufferAlloc:
      creates(kBuffer, op.buffer_alloc().buffer());
      break;
    case v1::Op::kBufferView:
      creates(kBuffer, op.buffer_view().buffer());
      break;
    case v1::Op::kBufferFree:
      return {.frees = {{kBuffer, op.buffer_free().buffer()}}};
    case v1::Op::kCopyIn:
      it = {.category = Category::kCopy, .bulk = op.copy_in().bulk()};
      reads(op.copy_in().content());
      if (it.bulk != 0 || !it.blobs.empty()) it.place = kWorker;
      break;
    case v1::Op::kCopyOut:
      it = {.category = Category::kCopy, .bulk = op.copy_out().bulk()};
      if (it.bulk != 0 || op.copy_out().to_blob()) it.place = kWorker;
      break;
    case v1::Op::kBufferAddress:
    case v1::Op::kBufferExport:
    case v1::Op::kBufferImport:
      return {kWorker};
    case v1::Op::kProgramAlloc:
      it = {kWorker, Category::kCompile};
      creates(kProgram, op.program_alloc().program());
      reads(op.program_alloc().content());
      for (const auto& [name, header] : op.program_alloc().headers())
        reads(header);
      break;
    case v1::Op::kProgramFree:
      return {.frees = {{kProgram, op.program_free().program()}}};
    case v1::Op::kProgramExec:
    case v1::Op::kGraphRun:
      return {kExecutor, Category::kLaunch};
    case v1::Op::kGraphRecord:
      creates(kGraph, op.graph_record().graph());
      if (std::ranges::any_of(op.graph_record().ops(), &v1::Op::has_reduce))
        it.place = kLowering;
      break;
    case v1::Op::kGraphFree:
      return {.frees = {{kGraph, op.graph_free().graph()}}};
    case v1::Op::kTensorCreate:
      it.place = kLowering;
      creates(kTensor, op.tensor_create().tensor());
      reads(op.tensor_create().content());
      break;
    case v1::Op::kTensorView:
      return {.place = kLowering,
              .creates = {{kTensor, op.tensor_view().tensor()}}};
    case v1::Op::kTensorBuffer:
      return {.place = kLowering,
              .creates = {{kBuffer, op.tensor_buffer().buffer()}}};
    case v1::Op::kTensorOp:
      it = {kLowering, Category::kTensor};
      it.may_use_libraries = op.tensor_op().on_tensorflow() ||
                             op.tensor_op().name().starts_with("Conv2D") ||
                             absl::StrContains(op.tensor_op().name(), "MatMul");
      for (const uint32_t output : op.tensor_op().outputs())
        creates(kTensor, output);
      break;
    case v1::Op::kTensorRead:
      return {kLowering, Category::kCopy};
    case v1::Op::kTensorRetain:
      return {.place = kLowering,
              .retains = {{kTensor, op.tensor_retain().tensor()}}};
    case v1::Op::kTensorRelease:
      return {.place = kLowering,
              .frees = {{kTensor, op.tensor_release().tensor()}}};
    case v1::Op::kTensorList:
    case v1::Op::kMemoryRead:
    case v1::Op::kModelDescribe:
      return {kLowering};
    case v1::Op::kReduce:
      return {kLowering, Category::kTensor};
    case v1::Op::kTimerStart:
      creates(kTimer, op.timer_start().timer());
      break;
    case v1::Op::kTimerStop:
      return {.frees = {{kTimer, op.timer_stop().timer()}}};
    case v1::Op::kModelLoad:
      it.place = kWorker;
      creates(kModel, op.model_load().model());
      for (const auto& [path, file] : op.model_load().files()) reads(file);
      break;
    case v1::Op::kModelRun:
      it = {kLowering, Category::kTensor};
      it.may_use_libraries = true;
      for (const v1::NamedTensor& output : op.model_run().outputs())
        creates(kTensor, output.tensor());
      break;
    case v1::Op::kModelFree:
      return {.place = kWorker, .frees = {{kModel, op.model_free().model()}}};
    case v1::Op::kTorchCall:
      it = {.category = Category::kTensor, .may_use_libraries = true};
      for (const uint32_t output : op.torch_call().outputs())
        creates(kBuffer, output);
      break;
  }
  return it;
}

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_OP_TABLE_H_
