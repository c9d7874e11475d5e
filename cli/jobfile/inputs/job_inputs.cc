#include "cli/jobfile/inputs/job_inputs.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "common/status.h"
#include "common/threads/parallel.h"
#include "common/threads/polling.h"

namespace farshore::cli {

namespace {

// Inlining this much costs about as much as a digest, and saves a disk write.
constexpr size_t kMostInlineBytes = 128;

void AppendChunks(std::string_view bytes, std::vector<Chunk>& chunks) {
  const size_t first = chunks.size();
  chunks.resize(first + ((bytes.size() + kChunkBytes - 1) / kChunkBytes));
  ParallelFor(chunks.size() - first, UsableCores(), [&](size_t i) {
    const std::string_view part = bytes.substr(i * kChunkBytes, kChunkBytes);
    chunks[first + i] = {Digest::Of(part), part.size()};
    return absl::OkStatus();
  }).IgnoreError();
}

absl::StatusOr<JobInputs::Input> HashInput(ArrayStream array, bool keep) {
  JobInputs::Input input{.layout = std::move(array.layout)};
  if (array.data.left() <= kMostInlineBytes) {
    ABSL_ASSIGN_OR_RETURN(*input.content.mutable_data(),
                          array.data.Take(kMostInlineBytes));
    return input;
  }
  while (array.data.left() > 0) {
    ABSL_ASSIGN_OR_RETURN(
        std::string bytes,
        array.data.Take(keep ? UINT64_MAX : kInputWindowBytes));
    AppendChunks(bytes, input.chunks);
    if (keep) input.kept = std::move(bytes);
  }
  input.content = ContentOfChunks(input.chunks);
  return input;
}

}  // namespace

v1::Content ContentOfChunks(std::span<const Chunk> chunks) {
  v1::Content content;
  if (chunks.size() == 1) {
    content.set_digest(chunks[0].digest.Hex());
  } else {
    content.set_manifest(Digest::Of(FormatManifest(chunks)).Hex());
  }
  return content;
}

absl::StatusOr<ArrayStream> JobInputs::Open(InputFile& file) const {
  ABSL_ASSIGN_OR_RETURN(UniqueFd fd, files_.open(folder_ / file.name));
  ABSL_RETURN_IF_ERROR(InContext(file.name, SettleFormat(fd, file)));
  absl::StatusOr<ArrayStream> array = OpenInput(std::move(fd), file);
  return array.ok() ? std::move(array) : InContext(file.name, array.status());
}

absl::StatusOr<JobInputs::Input> JobInputs::Read(InputFile file,
                                                 uint64_t keep_bytes) const {
  ABSL_ASSIGN_OR_RETURN(ArrayStream array, Open(file));
  const bool keep = array.data.left() <= keep_bytes;
  absl::StatusOr<Input> input = HashInput(std::move(array), keep);
  ABSL_RETURN_IF_ERROR(InContext(file.name, input.status()));
  input->file = std::move(file);
  return input;
}

absl::StatusOr<const JobInputs::Input*> JobInputs::Store(
    absl::StatusOr<Input> read) {
  if (!read.ok()) return read.status();
  Input& input = inputs_.emplace_back(*std::move(read));
  if (input.chunks.empty()) return &input;
  const auto [place, is_new] =
      by_content_.try_emplace(input.content.SerializeAsString(), &input);
  Input& first = *place->second;
  if (!is_new && first.kept.empty()) {
    input.twin = std::exchange(first.twin, &input);
  } else if (!is_new) {
    std::string().swap(input.kept);
  }
  keep_left_ -= std::min(keep_left_, input.kept.size());
  return &input;
}

absl::StatusOr<const JobInputs::Input*> JobInputs::Add(const InputFile& file) {
  if (const auto it = by_file_.find(file); it != by_file_.end()) {
    return it->second;
  }
  return by_file_[file] = Store(Read(file, keep_left_));
}

const JobInputs::Input* JobInputs::Add(Array values) {
  // Data in memory cannot fail to be read.
  return *Store(HashInput(ArrayStream::Of(std::move(values)), /*keep=*/true));
}

void JobInputs::ReadAhead(std::vector<InputFile> files) {
  // Each thread may hold a whole picture.
  constexpr int kMostThreads = 8;
  std::ranges::sort(files);
  files.erase(std::ranges::unique(files).begin(), files.end());
  std::erase_if(files,
                [&](const InputFile& file) { return by_file_.contains(file); });
  std::vector<absl::StatusOr<Input>> read(files.size());
  ParallelFor(files.size(), std::min<int>(UsableCores(), kMostThreads),
              [&](size_t i) {
                read[i] = Read(files[i], keep_left_ / files.size());
                return absl::OkStatus();
              })
      .IgnoreError();
  for (size_t i = 0; i < files.size(); ++i) {
    by_file_[files[i]] = Store(std::move(read[i]));
  }
}

absl::StatusOr<std::string> JobInputs::ReadText(const std::string& name) {
  InputFile file{texts_.emplace_back(name)};
  ABSL_ASSIGN_OR_RETURN(ArrayStream text, Open(file));
  return text.data.Take(text.data.left());
}

std::vector<std::filesystem::path> JobInputs::Paths() const {
  std::vector<std::filesystem::path> paths;
  paths.reserve(texts_.size() + by_file_.size());
  for (const std::string& name : texts_) paths.push_back(folder_ / name);
  for (const auto& [file, input] : by_file_)
    paths.push_back(folder_ / file.name);
  return paths;
}

std::vector<const JobInputs::Input*> JobInputs::Blobs() const {
  std::vector<const Input*> all;
  for (const auto& [content, input] : by_content_) all.push_back(input);
  return all;
}

uint64_t JobInputs::BlobBytes() const {
  uint64_t bytes = 0;
  for (const Input* input : Blobs()) bytes += TotalSize(input->chunks);
  return bytes;
}

void JobInputs::Clear() {
  by_content_.clear();
  by_file_.clear();
  inputs_.clear();
}

absl::StatusOr<ByteStream> JobInputs::Reopen(const Input& input) const {
  if (!input.kept.empty()) {
    return ByteStream(input.kept.size(), [rest = std::string_view(input.kept)](
                                             std::span<char> into) mutable {
      rest.remove_prefix(rest.copy(into.data(), into.size()));
      return into.size();
    });
  }
  InputFile file = input.file;
  ABSL_ASSIGN_OR_RETURN(ArrayStream array, Open(file));
  return std::move(array.data);
}

}  // namespace farshore::cli
