#include "scheduler/sessions/named_objects.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/names.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"
#include "google/protobuf/wrappers.pb.h"
#include "re2/re2.h"
#include "scheduler/jobs/comparison.h"

namespace farshore {
namespace {

// Unspecified for a dtype that v1::Dtype lacks, such as a record or a date.
v1::Dtype DtypeOfNumpyDescr(std::string_view descr) {
  static const LazyRE2 kNumeric = {R"('[<|]([biufc])(\d\d?)')"};
  char kind = 0;
  int bytes = 0;
  if (!RE2::FullMatch(descr, *kNumeric, &kind, &bytes)) {
    return v1::DTYPE_UNSPECIFIED;
  }
  if (kind == 'b') return v1::DTYPE_BOOL;
  const std::string_view family = kind == 'i'   ? "int"
                                  : kind == 'u' ? "uint"
                                  : kind == 'f' ? "float"
                                                : "complex";
  return ValueNamed<v1::Dtype>(absl::StrCat(family, 8 * bytes))
      .value_or(v1::DTYPE_UNSPECIFIED);
}

// Python's `size` counted from the start of the buffer.
void MigratePythonArray(v1::NamedObject& named) {
  static const LazyRE2 kNote = {
      R"re(\{"format": "python 1", "dtype": "(.*)", )re"
      R"re("shape": \[([\d, ]*)\], "offset": (\d+)\})re"};
  std::string_view descr;
  std::string_view shape;
  uint64_t offset = 0;
  if (!RE2::FullMatch(named.note(), *kNote, &descr, &shape, &offset) ||
      offset > named.size()) {
    return;
  }
  named.set_offset(offset);
  named.set_size(named.size() - offset);
  named.set_dtype(DtypeOfNumpyDescr(descr));
  if (named.dtype() == v1::DTYPE_UNSPECIFIED) return;
  for (const std::string_view text :
       absl::StrSplit(shape, ", ", absl::SkipEmpty())) {
    int64_t size = 0;
    named.add_shape(absl::SimpleAtoi(text, &size) ? size : -1);
  }
}

void MigrateTypeScriptBuffer(v1::NamedObject& named) {
  std::string_view name = named.note();
  if (!absl::ConsumePrefix(&name, "typescript 1 ")) return;
  const auto dtype =
      ValueNamed<v1::Dtype>(name).value_or(v1::DTYPE_UNSPECIFIED);
  const uint64_t element_bytes = SizeOf(dtype);
  if (element_bytes == 0) return;
  named.set_dtype(dtype);
  named.add_shape(static_cast<int64_t>(named.size() / element_bytes));
}

// The order of the note's keys is that of the parameters, and protobuf's JSON
// parser would lose it.
void MigratePythonGraph(v1::NamedObject& named) {
  static const LazyRE2 kEntry = {R"re(("(?:[^"\\]|\\.)*"): "[^"]*"(?:, )?)re"};
  std::string_view rest = named.note();
  if (!absl::ConsumePrefix(&rest,
                           R"({"format": "python 1", "parameters": {)")) {
    return;
  }
  for (std::string_view key; RE2::Consume(&rest, *kEntry, &key);) {
    // A name that is not valid Unicode is left empty, so the others keep their
    // positions.
    google::protobuf::StringValue name;
    google::protobuf::json::JsonStringToMessage(key, &name).IgnoreError();
    named.add_parameters(name.value());
  }
}

}  // namespace

void MigrateNamedObject(v1::NamedObject& named) {
  if (named.has_graph() && named.parameters().empty()) {
    MigratePythonGraph(named);
  }
  if (!named.has_buffer() || named.has_offset()) return;
  named.set_offset(0);
  if (named.dtype() != v1::DTYPE_UNSPECIFIED) return;
  MigratePythonArray(named);
  MigrateTypeScriptBuffer(named);
}

absl::Status CheckNamedObject(const v1::NamedObject& named) {
  if (named.dtype() == v1::DTYPE_UNSPECIFIED) return absl::OkStatus();
  uint64_t bytes = SizeOf(named.dtype());
  if (bytes == 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("a buffer cannot have the dtype ", NameOf(named.dtype())));
  }
  if (std::ranges::count(named.shape(), 0) != 0) bytes = 0;
  bool valid = true;
  for (const int64_t size : named.shape()) {
    valid = valid && size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes);
  }
  if (valid && bytes == named.size()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("its size is ", named.size(), " bytes, which does not fit ",
                   NameOf(named.dtype()), " [",
                   CleanText(absl::StrJoin(named.shape(), ", "), 200), "]"));
}

}  // namespace farshore
