#ifndef FARSHORE_CLI_JOBFILE_FORMATS_NPY_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_NPY_H_

#include <bit>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"
#include "cli/jobfile/formats/stream.h"

namespace farshore::cli {

// Takes a whole .npy file: versions 1 to 3, either byte order, C or Fortran
// order.
absl::StatusOr<Array> DecodeNpy(std::string file);
// Like DecodeNpy. A little-endian file in C order is never whole in memory. Any
// other is refused if it has more than `most_in_memory` bytes.
absl::StatusOr<ArrayStream> OpenNpy(ByteStream file,
                                    uint64_t most_in_memory = UINT64_MAX);

struct NpyFormat {
  std::endian byte_order = std::endian::little;
  // From 1 to 3.
  int version = 1;
};

std::string EncodeNpy(Array array, NpyFormat format = {});
// What a file has before its elements.
std::string NpyHeader(const Layout& layout, NpyFormat format = {});

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_NPY_H_
