#include "worker/tensorflow/host.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "common/units.h"

namespace farshore::model {

absl::Status Host::Load(const v1::ModelLoad& op, ContentReader read,
                        StopCheck stopped) {
  NoticeDeath();
  SavedModel model(process_, op.model());
  ABSL_RETURN_IF_ERROR(model.Load(op, read, stopped));
  models_.emplace(op.model(), std::move(model));
  return absl::OkStatus();
}

void Host::Free(uint32_t number, StopCheck stopped) {
  NoticeDeath();
  const auto node = models_.extract(number);
  if (!node || !node.mapped().lost().empty()) return;
  // The call fails only if the process dies, which frees the model too.
  process_.Call(Request::kFree, Message().Add(number), stopped).IgnoreError();
}

absl::StatusOr<Values> Host::Run(const v1::ModelRun& op, Values inputs,
                                 StopCheck stopped) {
  NoticeDeath();
  // A session's models share one budget, since a move waits for all replays.
  ReplayCost limit = {32 * kMiB, absl::Seconds(30)};
  for (const auto& [other, model] : models_) {
    if (other == op.model()) continue;
    limit.bytes -= std::min(limit.bytes, model.history().cost().bytes);
    limit.time -= model.history().cost().time;
  }
  return models_.at(op.model()).Run(op, std::move(inputs), limit, stopped);
}

absl::StatusOr<Values> Host::Execute(const v1::TensorOp& op,
                                     const TfAttrs& attrs, Values inputs,
                                     StopCheck stopped) {
  NoticeDeath();
  internal::v1::TfCall call;
  call.mutable_node()->set_op(op.name());
  call.mutable_node()->mutable_attrs()->insert(attrs.begin(), attrs.end());
  call.set_outputs(op.outputs_size());
  for (Value& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(*call.add_inputs(),
                          process_.ToWire(std::move(input)));
  }
  const std::shared_ptr<const Library> library =
      process_.finder().Find(stopped);
  ABSL_ASSIGN_OR_RETURN(
      std::vector<HostTensor> outputs,
      eager_.Execute(library->operations.at(op.name()), std::move(call),
                     [&](internal::v1::TfCall allowed) {
                       return process_.SendCall(std::move(allowed), stopped);
                     }));
  return process_.FromWire(std::move(outputs));
}

absl::Status Host::Save(const Contents& contents,
                        internal::v1::Checkpoint& checkpoint,
                        StopCheck stopped) {
  NoticeDeath();
  internal::v1::TfSessionState state;
  *state.mutable_eager() = eager_.Save();
  for (auto& [number, model] : models_) {
    (*state.mutable_models())[number] = model.history().state();
    internal::v1::Checkpoint::Model& saved = *checkpoint.add_models();
    saved.mutable_load()->set_model(number);
    *saved.mutable_load()->mutable_tags() = model.info().tags();
    saved.set_lost(model.lost());
    if (!model.lost().empty()) continue;
    ABSL_RETURN_IF_ERROR(
        InContext(absl::StrCat("saving model ", number),
                  model.SaveFiles(contents, *saved.mutable_load(), stopped)));
  }
  checkpoint.set_tensorflow_state(state.SerializeAsString());
  return absl::OkStatus();
}

absl::Status Host::Restore(const Contents& contents,
                           const internal::v1::Checkpoint& checkpoint,
                           StopCheck stopped) {
  internal::v1::TfSessionState state;
  if (!state.ParseFromString(checkpoint.tensorflow_state())) {
    return absl::DataLossError("the checkpoint's TensorFlow state is damaged");
  }
  eager_ = EagerHistory(state.eager());
  for (const internal::v1::Checkpoint::Model& saved : checkpoint.models()) {
    const uint32_t number = saved.load().model();
    SavedModel& model =
        models_.try_emplace(number, process_, number).first->second;
    model.MarkLost(saved.lost());
    if (!saved.lost().empty()) continue;
    ABSL_RETURN_IF_ERROR(
        InContext(absl::StrCat("model ", number),
                  model.Restore(saved.load(), (*state.mutable_models())[number],
                                contents, stopped)));
  }
  return absl::OkStatus();
}

void Host::Clear() {
  models_.clear();
  eager_ = {};
  process_.Clear();
}

void Host::NoticeDeath() {
  const std::string death = process_.TakeDeath();
  if (death.empty()) return;
  for (auto& [number, model] : models_) model.MarkLost(death);
  eager_ = EagerHistory(eager_.Save());
}

}  // namespace farshore::model
