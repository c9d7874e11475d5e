// How models come from blobs, and go back into them.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/limits.h"
#include "common/text.h"
#include "re2/re2.h"
#include "worker/model/assets.h"
#include "worker/model/effects.h"
#include "worker/model/host.h"

namespace farshore::model {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGraphFile = "saved_model.pb";
// What the names of the variables' files start with.
constexpr std::string_view kVariables = "variables/variables";
// Only in checkpoints. See TfRunLog.
constexpr std::string_view kRunLogFile = "runs";
constexpr std::string_view kInitialFolder = "initial/";

bool IsVariablesFile(std::string_view path) {
  static const LazyRE2 kVariablesFile = {
      R"(variables/variables\.(index|data-\d{5}-of-\d{5}))"};
  return RE2::FullMatch(path, *kVariablesFile);
}

bool IsUsed(std::string_view path) {
  return path == kGraphFile || IsVariablesFile(path) || IsAssetPath(path);
}

absl::Status WriteContent(const fs::path& path, const v1::Content& content,
                          Host::Reader read) {
  ABSL_RETURN_IF_ERROR(CreateDirectories(path.parent_path()));
  ABSL_ASSIGN_OR_RETURN(const UniqueFd file,
                        OpenFile(path, O_WRONLY | O_CREAT));
  return read(content, [&](const absl::Cord& bytes) -> absl::Status {
    for (const std::string_view piece : bytes.Chunks()) {
      ABSL_RETURN_IF_ERROR(WriteAll(file.get(), piece));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Content> StoreFile(const Contents& contents,
                                      const UniqueFd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return contents.Put([&](ByteSink sink) -> absl::Status {
    for (;;) {
      std::string piece(kPieceBytes, '\0');
      ABSL_ASSIGN_OR_RETURN(const size_t size, ReadUpTo(file.get(), piece));
      if (size == 0) return absl::OkStatus();
      piece.resize(size);
      ABSL_RETURN_IF_ERROR(sink(absl::Cord(std::move(piece))));
    }
  });
}

// Adds the files below `folder` that are `wanted`, with `prefix` before their
// paths.
absl::Status StoreFiles(const Contents& contents, const fs::path& folder,
                        bool (*wanted)(std::string_view),
                        std::string_view prefix, v1::ModelLoad& saved) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().lexically_relative(folder);
    if (!wanted(name) || entry->is_directory(error)) continue;
    ABSL_ASSIGN_OR_RETURN(const UniqueFd file,
                          OpenFile(entry->path(), O_RDONLY));
    ABSL_ASSIGN_OR_RETURN((*saved.mutable_files())[absl::StrCat(prefix, name)],
                          StoreFile(contents, file));
  }
  return absl::ErrnoToStatus(error.value(), "listing its files");
}

// `saved` with the variables that its log of runs starts from.
v1::ModelLoad WithInitialVariables(const v1::ModelLoad& saved) {
  v1::ModelLoad initial = saved;
  initial.clear_files();
  for (const auto& [name, content] : saved.files()) {
    if (IsVariablesFile(name)) continue;
    (*initial.mutable_files())[absl::StripPrefix(name, kInitialFolder)] =
        content;
  }
  return initial;
}

// Has yet to say which of the saver's nodes runs.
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
  if (!output.ok()) return tensor::Unfit(output.status().message());
  internal::v1::Inspection inspection;
  if (!inspection.ParseFromString(*output) || !inspection.has_info()) {
    return tensor::Unfit(inspection.error());
  }
  std::ranges::sort(*inspection.mutable_guarded_nodes());
  return inspection;
}

}  // namespace

absl::Status WithoutFolder(const absl::Status& status, const fs::path& folder) {
  if (status.ok()) return status;
  return WithReason(
      {status.code(),
       absl::StrReplaceAll(status.message(), {{(folder / "").native(), ""}})},
      ReasonOf(status));
}

absl::Status CheckLoad(const v1::ModelLoad& op) {
  if (op.files().size() > kMaxModelFiles) {
    return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "it has ", op.files_size(),
                   " files, and the limit is ", kMaxModelFiles);
  }
  if (op.files().contains(kGraphFile)) return absl::OkStatus();
  return tensor::Unfit("it has no ", kGraphFile);
}

absl::StatusOr<fs::path> Host::OwnFolder() {
  if (!folder_) {
    ABSL_ASSIGN_OR_RETURN(TemporaryDirectory folder,
                          TemporaryDirectory::Create());
    folder_.emplace(std::move(folder));
  }
  return folder_->path();
}

absl::Status Host::Load(const v1::ModelLoad& op, Reader read,
                        StopCheck stopped) {
  ABSL_ASSIGN_OR_RETURN(const fs::path parent, OwnFolder());
  ABSL_ASSIGN_OR_RETURN(auto folder, TemporaryDirectory::Create(parent));
  const fs::path root = folder.path();
  for (const auto& [path, content] : op.files()) {
    if (!IsUsed(path)) continue;
    ABSL_RETURN_IF_ERROR(WriteContent(root / path, content, read));
  }
  return WithoutFolder(LoadFrom(std::move(folder), op, stopped), root);
}

