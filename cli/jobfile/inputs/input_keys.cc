#include "cli/jobfile/inputs/input_keys.h"

#include "absl/status/status_macros.h"

namespace farshore::cli {

namespace {

// Sets `into` if `value` has `key`, which must be one of the `allowed`.
absl::Status GetCharacter(const YamlValue& value, std::string_view key,
                          std::string_view allowed, char& into) {
  const std::optional<YamlValue> given = value.Find(key);
  if (!given) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string text, given->As<std::string>());
  if (text.size() != 1 || allowed.find(text[0]) == std::string_view::npos) {
    return given->Error(Quoted(key), " is one of the characters ",
                        Quoted(allowed));
  }
  into = text[0];
  return absl::OkStatus();
}

absl::Status ReadCsvOptions(const YamlValue& value, InputFile& input) {
  CsvOptions& csv = input.csv;
  ABSL_ASSIGN_OR_RETURN(csv.dialect, ReadCsvDialect(value));
  if (input.format == FileFormat::kTsv && csv.dialect.delimiter == 0) {
    csv.dialect.delimiter = '\t';
  }
  if (const std::optional<YamlValue> header = value.Find("header")) {
    ABSL_ASSIGN_OR_RETURN(csv.header, header->As<bool>());
  }
  if (const std::optional<YamlValue> columns = value.Find("columns")) {
    ABSL_ASSIGN_OR_RETURN(csv.columns, columns->AsList<std::string>());
    if (csv.header == false)
      return columns->Error(R"("columns" needs a header)");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<FileFormat> ReadFileFormat(const YamlValue& value,
                                          const std::string& name) {
  if (const std::optional<YamlValue> format = value.Find("format")) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, format->As<std::string>());
    return format->At(FormatNamed(text));
  }
  absl::StatusOr<FileFormat> format = FormatOfFile(name);
  if (format.ok()) return format;
  return value.Error(name, ": ", format.status().message());
}

absl::StatusOr<CsvDialect> ReadCsvDialect(const YamlValue& value) {
  CsvDialect dialect;
  ABSL_RETURN_IF_ERROR(
      GetCharacter(value, "delimiter", ",;|: \t", dialect.delimiter));
  ABSL_RETURN_IF_ERROR(GetCharacter(value, "decimal", ".,", dialect.decimal));
  return dialect;
}

absl::StatusOr<InputFile> ReadInputFile(const YamlValue& value,
                                        const std::optional<Dtype>& dtype) {
  InputFile input;
  ABSL_ASSIGN_OR_RETURN(input.name, value.AsFileName());
  ABSL_ASSIGN_OR_RETURN(input.format, ReadFileFormat(value, input.name));
  input.by_signature = !value.Find("format") && !HasKnownEnding(input.name);
  if (value.Find("key") && !IsArchive(input.format) && !input.by_signature) {
    return value.Error(R"(only a .npz or safetensors file has a "key")");
  }
  ABSL_RETURN_IF_ERROR(value.Get("key", input.key));
  if (IsTable(input.format)) {
    input.dtype = dtype.value_or(kFloat64);
    input.csv.exact = !dtype;
    ABSL_RETURN_IF_ERROR(ReadCsvOptions(value, input));
    return input;
  }
  for (const char* key : {"header", "columns", "delimiter", "decimal"}) {
    if (value.Find(key)) return value.Error("only a CSV has ", Quoted(key));
  }
  return input;
}

absl::StatusOr<std::optional<Dtype>> ReadDtype(const YamlValue& value) {
  const std::optional<YamlValue> dtype = value.Find("dtype");
  if (!dtype) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::string name, dtype->As<std::string>());
  return dtype->At(Dtype::Named(name));
}

bool HasVaryingFile(const YamlValue& value) {
  const std::optional<YamlValue> file = value.Find("file");
  return file && file->HasVariable();
}

}  // namespace farshore::cli
