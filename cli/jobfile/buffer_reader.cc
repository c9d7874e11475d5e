#include "cli/jobfile/buffer_reader.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "cli/jobfile/formats/number.h"
#include "cli/jobfile/inputs/input_keys.h"
#include "cli/jobfile/tensor_steps.h"
#include "cli/jobfile/values/mistakes.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

absl::StatusOr<Number> ReadInlineNumber(const YamlValue& value) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, value.As<std::string>());
  if (const std::optional<Number> number = ParseNumber(text)) return *number;
  if (const auto whole = value.As<int64_t>(); whole.ok()) return *whole;
  if (const auto wide = value.As<uint64_t>(); wide.ok()) return *wide;
  ABSL_ASSIGN_OR_RETURN(const double real, value.As<double>());
  return real;
}

// Appends the elements of `value`, which lies `axis` lists deep. The first list
// at each depth sets the shape.
absl::Status AppendInline(const YamlValue& value, size_t axis, Array& array) {
  std::vector<uint64_t>& shape = array.layout.shape;
  const auto ragged = [&] {
    return value.Error(R"(the lists of "values" differ in length or depth)");
  };
  if (!value.IsList()) {
    if (axis != shape.size()) return ragged();
    ABSL_ASSIGN_OR_RETURN(const Number number, ReadInlineNumber(value));
    const absl::Status fits =
        AppendElement(number, array.layout.dtype, array.data);
    return fits.ok() ? fits : value.Error(fits.message());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> items, value.Items());
  if (axis == shape.size() && array.data.empty()) shape.push_back(items.size());
  if (axis >= shape.size() || shape[axis] != items.size()) return ragged();
  for (const YamlValue& item : items) {
    ABSL_RETURN_IF_ERROR(AppendInline(item, axis + 1, array));
  }
  return absl::OkStatus();
}

absl::Status CheckOneSource(const YamlValue& value) {
  std::string_view source;
  for (const std::string_view key : {"from", "file", "values"}) {
    if (!value.Find(key)) continue;
    if (!source.empty()) {
      return value.Error(Quoted(source), " and ", Quoted(key),
                         " exclude each other");
    }
    source = key;
  }
  for (const char* key : {"output", "all"}) {
    if (value.Find(key)) ABSL_RETURN_IF_ERROR(value.Require("from").status());
  }
  for (const char* key :
       {"format", "header", "columns", "delimiter", "decimal"}) {
    if (value.Find(key)) ABSL_RETURN_IF_ERROR(value.Require("file").status());
  }
  return value.Find("key") && !value.Find("output")
             ? value.Require("file").status()
             : absl::OkStatus();
}

}  // namespace

absl::StatusOr<BufferReader::Data> BufferReader::ReadFileData(
    const YamlValue& value, const std::optional<Dtype>& dtype) {
  const bool varies = HasVaryingFile(value);
  const auto unreadable = [&](const absl::Status& why) {
    if (!varies) return why;
    Accumulate(findings_.unreadable, why);
    return KnockOnError();
  };
  ABSL_ASSIGN_OR_RETURN(const std::string name, value.AsFileName());
  if (!value.Find("format")) {
    const absl::Status known = ReadFileFormat(value, name).status();
    if (!known.ok()) return unreadable(known);
  }
  ABSL_ASSIGN_OR_RETURN(const InputFile file, ReadInputFile(value, dtype));
  const absl::StatusOr<const JobInputs::Input*> input =
      value.Find("file")->At(inputs_.Add(file));
  if (!input.ok()) return unreadable(input.status());
  const FileFormat format = (*input)->file.format;
  Data read{.layout = (*input)->layout, .raw = format == FileFormat::kRaw};
  *read.data.mutable_content() = (*input)->content;
  if (varies) {
    // An output's name may follow the file's, and has to be UTF-8 and short.
    constexpr size_t kLongName = 200;
    absl::StrAppend(&findings_.varying_layouts, FormatName(format), " ",
                    read.layout.ToString(),
                    name.size() > kLongName ? name.size() : 0,
                    CleanText(name, name.size()) == name ? ";" : "?");
  }
  return read;
}

