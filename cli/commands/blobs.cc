#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <iostream>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "cli/commands/commands.h"
#include "cli/print/output.h"
#include "client/cpp/client.h"
#include "common/os/file.h"
#include "farshore/v1/blob_service.pb.h"

namespace farshore::cli {

namespace {

absl::StatusOr<v1::Content> Upload(const client::Blobs& blobs,
                                   std::string_view data, bool chunked,
                                   const std::string& label) {
  if (chunked) return blobs.Upload(data, ProgressOf(label));
  v1::Content content;
  ABSL_ASSIGN_OR_RETURN(*content.mutable_digest(),
                        blobs.UploadWhole(data, ProgressOf(label)));
  return content;
}

absl::StatusOr<v1::Content> UploadFile(const client::Blobs& blobs,
                                       const std::filesystem::path& path,
                                       bool chunked) {
  // Mapped, a file may be larger than memory. A pipe cannot be mapped.
  if (std::error_code error;
      !is_regular_file(path, error) || is_empty(path, error)) {
    ABSL_ASSIGN_OR_RETURN(const std::string data, ReadFile(path));
    return Upload(blobs, data, chunked, path);
  }
  ABSL_ASSIGN_OR_RETURN(const UniqueFd file, OpenFile(path, O_RDONLY));
  ABSL_ASSIGN_OR_RETURN(const Mapping mapping,
                        Mapping::Create(file.get(), PROT_READ));
  return Upload(blobs, AsText(mapping.bytes()), chunked, path);
}

absl::Status DownloadTo(int fd, const client::Blobs& blobs,
                        const v1::Content& content) {
  const client::Progress progress = ProgressOf("downloading");
  uint64_t done = 0;
  return blobs.Download(content, [&](const absl::Cord& piece) -> absl::Status {
    for (const std::string_view part : piece.Chunks()) {
      ABSL_RETURN_IF_ERROR(WriteAll(fd, part));
    }
    progress(done += piece.size(), /*total=*/0);
    return absl::OkStatus();
  });
}

}  // namespace

absl::Status PutBlob(const ClientFlags& flags,
                     const std::filesystem::path& file, bool chunked) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client,
                        flags.Connect({.kept_upload_bytes = 0}));
  ABSL_ASSIGN_OR_RETURN(const v1::Content content,
                        UploadFile(client.blobs(), file, chunked));
  if (flags.json) {
    PrintJson(content);
  } else {
    std::cout << (content.has_manifest()
                      ? absl::StrCat("manifest:", content.manifest())
                      : content.digest())
              << "\n";
  }
  return absl::OkStatus();
}

absl::Status GetBlob(const ClientFlags& flags, std::string_view name,
                     const std::filesystem::path& out) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  v1::Content content;
  const bool manifest = absl::ConsumePrefix(&name, "manifest:");
  *(manifest ? content.mutable_manifest() : content.mutable_digest()) = name;
  if (out.empty()) return DownloadTo(STDOUT_FILENO, client.blobs(), content);
  return WriteFile(
      out, [&](int fd) { return DownloadTo(fd, client.blobs(), content); });
}

absl::Status ShowMissingBlobs(const ClientFlags& flags,
                              const std::vector<std::string>& digests) {
  ABSL_ASSIGN_OR_RETURN(const client::Client client, flags.Connect());
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> missing,
                        client.blobs().FindMissing(digests));
  if (flags.json) {
    v1::FindMissingResponse response;
    response.mutable_missing()->Add(missing.begin(), missing.end());
    PrintJson(response);
  } else {
    for (const std::string& digest : missing) std::cout << digest << "\n";
  }
  return absl::OkStatus();
}

}  // namespace farshore::cli
