// The first byte of an input picks the format, and the rest is the file.

#include <array>

#include "absl/log/absl_check.h"
#include "cli/jobfile/formats/jpeg.h"
#include "cli/jobfile/formats/npz.h"
#include "cli/jobfile/formats/png.h"
#include "cli/jobfile/formats/safetensors.h"
#include "cli/jobfile/inputs/input_file.h"
#include "tests/fuzz/fuzz.h"

namespace farshore::fuzz {

namespace {

using enum cli::FileFormat;
constexpr std::array kFormats = {kPng, kNpz, kSafetensors, kCsv};

}  // namespace

std::vector<std::string> Seeds() {
  const cli::Array colour{{cli::kUint8, {2, 2, 3}}, "twelve bytes"};
  const cli::Array deep{{cli::kUint16, {2, 3}}, colour.data};
  const std::array arrays = {cli::NamedArray{
      "a", deep.layout, [&](cli::PieceSink sink) { return sink(deep.data); }}};
  const TemporaryDirectory folder = TemporaryDirectory::Create().value();
  ABSL_CHECK_OK(cli::WriteNpz(arrays, folder.path() / "a.npz"));
  std::string tensors;
  ABSL_CHECK_OK(cli::WriteSafetensors(arrays, [&](std::string_view piece) {
    tensors += piece;
    return absl::OkStatus();
  }));
  return {'\0' + *cli::EncodePng(colour),
          '\0' + *cli::EncodePng(deep),
          '\0' + *cli::EncodeJpeg(colour),
          '\1' + *ReadFile(folder.path() / "a.npz"),
          '\2' + tensors,
          "\003a,\"b \"\"c\"\"\"\r\n1,2e3\r\n\r\n-inf, 4,",
          "\3sep=;\n0,5;1\n2;true"};
}

void Run(std::string_view input) {
  if (input.empty()) return;
  absl::StatusOr<cli::ArrayStream> array = cli::OpenInput(
      MemoryFile(input.substr(1)).value(),
      {.format = kFormats[static_cast<uint8_t>(input[0]) % kFormats.size()]});
  if (!array.ok()) return CheckRefusal(array.status());
  ABSL_CHECK(array->layout.Bytes() == array->data.left());
  while (array->data.left() > 0) {
    const absl::Status status = array->data.Take(1 << 20).status();
    if (!status.ok()) return CheckRefusal(status);
  }
}

}  // namespace farshore::fuzz
