#include "cli/jobfile/formats/safetensors.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/jobfile/file_limits.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/struct.pb.h"

namespace farshore::cli {

namespace {

using JsonObject = google::protobuf::Struct;
using JsonValue = google::protobuf::Value;

// Such as "F32".
std::string SafetensorsCode(const Dtype& dtype) {
  if (dtype.kind == 'b') return "BOOL";
  return absl::StrCat(std::string(1, absl::ascii_toupper(dtype.kind)),
                      8 * dtype.size);
}

// Nothing unless `entry` has a list of whole numbers under `key`.
std::optional<std::vector<uint64_t>> WholeNumbersAt(const JsonObject& entry,
                                                    std::string_view key) {
  const auto found = entry.fields().find(key);
  if (found == entry.fields().end() || !found->second.has_list_value()) {
    return std::nullopt;
  }
  std::vector<uint64_t> numbers;
  for (const JsonValue& item : found->second.list_value().values()) {
    const double number = item.number_value();
    if (!item.has_number_value() || number < 0 || number > 0x1p53 ||
        number != std::floor(number)) {
      return std::nullopt;
    }
    numbers.push_back(static_cast<uint64_t>(number));
  }
  return numbers;
}

// Leaves `file` at the first tensor, and takes the header's size off `left`.
absl::StatusOr<JsonObject> ReadJsonHeader(int file, uint64_t& left) {
  uint64_t length = 0;
  ABSL_ASSIGN_OR_RETURN(
      const size_t count,
      ReadUpTo(file, {reinterpret_cast<char*>(&length), sizeof length}));
  if (count < sizeof length || length > left - sizeof length) {
    return FormatError("this is not a safetensors file, or it is cut off");
  }
  if (length > kMaxSafetensorsHeaderBytes) {
    return FormatError("its header is larger than ",
                       FormatBytes(kMaxSafetensorsHeaderBytes));
  }
  left -= sizeof length + length;
  std::string text(length, '\0');
  ABSL_RETURN_IF_ERROR(ReadUpTo(file, text).status());
  JsonObject header;
  if (!google::protobuf::json::JsonStringToMessage(text, &header).ok()) {
    return FormatError("its header is not valid JSON: ", Quoted(text));
  }
  return header;
}

// A bfloat16 is the upper half of a float32. Reads must be of whole elements.
ByteStream WidenBfloat16(ByteStream halves) {
  const uint64_t size = 2 * halves.left();
  return {size,
          [halves = std::move(halves)](
              std::span<char> into) mutable -> absl::StatusOr<size_t> {
            ABSL_ASSIGN_OR_RETURN(const std::string read,
                                  halves.Take(into.size() / 2));
            for (size_t at = 0; at + 1 < read.size(); at += 2) {
              std::memset(&into[2 * at], 0, 2);
              std::memcpy(&into[(2 * at) + 2], &read[at], 2);
            }
            return 2 * read.size();
          }};
}

}  // namespace

absl::StatusOr<ArrayStream> OpenSafetensors(UniqueFd file, uint64_t size,
                                            std::string_view key) {
  ABSL_ASSIGN_OR_RETURN(const JsonObject header,
                        ReadJsonHeader(file.get(), size));
  std::vector<std::string> names;
  for (const auto& [name, entry] : header.fields()) {
    if (name != kMetadataKey) names.push_back(name);
  }
  std::ranges::sort(names);
  ABSL_ASSIGN_OR_RETURN(const size_t index, ChooseArray(names, key));
  const std::string tensor = "the tensor " + Quoted(names[index]);
  const JsonObject& entry = header.fields().at(names[index]).struct_value();
  const auto shape = WholeNumbersAt(entry, "shape");
  const auto range = WholeNumbersAt(entry, "data_offsets");
  if (!shape || shape->size() > kMaxDimensions || !range ||
      range->size() != 2 || range->front() > range->back() ||
      !entry.fields().contains("dtype")) {
    return FormatError("the header of ", tensor, " is damaged");
  }

  const std::string& code = entry.fields().at("dtype").string_value();
  const bool widen = code == "BF16";
  const auto dtype =
      std::ranges::find(Dtype::All(), widen ? "F32" : code, SafetensorsCode);
  if (dtype == Dtype::All().end()) {
    return FormatError(tensor, " is ", Quoted(code), ", which no buffer holds");
  }
  Layout layout{*dtype, *shape};
  const uint64_t stored = range->back() - range->front();
  if (layout.Bytes() != (widen ? 2 : 1) * stored) {
    return FormatError(tensor, " has ", stored, " bytes, unlike its shape");
  }
  if (range->back() > size) {
    return FormatError("the file is cut off before the end of ", tensor);
  }
  if (lseek(file.get(), static_cast<off_t>(range->front()), SEEK_CUR) < 0) {
    return absl::ErrnoToStatus(errno, "cannot seek");
  }
  ByteStream data = ByteStream::Of(std::move(file), stored);
  return ArrayStream{std::move(layout),
                     widen ? WidenBfloat16(std::move(data)) : std::move(data)};
}

absl::Status CheckFitsSafetensors(const Layout& layout) {
  return layout.dtype.name == "complex128"
             ? FormatError("a safetensors file cannot hold complex128")
             : absl::OkStatus();
}

absl::Status WriteSafetensors(std::span<const NamedArray> arrays,
                              PieceSink sink) {
  // The widest dtypes go first, so that every tensor is aligned.
  std::vector<const NamedArray*> ordered;
  for (const NamedArray& array : arrays) ordered.push_back(&array);
  std::ranges::stable_sort(ordered, std::greater(), [](const NamedArray* one) {
    return one->layout.dtype.size;
  });
  std::vector<std::string> entries;
  for (uint64_t offset = 0; const NamedArray* array : ordered) {
    const Layout& layout = array->layout;
    ABSL_RETURN_IF_ERROR(CheckFitsSafetensors(layout));
    if (array->name == kMetadataKey) {
      return FormatError("no tensor may have the name ", kMetadataKey);
    }
    JsonValue name;
    name.set_string_value(array->name);
    std::string& entry = entries.emplace_back();
    ABSL_RETURN_IF_ERROR(
        google::protobuf::json::MessageToJsonString(name, &entry));
    const uint64_t start = std::exchange(offset, offset + *layout.Bytes());
    absl::StrAppend(&entry, R"(:{"dtype":")", SafetensorsCode(layout.dtype),
                    R"(","shape":[)", absl::StrJoin(layout.shape, ","),
                    R"(],"data_offsets":[)", start, ",", offset, "]}");
  }
  std::string header = absl::StrCat("{", absl::StrJoin(entries, ","), "}");
  header.append((8 - (header.size() % 8)) % 8, ' ');
  const uint64_t length = header.size();
  header.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  ABSL_RETURN_IF_ERROR(sink(header));
  for (const NamedArray* array : ordered) {
    ABSL_RETURN_IF_ERROR(array->send(sink));
  }
  return absl::OkStatus();
}

}  // namespace farshore::cli
