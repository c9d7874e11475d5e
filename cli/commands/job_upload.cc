#include "cli/commands/job_upload.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/synchronization/mutex.h"
#include "cli/jobfile/values/mistakes.h"
#include "cli/print/output.h"
#include "common/status.h"
#include "common/threads/parallel.h"
#include "protocol/batch.h"
#include "protocol/op_table.h"

namespace farshore::cli {

namespace {

using JobInput = JobInputs::Input;

std::vector<std::string> DigestsOfInput(const JobInput& input) {
  std::vector<std::string> digests;
  digests.reserve(input.chunks.size() + 1);
  for (const Chunk& chunk : input.chunks) digests.push_back(chunk.digest.Hex());
  if (input.content.has_manifest()) digests.push_back(input.content.manifest());
  return digests;
}

absl::StatusOr<std::vector<const JobInput*>> MissingInputs(
    const JobInputs& inputs, const client::Blobs& blobs) {
  std::vector<const JobInput*> all = inputs.Blobs();
  std::vector<std::string> digests;
  for (const JobInput* input : all) {
    std::ranges::move(DigestsOfInput(*input), std::back_inserter(digests));
  }
  ABSL_ASSIGN_OR_RETURN(digests, blobs.FindMissing(digests));
  const absl::flat_hash_set<std::string> missing(digests.begin(),
                                                 digests.end());
  std::erase_if(all, [&](const JobInput* input) {
    return std::ranges::none_of(
        DigestsOfInput(*input),
        [&](const std::string& digest) { return missing.contains(digest); });
  });
  return all;
}

// The most bytes of `input` that its upload holds.
uint64_t UploadFootprint(const JobInput& input) {
  const uint64_t size = TotalSize(input.chunks);
  // Any other file may have to be converted whole.
  const bool streams =
      !input.kept.empty() || input.file.format == FileFormat::kRaw;
  return streams ? std::min(size, kInputWindowBytes) : size;
}

// `count` is told of each further number of bytes sent. A fault of the file
// goes into `unreadable`, and only one of the cluster is returned.
absl::Status UploadInput(const JobInputs& inputs, const JobInput& input,
                         const client::Blobs& blobs,
                         absl::FunctionRef<void(uint64_t)> count,
                         absl::Status& unreadable) {
  const auto changed = [&] {
    unreadable = FormatError(input.file.name,
                             ": it changed while the job was being read");
    return absl::OkStatus();
  };
  absl::StatusOr<ByteStream> data = inputs.Reopen(input);
  unreadable = data.status();
  if (!data.ok()) return absl::OkStatus();
  if (data->left() != TotalSize(input.chunks)) return changed();
  for (std::span<const Chunk> rest = input.chunks; !rest.empty();) {
    const std::span<const Chunk> window =
        rest.first(std::min(rest.size(), kInputWindowBytes / kChunkBytes));
    rest = rest.subspan(window.size());
    const absl::StatusOr<std::string> bytes = data->Take(kInputWindowBytes);
    if (!bytes.ok()) return changed();
    ABSL_ASSIGN_OR_RETURN(const v1::Content sent, blobs.Upload(*bytes));
    if (BlobOf(sent) != BlobOf(ContentOfChunks(window))) return changed();
    count(bytes->size());
  }
  if (TotalSize(input.chunks) <= kInputWindowBytes) return absl::OkStatus();
  const std::string manifest = FormatManifest(input.chunks);
  return blobs.UploadWhole(manifest).status();
}

}  // namespace

absl::Status UploadInputs(Job& job, const client::Blobs& blobs) {
  constexpr uint64_t kBytesAtOnce = 256 * kMiB;
  constexpr uint64_t kMostAtOnce = 16;
  ABSL_ASSIGN_OR_RETURN(const auto missing, MissingInputs(job.inputs, blobs));
  uint64_t total = 0;
  uint64_t largest = 1;
  for (const JobInput* input : missing) {
    total += TotalSize(input->chunks);
    largest = std::max(largest, UploadFootprint(*input));
  }
  absl::Mutex mu;
  uint64_t done = 0;
  const client::Progress progress = ProgressOf("uploading inputs");
  const auto count = [&](uint64_t bytes) {
    const absl::MutexLock lock(mu);
    progress(done += bytes, total);
  };
  BlobErrors unreadable;
  const auto upload = [&](size_t i) -> absl::Status {
    absl::Status faults;
    for (const JobInput* input = missing[i]; input; input = input->twin) {
      absl::Status fault;
      ABSL_RETURN_IF_ERROR(
          InContext(input->file.name.empty() ? "values" : input->file.name,
                    UploadInput(job.inputs, *input, blobs, count, fault)));
      if (fault.ok()) return fault;
      Accumulate(faults, fault);
    }
    const absl::MutexLock lock(mu);
    unreadable.emplace(BlobOf(missing[i]->content), faults);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(ParallelFor(
      missing.size(),
      std::clamp<uint64_t>(kBytesAtOnce / largest, 1, kMostAtOnce), upload));
  FailTasksThatNeed(unreadable, job);
  return absl::OkStatus();
}

}  // namespace farshore::cli
