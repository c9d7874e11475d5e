#include "cli/jobfile/formats/npy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "common/text.h"
#include "protocol/limits.h"
#include "yaml-cpp/yaml.h"

namespace farshore::cli {

namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLengthOffset = kMagic.size() + 2;
constexpr size_t kAlignment = 64;

struct Header {
  Layout layout;
  bool big_endian = false;
  bool fortran_order = false;
};

// The size of the field that holds the header's length.
size_t LengthBytes(int version) { return version == 1 ? 2 : 4; }

absl::Status CutOff(uint64_t has, uint64_t needs, std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("the file is cut off: it has ",
                                                 has, " of the ", needs,
                                                 " bytes of ", what));
}

// The header is a Python dict, which with brackets for its tuple is also YAML.
// Python 2 wrote an L after each number.
absl::StatusOr<Header> ParseHeader(std::string_view text) try {
  const YAML::Node dict = YAML::Load(
      absl::StrReplaceAll(text, {{"(", "["}, {")", "]"}, {"L", ""}}));
  Header header;
  header.fortran_order = dict["fortran_order"].as<bool>();
  header.layout.shape = dict["shape"].as<std::vector<uint64_t>>();
  if (header.layout.shape.size() > kMaxDimensions) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", header.layout.shape.size(),
                     " dimensions, and the limit is ", kMaxDimensions));
  }
  if (dict["descr"].IsSequence()) {
    return absl::InvalidArgumentError(
        "its dtype has fields, and is not a plain number");
  }
  const auto descr = dict["descr"].as<std::string>();
  header.big_endian = descr.starts_with('>');
  const std::string_view code =
      std::string_view(descr).substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const Dtype& dtype : Dtype::All()) {
    if (code != absl::StrCat(std::string(1, dtype.kind), dtype.size)) continue;
    header.layout.dtype = dtype;
    return header;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("its dtype, ", Quoted(descr), ", is not a plain number"));
} catch (const YAML::Exception&) {
  return absl::InvalidArgumentError(
      absl::StrCat("its header is damaged: ", Quoted(text)));
}

void SwapByteOrder(Array& array) {
  const Dtype& dtype = array.layout.dtype;
  const int width = dtype.kind == 'c' ? dtype.size / 2 : dtype.size;
  for (auto it = array.data.begin(); it != array.data.end(); it += width) {
    std::reverse(it, it + width);
  }
}

void FromFortranOrder(Array& array) {
  const std::vector<uint64_t>& shape = array.layout.shape;
  const size_t size = array.layout.dtype.size;
  std::vector<uint64_t> strides(shape.size(), size);
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  }

  std::string rows(array.data.size(), '\0');
  std::vector<uint64_t> index(shape.size());
  for (size_t to = 0, from = 0; to < rows.size(); to += size) {
    std::memcpy(&rows[to], &array.data[from], size);
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  array.data = std::move(rows);
}

absl::StatusOr<Header> ReadHeader(ByteStream& file) {
  constexpr uint32_t kMostHeaderBytes = kMiB;
  ABSL_ASSIGN_OR_RETURN(const std::string preamble, file.Take(kLengthOffset));
  if (!kMagic.starts_with(preamble.substr(0, kMagic.size()))) {
    return FormatError(
        "this is not a .npy file: it does not start with \\x93NUMPY");
  }
  const int version = preamble.size() > kMagic.size()
                          ? static_cast<uint8_t>(preamble[kMagic.size()])
                          : 1;
  if (version < 1 || version > 3) {
    return FormatError("its .npy version is ", version,
                       ", and the known ones are 1 to 3");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string field,
                        file.Take(LengthBytes(version)));
  if (field.size() < LengthBytes(version)) {
    return CutOff(preamble.size() + field.size(),
                  kLengthOffset + LengthBytes(version), "its preamble");
  }
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  if (file.left() < length) return CutOff(file.left(), length, "its header");
  if (length > kMostHeaderBytes) {
    return FormatError("its header is damaged: it takes ", FormatBytes(length));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string text, file.Take(length));
  return ParseHeader(text);
}

}  // namespace

absl::StatusOr<ArrayStream> OpenNpy(ByteStream file, uint64_t most_in_memory) {
  ABSL_ASSIGN_OR_RETURN(Header header, ReadHeader(file));
  const std::optional<uint64_t> bytes = header.layout.Bytes();
  if (!bytes) {
    return FormatError("its shape is too large: ", header.layout.ToString());
  }
  if (file.left() < *bytes) {
    return CutOff(file.left(), *bytes, header.layout.ToString());
  }
  if (file.left() > *bytes) {
    return FormatError("it has ", file.left() - *bytes, " bytes after its ",
                       header.layout.ToString(), "; save one array to a file");
  }
  if (!header.big_endian && !header.fortran_order) {
    return ArrayStream{std::move(header.layout), std::move(file)};
  }
  if (*bytes > most_in_memory) {
    return FormatError(header.layout.ToString(), " is larger than ",
                       FormatBytes(most_in_memory),
                       "; save it little-endian, in C order");
  }
  Array array{std::move(header.layout)};
  ABSL_ASSIGN_OR_RETURN(array.data, file.Take(*bytes));
  if (header.big_endian) SwapByteOrder(array);
  if (header.fortran_order) FromFortranOrder(array);
  return ArrayStream::Of(std::move(array));
}

absl::StatusOr<Array> DecodeNpy(std::string file) {
  ABSL_ASSIGN_OR_RETURN(ArrayStream array,
                        OpenNpy(ByteStream::Of(std::move(file))));
  return std::move(array).ReadAll();
}

std::string NpyHeader(const Layout& layout, NpyFormat format) {
  const auto& [dtype, shape] = layout;
  const bool big = format.byte_order == std::endian::big;
  const std::string_view order = dtype.size == 1 ? "|" : big ? ">" : "<";
  std::string text = absl::StrCat(
      "{'descr': '", order, std::string(1, dtype.kind), dtype.size,
      "', 'fortran_order': False, 'shape': (", absl::StrJoin(shape, ", "),
      shape.size() == 1 ? "," : "", "), }");
  const size_t text_offset = kLengthOffset + LengthBytes(format.version);
  text.append(kAlignment - 1 - (text_offset + text.size()) % kAlignment, ' ') +=
      '\n';

  std::string preamble(kMagic);
  preamble += static_cast<char>(format.version);
  preamble.resize(text_offset);
  const auto length = static_cast<uint32_t>(text.size());
  std::memcpy(&preamble[kLengthOffset], &length, LengthBytes(format.version));
  return preamble + text;
}

std::string EncodeNpy(Array array, NpyFormat format) {
  if (format.byte_order == std::endian::big) SwapByteOrder(array);
  return NpyHeader(array.layout, format) + array.data;
}

}  // namespace farshore::cli
