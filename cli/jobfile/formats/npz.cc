#include "cli/jobfile/formats/npz.h"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include <memory>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "cli/jobfile/file_limits.h"
#include "cli/jobfile/formats/npy.h"

namespace farshore::cli {

namespace {

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using ZipMember = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;

std::string ZipErrorText(int code) {
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  std::string text = zip_error_strerror(&error);
  zip_error_fini(&error);
  return text;
}

absl::StatusOr<Zip> OpenZip(const UniqueFd& file) {
  // libzip closes its descriptor only if it succeeds.
  const int copy = fcntl(file.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return absl::ErrnoToStatus(errno, "cannot read");
  int code = 0;
  Zip zip(zip_fdopen(copy, 0, &code), zip_discard);
  if (zip) return zip;
  close(copy);
  return FormatError("bad .npz: ", ZipErrorText(code));
}

struct ZipMemberReader {
  absl::StatusOr<size_t> operator()(std::span<char> into) {
    const zip_int64_t count = zip_fread(member.get(), into.data(), into.size());
    if (count < 0) return Error();
    left -= count;
    // libzip compares the checksum at the read that finds the end.
    if (char more = 0; left == 0 && zip_fread(member.get(), &more, 1) != 0) {
      return Error();
    }
    return count;
  }

  absl::Status Error() const {
    return FormatError("bad .npz: its data is damaged (",
                       zip_file_strerror(member.get()), ")");
  }

  Zip zip;
  ZipMember member;
  uint64_t left = 0;
};

}  // namespace

absl::StatusOr<ArrayStream> OpenNpz(UniqueFd file, std::string_view key) {
  ABSL_ASSIGN_OR_RETURN(Zip zip, OpenZip(file));
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip.get(), 0); ++i) {
    const char* name = zip_get_name(zip.get(), i, 0);
    if (!name) return FormatError("bad .npz: ", zip_strerror(zip.get()));
    names.emplace_back(absl::StripSuffix(name, ".npy"));
  }
  ABSL_ASSIGN_OR_RETURN(const size_t index, ChooseArray(names, key));
  ZipMember member(zip_fopen_index(zip.get(), index, 0), zip_fclose);
  zip_stat_t info;
  if (!member || zip_stat_index(zip.get(), index, 0, &info) != 0) {
    return FormatError("bad .npz: ", zip_strerror(zip.get()));
  }
  return OpenNpy({info.size, ZipMemberReader{std::move(zip), std::move(member),
                                             info.size}},
                 kMaxDecodedBytes);
}

absl::Status WriteNpz(std::span<const NamedArray> arrays,
                      const std::filesystem::path& path) {
  // libzip pulls its data when the archive closes, so the arrays wait in files.
  ABSL_RETURN_IF_ERROR(CreateDirectories(path.parent_path()));
  ABSL_ASSIGN_OR_RETURN(const TemporaryDirectory spool,
                        TemporaryDirectory::Create(path.parent_path()));
  const std::filesystem::path archive = spool.path() / "archive";
  int code = 0;
  Zip zip(zip_open(archive.c_str(), ZIP_CREATE, &code), zip_discard);
  if (!zip) return absl::UnknownError(ZipErrorText(code));
  for (zip_uint64_t index = 0; const NamedArray& array : arrays) {
    const std::filesystem::path member = spool.path() / absl::StrCat(index);
    ABSL_RETURN_IF_ERROR(WriteFile(member, [&](int fd) -> absl::Status {
      ABSL_RETURN_IF_ERROR(WriteAll(fd, NpyHeader(array.layout)));
      return array.send(
          [&](std::string_view piece) { return WriteAll(fd, piece); });
    }));
    zip_source_t* source =
        zip_source_file(zip.get(), member.c_str(), 0, ZIP_LENGTH_TO_END);
    if (!source || zip_file_add(zip.get(), (array.name + ".npy").c_str(),
                                source, ZIP_FL_ENC_UTF_8) < 0) {
      zip_source_free(source);
      return absl::UnknownError(zip_strerror(zip.get()));
    }
    zip_set_file_compression(zip.get(), index, ZIP_CM_STORE, 0);
    // 1 January 1980, so that equal arrays give equal files.
    zip_file_set_dostime(zip.get(), index++, 0, (1 << 5) | 1, 0);
  }
  if (zip_close(zip.get()) != 0) {
    return absl::UnknownError(zip_strerror(zip.get()));
  }
  std::ignore = zip.release();  // Closing has freed it.
  return Rename(archive, path);
}

}  // namespace farshore::cli