absl::StatusOr<BufferReader::Data> BufferReader::ReadStageData(
    const YamlValue& value) {
  ABSL_ASSIGN_OR_RETURN(const auto outputs, outputs_.Find(value));
  for (const OutputTable::Output* output : outputs) {
    if (output->layout) continue;
    findings_.missing_output = output->place;
    return KnockOnError();
  }
  Data read{.layout = *outputs[0]->layout};
  for (const OutputTable::Output* output : outputs) {
    if (output->layout != read.layout) {
      return value.Find("all")->Error(
          Quoted(output->path), " is ", output->layout->ToString(),
          ", and the outputs before it ", read.layout.ToString());
    }
    *read.data.add_outputs() = output->place;
  }
  if (value.Find("all")) {
    read.layout.shape.insert(read.layout.shape.begin(), outputs.size());
  }
  return read;
}

absl::StatusOr<std::optional<BufferReader::Data>> BufferReader::ReadData(
    const YamlValue& value, const std::optional<Dtype>& dtype) {
  ABSL_RETURN_IF_ERROR(CheckOneSource(value));
  if (value.Find("from")) return ReadStageData(value);
  if (value.Find("file")) return ReadFileData(value, dtype);
  const std::optional<YamlValue> values = value.Find("values");
  if (!values) return std::nullopt;
  if (!dtype) return value.Require("dtype").status();
  Array array{{*dtype}};
  ABSL_RETURN_IF_ERROR(AppendInline(*values, 0, array));
  const JobInputs::Input* input = inputs_.Add(std::move(array));
  Data read{.layout = input->layout};
  *read.data.mutable_content() = input->content;
  return read;
}

absl::Status BufferReader::CheckFits(const YamlValue& value,
                                     const std::string& name,
                                     const Layout& layout, const Data& data) {
  if (layout.Bytes() == data.layout.Bytes() &&
      (data.raw || layout.dtype == data.layout.dtype)) {
    return absl::OkStatus();
  }
  return value.Error("buffer ", Quoted(name), " is ", layout.ToString(),
                     ", and its ", value.Find("file") ? "file" : "input",
                     " has ", data.layout.ToString());
}

absl::StatusOr<Layout> BufferReader::ReadBuffer(const YamlValue& value,
                                                v1::TaskBuffer& buffer) {
  ABSL_RETURN_IF_ERROR(value.CheckKeys(
      {"file", "dtype", "shape", "like", "values", "format", "key", "header",
       "columns", "delimiter", "decimal", "from", "output", "all"}));
  std::optional<Dtype> dtype;
  std::optional<std::vector<uint64_t>> shape;
  if (const std::optional<YamlValue> like = value.Find("like")) {
    ABSL_ASSIGN_OR_RETURN(const NamedBuffer* model,
                          BufferNamedBy(*like, buffers_));
    dtype = model->layout.dtype;
    shape = model->layout.shape;
  }
  if (value.Find("dtype")) {
    ABSL_ASSIGN_OR_RETURN(dtype, ReadDtype(value));
  }
  if (const std::optional<YamlValue> given = value.Find("shape")) {
    ABSL_ASSIGN_OR_RETURN(shape, given->AsList<uint64_t>());
  }
  ABSL_ASSIGN_OR_RETURN(std::optional<Data> data, ReadData(value, dtype));
  if (!data && !dtype) return value.Require("dtype").status();
  if (!data && !shape) return value.Require("shape").status();

  Layout layout = data ? data->layout : Layout();
  if (dtype) layout.dtype = *dtype;
  if (data && data->raw) layout.shape[0] /= layout.dtype.size;
  if (shape) layout.shape = *shape;
  const std::optional<uint64_t> size = layout.Bytes();
  if (!size || layout.shape.size() > kMaxDimensions) {
    return value.Error("buffer ", Quoted(value.key()),
                       " has too large a shape");
  }
  buffer.set_label(value.where());
  buffer.set_size(*size);
  if (data) {
    ABSL_RETURN_IF_ERROR(CheckFits(value, value.key(), layout, *data));
    *buffer.mutable_data() = std::move(data->data);
  }
  return layout;
}

absl::StatusOr<v1::TaskData> BufferReader::ReadReference(
    const YamlValue& with, const std::string& name, const Layout& layout) {
  ABSL_RETURN_IF_ERROR(
      with.CheckKeys({"file", "values", "format", "key", "header", "columns",
                      "delimiter", "decimal", "from", "output", "all"}));
  ABSL_ASSIGN_OR_RETURN(std::optional<Data> data, ReadData(with, layout.dtype));
  if (!data) return with.Error(R"("with" needs a "file", "values" or "from")");
  ABSL_RETURN_IF_ERROR(CheckFits(with, name, layout, *data));
  return std::move(data->data);
}

}  // namespace farshore::cli
