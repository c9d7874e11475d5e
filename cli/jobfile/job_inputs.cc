#include "cli/jobfile/job_inputs.h"

#include <glob.h>

#include <algorithm>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "cli/jobfile/formats/npy.h"
#include "cli/jobfile/formats/png.h"
#include "common/os/file.h"
#include "common/status.h"
#include "common/threads/parallel.h"
#include "common/threads/polling.h"
#include "protocol/limits.h"
#include "protocol/manifest.h"
#include "protocol/op_table.h"

namespace farshore::cli {

namespace {

std::vector<std::string> Glob(const std::filesystem::path& folder,
                              const std::string& pattern) {
  const std::string prefix =
      pattern.starts_with('/') ? "" : (folder / "").native();
  const std::string literal = absl::StrReplaceAll(
      prefix, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t found{};
  glob((literal + pattern).c_str(), GLOB_MARK | GLOB_NOSORT, nullptr, &found);
  const absl::Cleanup release = [&] { globfree(&found); };
  std::vector<std::string> names;
  for (const std::string_view path :
       std::span(found.gl_pathv, found.gl_pathc)) {
    if (!path.ends_with('/')) names.emplace_back(path.substr(prefix.size()));
  }
  std::ranges::sort(names);
  return names;
}

// Computes the content that Blobs::Upload would return, and appends the digests
// that it refers to to `blobs`. Tiny data is inlined instead.
v1::Content ContentFor(std::string_view bytes,
                       std::vector<std::string>& blobs) {
  // Inlining this much costs about as much as a digest, and saves a disk write.
  constexpr size_t kMostInlineBytes = 128;
  v1::Content content;
  if (bytes.size() <= kMostInlineBytes) {
    content.set_data(bytes);
    return content;
  }
  std::vector<Chunk> chunks((bytes.size() + kChunkBytes - 1) / kChunkBytes);
  ParallelFor(chunks.size(), UsableCores(), [&](size_t i) {
    const std::string_view part = bytes.substr(i * kChunkBytes, kChunkBytes);
    chunks[i] = {Digest::Of(part), part.size()};
    return absl::OkStatus();
  }).IgnoreError();
  for (const Chunk& chunk : chunks) blobs.push_back(chunk.digest.Hex());
  if (chunks.size() == 1) {
    content.set_digest(blobs.back());
  } else {
    content.set_manifest(
        blobs.emplace_back(Digest::Of(FormatManifest(chunks)).Hex()));
  }
  return content;
}

}  // namespace

JobFiles JobFiles::Real() { return {ReadFile, Glob}; }

std::string Extension(const std::filesystem::path& path) {
  return absl::AsciiStrToLower(path.extension().native());
}

absl::StatusOr<Array> JobInputs::Read(const std::string& name,
                                      bool decode) const {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, files_.read(folder_ / name));
  if (!decode) return Array{{kUint8, {bytes.size()}}, std::move(bytes)};
  absl::StatusOr<Array> array = Extension(name) == ".npy"
                                    ? DecodeNpy(std::move(bytes))
                                    : DecodePng(bytes);
  return array.ok() ? std::move(array) : InContext(name, array.status());
}

absl::StatusOr<const JobInputs::Input*> JobInputs::Add(const std::string& name,
                                                       bool decode) {
  decode = decode && (Extension(name) == ".npy" || Extension(name) == ".png");
  if (const auto it = by_name_.find({name, decode}); it != by_name_.end()) {
    return &it->second;
  }
  ABSL_ASSIGN_OR_RETURN(Array array, Read(name, decode));
  Input& input = by_name_[{name, decode}] = {name, decode, array.layout};
  input.content = ContentFor(array.data, input.blobs);
  if (IsBlob(input.content) &&
      by_blob_.try_emplace(input.content.SerializeAsString(), &input).second &&
      array.data.size() <= cache_left_) {
    cache_left_ -= array.data.size();
    input.bytes = std::make_shared<std::string>(std::move(array.data));
  }
  return &input;
}

std::vector<const JobInputs::Input*> JobInputs::Blobs() const {
  std::vector<const Input*> all;
  for (const auto& [blob, input] : by_blob_) all.push_back(input);
  return all;
}

absl::StatusOr<std::shared_ptr<const std::string>> JobInputs::BytesOf(
    const v1::Content& content) const {
  if (!IsBlob(content)) return std::make_shared<std::string>(content.data());
  const Input& input = *by_blob_.at(content.SerializeAsString());
  if (input.bytes) return input.bytes;
  ABSL_ASSIGN_OR_RETURN(Array array, Read(input.name, input.decoded));
  return std::make_shared<std::string>(std::move(array.data));
}

}  // namespace farshore::cli
