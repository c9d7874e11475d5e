#include "absl/log/absl_check.h"
#include "absl/strings/str_replace.h"
#include "cli/jobfile/formats/npy.h"
#include "tests/fuzz/fuzz.h"

namespace farshore::fuzz {

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {Example("scale/x.npy")};
  for (const cli::Dtype& dtype : cli::Dtype::All()) {
    for (const std::vector<uint64_t>& shape :
         {std::vector<uint64_t>{}, {0, 7}, {2, 1, 3}}) {
      const cli::Layout layout{dtype, shape};
      const cli::Array array{layout, std::string(*layout.Bytes(), 'x')};
      seeds.push_back(cli::EncodeNpy(array));
      seeds.push_back(absl::StrReplaceAll(
          cli::EncodeNpy(array, {std::endian::big, 2}), {{"False", "True "}}));
    }
  }
  return seeds;
}

void Run(std::string_view input) {
  const absl::StatusOr<cli::Array> array = cli::DecodeNpy(std::string(input));
  if (!array.ok()) return CheckRefusal(array.status());
  ABSL_CHECK(array->layout.Bytes() == array->data.size());
  const cli::Array again =
      cli::DecodeNpy(cli::EncodeNpy(*array, {std::endian::big})).value();
  ABSL_CHECK(again.layout == array->layout && again.data == array->data);
}

}  // namespace farshore::fuzz
