// How models and operations run. host_files.cc loads and saves models.

#include "worker/model/host.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/limits.h"
#include "common/names.h"
#include "common/text.h"
#include "worker/model/assets.h"
#include "worker/model/dtypes.h"
#include "worker/model/effects.h"
#include "worker/model/graph_audit.h"

namespace farshore::model {
namespace {

using tensor::Unfit;

// Finds what has that name, or says which names there are.
template <typename Named>
absl::StatusOr<const Named*> Lookup(
    const google::protobuf::RepeatedPtrField<Named>& list,
    std::string_view kind, const std::string& name) {
  const auto found = std::ranges::find(list, name, &Named::name);
  if (found != list.end()) return &*found;
  const std::string names = absl::StrJoin(
      list, ", ",
      [](std::string* out, const Named& each) { *out += each.name(); });
  return Unfit("there is no ", kind, " ", Quoted(name), "; it has ",
               names.empty() ? "none" : CleanText(names, 1000));
}

// For all of a session's models together. A move waits for the replay.
constexpr ReplayCost kMaxReplayCost = {32 * kMiB, absl::Seconds(30)};

std::string Mismatch(const v1::TensorSpec& spec, const tensor::Tensor& given) {
  return absl::StrCat(
      "the input ", Quoted(spec.name()), " takes ", NameOf(spec.dtype()),
      spec.has_shape() ? " " + tensor::Show(spec.shape().values()) : "",
      ", and is ", given.ToString());
}

bool HasShapeOf(const v1::TensorSpec& spec, const tensor::Tensor& given) {
  const auto fits = [](int64_t wanted, int64_t size) {
    return wanted < 0 || wanted == size;
  };
  return !spec.has_shape() ||
         std::ranges::equal(spec.shape().values(), given.shape, fits);
}

absl::Status MayTouchFiles(std::string_view name) {
  return Unfit(Quoted(name), " is refused, since it may touch files");
}

HostTensor TakeHostTensor(internal::v1::TfValue& value) {
  return {value.dtype(),
          {value.shape().begin(), value.shape().end()},
          std::move(*value.mutable_data()),
          value.resource()};
}

absl::StatusOr<std::vector<HostTensor>> TensorsIn(
    absl::StatusOr<Message> reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  std::vector<HostTensor> tensors(reply->TakeLength());
  for (HostTensor& tensor : tensors) tensor = reply->TakeTensor();
  return tensors;
}

// Returns `op` with the graph's names in place of a signature's. TensorFlow
// does not hold an input to its declared shape, and real models rely on that.
// So one that differs only sets `suspect`, which may explain a failure.
absl::StatusOr<v1::ModelRun> InGraphNames(const v1::ModelInfo& info,
                                          v1::ModelRun op,
                                          const Host::Values& inputs,
                                          std::string& suspect) {
  if (op.signature().empty()) return op;
  ABSL_ASSIGN_OR_RETURN(const v1::Signature* signature,
                        Lookup(info.signatures(), "signature", op.signature()));
  Names given;
  for (int i = 0; v1::NamedTensor& input : *op.mutable_inputs()) {
    ABSL_ASSIGN_OR_RETURN(const v1::TensorSpec* spec,
                          Lookup(signature->inputs(), "input", input.name()));
    const tensor::Tensor& tensor = inputs[i++].tensor;
    if (tensor.dtype != spec->dtype()) return Unfit(Mismatch(*spec, tensor));
    if (!HasShapeOf(*spec, tensor)) suspect = Mismatch(*spec, tensor);
    given.insert(spec->name());
    input.set_name(spec->graph_name());
  }
  for (const v1::TensorSpec& spec : signature->inputs()) {
    if (!given.contains(spec.name())) {
      return Unfit("it needs the input ", Quoted(spec.name()));
    }
  }
  for (v1::NamedTensor& output : *op.mutable_outputs()) {
    ABSL_ASSIGN_OR_RETURN(
        const v1::TensorSpec* spec,
        Lookup(signature->outputs(), "output", output.name()));
    output.set_name(spec->graph_name());
  }
  return op;
}

}  // namespace

void Host::Free(uint32_t number, StopCheck stopped) {
  NoticeDeath();
  if (!models_.extract(number).mapped().lost.empty()) return;
  // It fails only if the process dies, which frees the model too.
  Call(Request::kFree, Message().Add(number), stopped).IgnoreError();
}

absl::StatusOr<Host::Values> Host::Run(const v1::ModelRun& op, Values inputs,
                                       StopCheck stopped) {
  NoticeDeath();
  Model& model = models_.at(op.model());
  if (!model.lost.empty()) {
    return TensorFlowFailure(absl::StatusCode::kAborted,
                             "it was lost when TensorFlow's process ",
                             model.lost, "; load it again");
  }
  const internal::v1::Inspection& inspection = model.inspection;
  std::string suspect;
  ABSL_ASSIGN_OR_RETURN(const v1::ModelRun named,
                        InGraphNames(inspection.info(), op, inputs, suspect));
  internal::v1::TfRun run;
  for (int i = 0; Value& input : inputs) {
    const std::string& name = named.inputs(i++).name();
    if (input.tensor.dtype == v1::DTYPE_RESOURCE) {
      return Unfit("a model takes no resources");
    }
    if (absl::StrContains(name, kAssetGuard)) return MayTouchFiles(name);
    internal::v1::TfRun::Feed& feed = *run.add_feeds();
    feed.set_name(name);
    ABSL_ASSIGN_OR_RETURN(*feed.mutable_value(), ToWire(std::move(input)));
  }
  Effects effects = 0;
  for (const v1::NamedTensor& output : named.outputs()) {
    // A C string ends at its first zero.
    const std::string name(output.name(), 0, output.name().find('\0'));
    if (std::ranges::binary_search(inspection.guarded_nodes(), NodeIn(name),
                                   std::less<std::string_view>())) {
      return MayTouchFiles(name);
    }
    const auto found = inspection.effects().find(NodeIn(name));
    if (found != inspection.effects().end()) effects |= found->second;
    run.add_fetches(name);
  }
  RunHistory::Outputs outputs = model.history.Run(
      std::move(run), effects, ReplayLimitFor(op.model()),
      [&](internal::v1::TfRun allowed) {
        return SendRun(op.model(), std::move(allowed), stopped);
      });
  if (outputs.ok()) return FromWire(*std::move(outputs));
  const absl::Status error =
      WithoutFolder(outputs.status(), model.folder->path());
  return suspect.empty() || absl::IsAborted(error) ? error
                                                   : InContext(suspect, error);
}

absl::StatusOr<Host::Values> Host::Execute(const v1::TensorOp& op,
                                           const TfAttrs& attrs, Values inputs,
                                           StopCheck stopped) {
  NoticeDeath();
  internal::v1::TfCall call;
  call.mutable_node()->set_op(op.name());
  call.mutable_node()->mutable_attrs()->insert(attrs.begin(), attrs.end());
  call.set_outputs(op.outputs_size());
  for (Value& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(*call.add_inputs(), ToWire(std::move(input)));
  }
  const std::shared_ptr<const Library> library = finder_.Find(stopped);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<HostTensor> outputs,
      eager_.Execute(library->operations.at(op.name()), std::move(call),
                     [&](internal::v1::TfCall allowed) {
                       return SendCall(std::move(allowed), stopped);
                     }));
  return FromWire(std::move(outputs));
}