absl::Status Host::LoadFrom(TemporaryDirectory folder, const v1::ModelLoad& op,
                            StopCheck stopped) {
  const fs::path root = folder.path();
  Model model{.folder = std::move(folder)};
  // Before the inspection replaces the file.
  ABSL_ASSIGN_OR_RETURN(model.graph, OpenFile(root / kGraphFile, O_RDONLY));
  ABSL_ASSIGN_OR_RETURN(
      model.inspection,
      InspectInHelper(finder_, root / kGraphFile, op, stopped));
  // TensorFlow would load it, and fail at every run.
  if (const std::string index = absl::StrCat(kVariables, ".index");
      model.inspection.has_variables() && !op.files().contains(index)) {
    return tensor::Unfit("it has variables, and no ", index);
  }
  const auto& tags = model.inspection.info().tags();
  Message request;
  request.Add(op.model())
      .Add(root.native())
      .Add(std::vector(tags.begin(), tags.end()));
  NoticeDeath();
  if (const absl::Status status =
          Call(Request::kLoad, std::move(request), stopped).status();
      !status.ok()) {
    // TensorFlow's own words for a damaged file seldom name it.
    return absl::StrContains(status.message(), "RestoreV2}}")
               ? InContext("the files in variables/ cannot be read", status)
               : status;
  }
  model.history = RunHistory(model.inspection);
  // What is left goes with the folder.
  std::error_code ignored;
  fs::remove(root / kGraphFile, ignored);
  if (!model.history.logs()) fs::remove_all(root / "variables", ignored);
  models_.emplace(op.model(), std::move(model));
  return absl::OkStatus();
}

absl::Status Host::Save(const Contents& contents,
                        internal::v1::Checkpoint& checkpoint,
                        StopCheck stopped) {
  NoticeDeath();
  internal::v1::TfSessionState state;
  *state.mutable_eager() = eager_.Save();
  for (const auto& [number, model] : models_) {
    (*state.mutable_models())[number] = model.history.state();
    internal::v1::Checkpoint::Model& saved = *checkpoint.add_models();
    saved.mutable_load()->set_model(number);
    *saved.mutable_load()->mutable_tags() = model.inspection.info().tags();
    saved.set_lost(model.lost);
    checkpoint.mutable_summary()->set_highest_model(number);
    if (!model.lost.empty()) continue;
    ABSL_RETURN_IF_ERROR(
        InContext(absl::StrCat("saving model ", number),
                  SaveFiles(number, contents, *saved.mutable_load(), stopped)));
  }
  checkpoint.set_tensorflow_state(state.SerializeAsString());
  return absl::OkStatus();
}

absl::Status Host::SaveFiles(uint32_t number, const Contents& contents,
                             v1::ModelLoad& saved, StopCheck stopped) {
  const Model& model = models_.at(number);
  auto& files = *saved.mutable_files();
  ABSL_ASSIGN_OR_RETURN(files[kGraphFile], StoreFile(contents, model.graph));
  const fs::path& own = model.folder->path();
  ABSL_RETURN_IF_ERROR(StoreFiles(contents, own, IsAssetPath, "", saved));
  if (const internal::v1::TfRunLog* log = model.history.LogToSave()) {
    ABSL_ASSIGN_OR_RETURN(files[kRunLogFile],
                          contents.Put(log->SerializeAsCord()));
    ABSL_RETURN_IF_ERROR(
        StoreFiles(contents, own, IsVariablesFile, kInitialFolder, saved));
  }
  if (!model.inspection.has_saver()) return absl::OkStatus();

  ABSL_ASSIGN_OR_RETURN(const fs::path parent, OwnFolder());
  ABSL_ASSIGN_OR_RETURN(const auto folder, TemporaryDirectory::Create(parent));
  ABSL_RETURN_IF_ERROR(CreateDirectories(folder.path() / "variables"));
  internal::v1::TfRun run = SaverRun(model.inspection.saver(), folder.path());
  run.add_fetches(model.inspection.saver().save_tensor());
  ABSL_RETURN_IF_ERROR(SendRun(number, std::move(run), stopped).status());
  return StoreFiles(contents, folder.path(), IsVariablesFile, "", saved);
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
    if (!saved.lost().empty()) {
      models_[number].lost = saved.lost();
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        InContext(absl::StrCat("model ", number),
                  RestoreModel(saved.load(), (*state.mutable_models())[number],
                               contents, stopped)));
  }
  return absl::OkStatus();
}

absl::Status Host::RestoreModel(const v1::ModelLoad& saved,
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
  Model& model = models_.at(saved.model());
  // A model prepares itself after its variables are read, and may reset some.
  if (log ? log->second_restore()
          : (model.inspection.init_effects() & kWrites) != 0) {
    ABSL_RETURN_IF_ERROR(RestoreVariables(initial, read, stopped));
    model.history.NoteSecondRestore();
  }
  ABSL_RETURN_IF_ERROR(
      model.history.Restore(hidden, log, [&](internal::v1::TfRun run) {
        return SendRun(saved.model(), std::move(run), stopped);
      }));
  // The variables are then exact, whatever became of the replay.
  return log ? RestoreVariables(saved, read, stopped) : absl::OkStatus();
}

absl::Status Host::RestoreVariables(const v1::ModelLoad& saved, Reader read,
                                    StopCheck stopped) {
  if (!saved.files().contains(absl::StrCat(kVariables, ".index"))) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const fs::path parent, OwnFolder());
  ABSL_ASSIGN_OR_RETURN(const auto folder, TemporaryDirectory::Create(parent));
  for (const auto& [path, content] : saved.files()) {
    if (!IsVariablesFile(path)) continue;
    ABSL_RETURN_IF_ERROR(WriteContent(folder.path() / path, content, read));
  }
  const internal::v1::TfSaver& saver =
      models_.at(saved.model()).inspection.saver();
  internal::v1::TfRun run = SaverRun(saver, folder.path());
  run.add_targets(NodeIn(saver.restore_op()));
  return SendRun(saved.model(), std::move(run), stopped).status();
}

}  // namespace farshore::model
