#include "worker/tensorflow/saved_model.h"

#include <fcntl.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/names.h"
#include "common/text.h"
#include "worker/tensorflow/assets.h"
#include "worker/tensorflow/dtypes.h"
#include "worker/tensorflow/eager_op.h"
#include "worker/tensorflow/effects.h"
#include "worker/tensorflow/graph_audit.h"

namespace farshore::model {

namespace {

namespace fs = std::filesystem;
using tensor::InvalidOp;

// Finds the entry called `name`. The error lists the names that exist.
template <typename Named>
absl::StatusOr<const Named*> Lookup(
    const google::protobuf::RepeatedPtrField<Named>& list,
    std::string_view kind, const std::string& name) {
  const auto found = std::ranges::find(list, name, &Named::name);
  if (found != list.end()) return &*found;
  const std::string names = absl::StrJoin(
      list, ", ",
      [](std::string* out, const Named& each) { *out += each.name(); });
  return InvalidOp("there is no ", kind, " ", Quoted(name), "; it has ",
                   names.empty() ? "none" : CleanText(names, 1000));
}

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
  return InvalidOp(Quoted(name), " is refused, since it may touch files");
}

// Translates `op`'s signature names into graph names. TensorFlow does not
// enforce an input's declared shape, and real models rely on that. So a
// mismatch only sets `suspect`, which is added to the error if the run fails.
absl::StatusOr<v1::ModelRun> InGraphNames(const v1::ModelInfo& info,
                                          v1::ModelRun op, const Values& inputs,
                                          std::string& suspect) {
  if (op.signature().empty()) return op;
  ABSL_ASSIGN_OR_RETURN(const v1::Signature* signature,
                        Lookup(info.signatures(), "signature", op.signature()));
  Names given;
  for (int i = 0; v1::NamedTensor& input : *op.mutable_inputs()) {
    ABSL_ASSIGN_OR_RETURN(const v1::TensorSpec* spec,
                          Lookup(signature->inputs(), "input", input.name()));
    const tensor::Tensor& tensor = inputs[i++].tensor;
    if (tensor.dtype != spec->dtype())
      return InvalidOp(Mismatch(*spec, tensor));
    if (!HasShapeOf(*spec, tensor)) suspect = Mismatch(*spec, tensor);
    given.insert(spec->name());
    input.set_name(spec->graph_name());
  }
  for (const v1::TensorSpec& spec : signature->inputs()) {
    if (!given.contains(spec.name())) {
      return InvalidOp("it needs the input ", Quoted(spec.name()));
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

// A request that points the model's saver at `folder`. The caller adds the
// saver's save node or its restore node.
internal::v1::TfRun SaverRun(const internal::v1::TfSaver& saver,
                             const fs::path& folder) {
  const std::string prefix = folder / kVariables;
  const auto size = static_cast<uint32_t>(prefix.size());
  const std::string_view size_bytes(reinterpret_cast<const char*>(&size),
                                    sizeof size);
  internal::v1::TfRun run;
  internal::v1::TfRun::Feed& feed = *run.add_feeds();
  feed.set_name(saver.filename_tensor());
  feed.mutable_value()->set_dtype(kTfString);
  feed.mutable_value()->set_data(absl::StrCat(size_bytes, prefix));
  return run;
}

absl::StatusOr<internal::v1::Inspection> InspectInHelper(
    LibraryFinder& finder, const fs::path& graph, const v1::ModelLoad& op,
    StopCheck stopped) {
  const std::shared_ptr<const Library> library = finder.Find(stopped);
  ABSL_RETURN_IF_ERROR(library->Check());
  internal::v1::InspectRequest request;
  request.set_path(graph.native());
  *request.mutable_tags() = op.tags();
  if (op.tags().empty()) request.add_tags("serve");
  for (const auto& [name, operation] : library->operations) {
    if (IsRefused(operation)) request.add_refused_ops(name);
    if (IsRandom(operation)) request.add_random_ops(name);
  }
  const absl::StatusOr<std::string> output = RunHelper(
      finder.helpers().Compiler({"--inspect-model"}, graph.parent_path()),
      request.SerializeAsString(), stopped);
  if (!output.ok()) return InvalidOp(output.status().message());
  internal::v1::Inspection inspection;
  if (!inspection.ParseFromString(*output) || !inspection.has_info()) {
    return InvalidOp(inspection.error());
  }
  std::ranges::sort(*inspection.mutable_guarded_nodes());
  return inspection;
}

}  // namespace

absl::Status SavedModel::Load(const v1::ModelLoad& op, ContentReader read,
                              StopCheck stopped) {
  ABSL_ASSIGN_OR_RETURN(TemporaryDirectory folder, process_.NewFolder());
  const fs::path& root = folder_.emplace(std::move(folder)).path();
  ABSL_RETURN_IF_ERROR(WriteFiles(op, IsModelFile, read, root));
  return WithoutFolder(LoadFromFolder(op, stopped), root);
}

absl::Status SavedModel::LoadFromFolder(const v1::ModelLoad& op,
                                        StopCheck stopped) {
  const fs::path& root = folder_->path();
  // Open the original file first, since the inspection may replace it.
  ABSL_ASSIGN_OR_RETURN(graph_, OpenFile(root / kGraphFile, O_RDONLY));
  ABSL_ASSIGN_OR_RETURN(
      inspection_,
      InspectInHelper(process_.finder(), root / kGraphFile, op, stopped));
  // TensorFlow would load such a model, and then fail at every run.
  if (const std::string index = absl::StrCat(kVariables, ".index");
      inspection_.has_variables() && !op.files().contains(index)) {
    return tensor::InvalidOp("it has variables, and no ", index);
  }
  const auto& tags = inspection_.info().tags();
  Message request;
  request.Add(op.model())
      .Add(root.native())
      .Add(std::vector(tags.begin(), tags.end()));
  if (const absl::Status status =
          process_.Call(Request::kLoad, std::move(request), stopped).status();
      !status.ok()) {
    // TensorFlow's error for a damaged file seldom names the file.
    return absl::StrContains(status.message(), "RestoreV2}}")
               ? InContext("the files in variables/ cannot be read", status)
               : status;
  }
  history_ = RunHistory(inspection_);
  // Whatever is not removed here is removed with the folder.
  std::error_code ignored;
  fs::remove(root / kGraphFile, ignored);
  if (!history_.logs()) fs::remove_all(root / "variables", ignored);
  return absl::OkStatus();
}

absl::StatusOr<Values> SavedModel::Run(const v1::ModelRun& op, Values inputs,
                                       ReplayCost limit, StopCheck stopped) {
  if (!lost_.empty()) {
    return TensorFlowFailure(absl::StatusCode::kAborted,
                             "it was lost when TensorFlow's process ", lost_,
                             "; load it again");
  }
  std::string suspect;
  ABSL_ASSIGN_OR_RETURN(const v1::ModelRun named,
                        InGraphNames(inspection_.info(), op, inputs, suspect));
  internal::v1::TfRun run;
  for (int i = 0; Value& input : inputs) {
    const std::string& name = named.inputs(i++).name();
    if (input.tensor.dtype == v1::DTYPE_RESOURCE) {
      return InvalidOp("a model takes no resources");
    }
    if (absl::StrContains(name, kAssetGuard)) return MayTouchFiles(name);
    internal::v1::TfRun::Feed& feed = *run.add_feeds();
    feed.set_name(name);
    ABSL_ASSIGN_OR_RETURN(*feed.mutable_value(),
                          process_.ToWire(std::move(input)));
  }
  Effects effects = 0;
  for (const v1::NamedTensor& output : named.outputs()) {
    // Check the name as TensorFlow's C API will see it: up to the first NUL.
    const std::string name(output.name(), 0, output.name().find('\0'));
    if (std::ranges::binary_search(inspection_.guarded_nodes(), NodeIn(name),
                                   std::less<std::string_view>())) {
      return MayTouchFiles(name);
    }
    const auto found = inspection_.effects().find(NodeIn(name));
    if (found != inspection_.effects().end()) effects |= found->second;
    run.add_fetches(name);
  }
  RunHistory::Outputs outputs = history_.Run(
      std::move(run), effects, limit, [&](internal::v1::TfRun allowed) {
        return process_.SendRun(number_, std::move(allowed), stopped);
      });
  if (outputs.ok()) return process_.FromWire(*std::move(outputs));
  const absl::Status error = WithoutFolder(outputs.status(), folder_->path());
  return suspect.empty() || absl::IsAborted(error) ? error
                                                   : InContext(suspect, error);
}

absl::Status SavedModel::SaveFiles(const Contents& contents,
                                   v1::ModelLoad& saved, StopCheck stopped) {
  auto& files = *saved.mutable_files();
  ABSL_ASSIGN_OR_RETURN(files[kGraphFile], StoreFile(contents, graph_));
  const fs::path& own = folder_->path();
  ABSL_RETURN_IF_ERROR(StoreFiles(contents, own, IsAssetPath, "", saved));
  if (const internal::v1::TfRunLog* log = history_.LogToSave()) {
    ABSL_ASSIGN_OR_RETURN(files[kRunLogFile],
                          contents.Put(log->SerializeAsCord()));
    ABSL_RETURN_IF_ERROR(
        StoreFiles(contents, own, IsVariablesFile, kInitialFolder, saved));
  }
  if (!inspection_.has_saver()) return absl::OkStatus();

  ABSL_ASSIGN_OR_RETURN(const auto folder, process_.NewFolder());
  ABSL_RETURN_IF_ERROR(CreateDirectories(folder.path() / "variables"));
  internal::v1::TfRun run = SaverRun(inspection_.saver(), folder.path());
  run.add_fetches(inspection_.saver().save_tensor());
  ABSL_RETURN_IF_ERROR(
      process_.SendRun(number_, std::move(run), stopped).status());
  return StoreFiles(contents, folder.path(), IsVariablesFile, "", saved);
}

absl::Status SavedModel::Restore(const v1::ModelLoad& saved,
                                 const internal::v1::TfHiddenState& hidden,
                                 const Contents& contents, StopCheck stopped) {
  const auto read = [&](const v1::Content& content, ByteSink sink) {
    return contents.Read(content, sink);
  };
  std::optional<internal::v1::TfRunLog> log;
  if (const auto file = saved.files().find(kRunLogFile);
      file != saved.files().end()) {
    ABSL_RETURN_IF_ERROR(contents.Parse(file->second, log.emplace()));
  }
  const v1::ModelLoad initial = log ? WithInitialVariables(saved) : saved;
  ABSL_RETURN_IF_ERROR(Load(initial, read, stopped));
  // The init operation runs after the variables are read, and may reset some.
  if (log ? log->second_restore()
          : (inspection_.init_effects() & kWrites) != 0) {
    ABSL_RETURN_IF_ERROR(RestoreVariables(initial, read, stopped));
    history_.NoteSecondRestore();
  }
  ABSL_RETURN_IF_ERROR(
      history_.Restore(hidden, log, [&](internal::v1::TfRun run) {
        return process_.SendRun(number_, std::move(run), stopped);
      }));
  // Restoring the snapshot makes the variables exact even if the replay failed.
  return log ? RestoreVariables(saved, read, stopped) : absl::OkStatus();
}

absl::Status SavedModel::RestoreVariables(const v1::ModelLoad& saved,
                                          ContentReader read,
                                          StopCheck stopped) {
  if (!saved.files().contains(absl::StrCat(kVariables, ".index"))) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const auto folder, process_.NewFolder());
  ABSL_RETURN_IF_ERROR(WriteFiles(saved, IsVariablesFile, read, folder.path()));
  const internal::v1::TfSaver& saver = inspection_.saver();
  internal::v1::TfRun run = SaverRun(saver, folder.path());
  run.add_targets(NodeIn(saver.restore_op()));
  return process_.SendRun(number_, std::move(run), stopped).status();
}

}  // namespace farshore::model
