#include "worker/tensorflow/model_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "re2/re2.h"
#include "worker/tensor/tensor.h"
#include "worker/tensorflow/assets.h"

namespace farshore::model {

namespace {

namespace fs = std::filesystem;

absl::Status WriteContent(const fs::path& path, const v1::Content& content,
                          ContentReader read) {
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

}  // namespace

bool IsVariablesFile(std::string_view path) {
  static const LazyRE2 kVariablesFile = {
      R"(variables/variables\.(index|data-\d{5}-of-\d{5}))"};
  return RE2::FullMatch(path, *kVariablesFile);
}

bool IsModelFile(std::string_view path) {
  return path == kGraphFile || IsVariablesFile(path) || IsAssetPath(path);
}

absl::Status CheckLoad(const v1::ModelLoad& op) {
  if (op.files().size() > kMaxModelFiles) {
    return Failure(v1::ERROR_REASON_LIMIT_EXCEEDED, "it has ", op.files_size(),
                   " files, and the limit is ", kMaxModelFiles);
  }
  if (op.files().contains(kGraphFile)) return absl::OkStatus();
  return tensor::InvalidOp("it has no ", kGraphFile);
}

absl::Status WriteFiles(const v1::ModelLoad& op, PathFilter wanted,
                        ContentReader read, const fs::path& folder) {
  for (const auto& [path, content] : op.files()) {
    if (wanted(path))
      ABSL_RETURN_IF_ERROR(WriteContent(folder / path, content, read));
  }
  return absl::OkStatus();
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

absl::Status StoreFiles(const Contents& contents, const fs::path& folder,
                        PathFilter wanted, std::string_view prefix,
                        v1::ModelLoad& saved) {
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

absl::Status WithoutFolder(const absl::Status& status, const fs::path& folder) {
  if (status.ok()) return status;
  return WithReason(
      {status.code(),
       absl::StrReplaceAll(status.message(), {{(folder / "").native(), ""}})},
      ReasonOf(status));
}

}  // namespace farshore::model
