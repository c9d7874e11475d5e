#ifndef FARSHORE_CLI_JOBFILE_FORMATS_NPY_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_NPY_H_

#include <bit>
#include <string>

#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"

namespace farshore::cli {

// Takes a whole .npy file: versions 1 to 3, either byte order, C or Fortran
// order.
absl::StatusOr<Array> DecodeNpy(std::string file);

struct NpyFormat {
  std::endian byte_order = std::endian::little;
  // From 1 to 3.
  int version = 1;
};

std::string EncodeNpy(Array array, NpyFormat format = {});

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_NPY_H_