void Host::Clear() {
  models_.clear();
  eager_ = {};
  process_.reset();
  folder_.reset();
}

ReplayCost Host::ReplayLimitFor(uint32_t number) const {
  ReplayCost limit = kMaxReplayCost;
  for (const auto& [other, model] : models_) {
    if (other == number) continue;
    limit.bytes -= std::min(limit.bytes, model.history.cost().bytes);
    limit.time -= model.history.cost().time;
  }
  return limit;
}

void Host::NoticeDeath() {
  if (!process_ || process_->death().empty()) return;
  for (auto& [number, model] : models_) {
    if (model.lost.empty()) model.lost = process_->death();
  }
  eager_ = EagerHistory(eager_.Save());
  process_.reset();
}

absl::StatusOr<Message> Host::Call(Request request, Message arguments,
                                   StopCheck stopped) {
  if (!process_) {
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path folder, OwnFolder());
    ABSL_ASSIGN_OR_RETURN(
        process_, TensorFlowProcess::Start(finder_.helpers(), memory_, folder));
  }
  return process_->Call(request, std::move(arguments), stopped);
}

absl::StatusOr<std::vector<HostTensor>> Host::SendRun(uint32_t number,
                                                      internal::v1::TfRun run,
                                                      StopCheck stopped) {
  Message request;
  request.Add(number).Add(run.feeds_size());
  for (internal::v1::TfRun::Feed& feed : *run.mutable_feeds()) {
    request.Add(feed.name()).Add(TakeHostTensor(*feed.mutable_value()));
  }
  request.Add(std::vector(run.fetches().begin(), run.fetches().end()))
      .Add(std::vector(run.targets().begin(), run.targets().end()));
  return TensorsIn(Call(Request::kRun, std::move(request), stopped));
}

absl::StatusOr<std::vector<HostTensor>> Host::SendCall(
    internal::v1::TfCall call, StopCheck stopped) {
  Message request;
  request.Add(call.node().op()).Add(call.node().attrs_size());
  for (const auto& [name, value] : call.node().attrs()) {
    request.Add(name).Add(value.SerializeAsString());
  }
  request.Add(call.inputs_size());
  for (internal::v1::TfValue& input : *call.mutable_inputs()) {
    request.Add(TakeHostTensor(input));
  }
  request.Add(call.outputs());
  return TensorsIn(Call(Request::kExecute, std::move(request), stopped));
}

absl::StatusOr<internal::v1::TfValue> Host::ToWire(Value value) const {
  internal::v1::TfValue tensor;
  tensor.set_dtype(TfNumberOf(value.tensor.dtype));
  tensor.mutable_shape()->Add(value.tensor.shape.begin(),
                              value.tensor.shape.end());
  tensor.set_data(std::move(value.bytes));
  if (tensor.dtype() != kTfResource) return tensor;
  if (!value.resource || !process_ || !process_->Has(*value.resource)) {
    return TensorFlowFailure(
        absl::StatusCode::kAborted,
        "a resource was lost when the session moved, or TensorFlow's process "
        "died; make it again");
  }
  tensor.set_resource(value.resource->number());
  return tensor;
}

absl::StatusOr<Host::Values> Host::FromWire(
    std::vector<HostTensor> tensors) const {
  Values values;
  absl::Status status;
  for (HostTensor& tensor : tensors) {
    Value& value = values.emplace_back();
    value = {{DtypeOfTfNumber(tensor.dtype), std::move(tensor.shape)},
             std::move(tensor.bytes)};
    if (tensor.dtype == kTfResource) {
      value.resource = process_->Adopt(tensor.resource);
    }
    if (value.tensor.dtype == v1::DTYPE_UNSPECIFIED) {
      status = Unfit("a tensor cannot have TensorFlow's dtype ", tensor.dtype);
    }
  }
  ABSL_RETURN_IF_ERROR(status);
  return values;
}

}  // namespace farshore::model
