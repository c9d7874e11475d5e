#include "cli/jobfile/launch_steps.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "cli/jobfile/values/mistakes.h"
#include "client/cpp/bytes.h"
#include "protocol/limits.h"

namespace farshore::cli {

namespace {

constexpr uint32_t kDefaultWarmUp = 3;
constexpr uint32_t kDefaultRepeats = 20;

absl::Status GetExtent(const YamlValue& step, std::string_view key,
                       google::protobuf::RepeatedField<uint32_t>& extent) {
  const std::optional<YamlValue> value = step.Find(key);
  if (!value) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::vector<uint32_t> sizes,
                        value->AsList<uint32_t>());
  if (sizes.empty() || sizes.size() > 3) {
    return value->Error(Quoted(key), " needs one to three numbers");
  }
  extent.Assign(sizes.begin(), sizes.end());
  return absl::OkStatus();
}

// Sets as many groups as it takes to cover `total_threads`.
absl::Status CoverTotalThreads(const YamlValue& step, v1::ProgramExec& launch) {
  const std::optional<YamlValue> value = step.Find("total_threads");
  if (!value) return absl::OkStatus();
  if (step.Find("groups")) {
    return value->Error(R"("total_threads" and "groups" exclude each other)");
  }
  if (!step.Find("threads")) {
    return value->Error(
        R"("total_threads" goes with "threads", the size of a workgroup; )"
        "for a shader, give the size that it declares");
  }
  ABSL_ASSIGN_OR_RETURN(const auto totals, value->AsList<uint64_t>());
  if (totals.empty() || totals.size() > 3) {
    return value->Error(R"("total_threads" needs one to three numbers)");
  }
  for (int axis = 0; const uint64_t total : totals) {
    const uint64_t threads =
        axis < launch.threads_size() ? launch.threads(axis) : 1;
    ++axis;
    if (threads == 0 || total > threads * UINT32_MAX) {
      return value->Error("no number of groups of ", threads, " makes ", total,
                          " threads");
    }
    launch.add_groups((total + threads - 1) / threads);
  }
  return absl::OkStatus();
}

// One number, or a list of them for a vector or an array.
template <typename T>
absl::Status ReadNumbers(const YamlValue& value, v1::Dtype dtype,
                         v1::Arg& arg) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<T> numbers, value.AsList<T>());
  if (numbers.empty()) {
    return value.Error(Quoted(value.key()), " needs a number");
  }
  arg.set_raw(client::Bytes(numbers).view());
  arg.set_dtype(dtype);
  return absl::OkStatus();
}

absl::Status ReadTypedScalar(const YamlValue& value, v1::Arg& arg) {
  ABSL_RETURN_IF_ERROR(
      value.CheckKeys({"buffer", "i32", "u32", "i64", "u64", "f32", "f64"}));
  ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> entries, value.Entries());
  if (entries.size() != 1) {
    return value.Error("an argument has one type, as in {u32: 3}");
  }
  const YamlValue& scalar = entries[0];
  const std::string& type = scalar.key();
  if (type == "i32") return ReadNumbers<int32_t>(scalar, v1::DTYPE_INT32, arg);
  if (type == "u32")
    return ReadNumbers<uint32_t>(scalar, v1::DTYPE_UINT32, arg);
  if (type == "i64") return ReadNumbers<int64_t>(scalar, v1::DTYPE_INT64, arg);
  if (type == "u64")
    return ReadNumbers<uint64_t>(scalar, v1::DTYPE_UINT64, arg);
  if (type == "f32") return ReadNumbers<float>(scalar, v1::DTYPE_FLOAT32, arg);
  return ReadNumbers<double>(scalar, v1::DTYPE_FLOAT64, arg);
}

absl::Status ReadPlainNumber(const YamlValue& value, v1::Arg& arg) {
  if (const absl::StatusOr<int64_t> integer = value.As<int64_t>();
      integer.ok() && !value.IsFloat()) {
    arg.set_integer(*integer);
  } else if (const absl::StatusOr<uint64_t> wide = value.As<uint64_t>();
             wide.ok() && !value.IsFloat()) {
    arg.set_u64(*wide);
  } else {
    ABSL_ASSIGN_OR_RETURN(const double number, value.As<double>());
    arg.set_number(number);
  }
  return absl::OkStatus();
}

absl::Status ReadTensorMap(const YamlValue& value, const Layout& layout,
                           v1::TensorMap& map) {
  const std::optional<YamlValue> box = value.Find("box");
  if (!box) return value.Error(R"("swizzle" needs a "box")");
  ABSL_ASSIGN_OR_RETURN(const auto sides, box->AsList<uint32_t>());
  uint32_t swizzle = 0;
  ABSL_RETURN_IF_ERROR(value.Get("swizzle", swizzle));
  map.set_dtype(ProtoDtype(layout.dtype));
  map.mutable_shape()->Assign(layout.shape.begin(), layout.shape.end());
  map.mutable_box()->Assign(sides.begin(), sides.end());
  map.set_swizzle(swizzle);
  return absl::OkStatus();
}

absl::Status ReadArg(const YamlValue& value, const NamedBuffers& buffers,
                     v1::Arg& arg) {
  const std::optional<YamlValue> range = value.Find("buffer");
  if (value.IsMap() && !range) return ReadTypedScalar(value, arg);
  const absl::StatusOr<const NamedBuffer*> buffer =
      BufferNamedBy(range ? *range : value, buffers);
  if (!buffer.ok()) {
    if (range || IsKnockOn(buffer.status())) return buffer.status();
    const absl::Status number = ReadPlainNumber(value, arg);
    // A lone word is more likely meant as a buffer.
    const bool is_word = value.As<std::string>().value_or("").find_first_of(
                             ".+*/%(") == std::string::npos;
    return number.ok() || IsKnockOn(number) || !is_word ? number
                                                        : buffer.status();
  }
  arg.set_buffer((*buffer)->number);
  arg.set_dtype(ProtoDtype((*buffer)->layout.dtype));
  if (!range) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(
      value.CheckKeys({"buffer", "offset", "size", "raw", "box", "swizzle"}));
  if (value.Find("box") || value.Find("swizzle")) {
    ABSL_RETURN_IF_ERROR(
        ReadTensorMap(value, (*buffer)->layout, *arg.mutable_tensor_map()));
  }
  bool raw = false;
  ABSL_RETURN_IF_ERROR(value.Get("raw", raw));
  if (raw) arg.clear_dtype();
  uint64_t number = 0;
  ABSL_RETURN_IF_ERROR(value.Get("offset", number));
  arg.set_offset(number);
  ABSL_RETURN_IF_ERROR(value.Get("size", number));
  if (value.Find("size")) arg.set_size(number);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadLaunch(const YamlValue& step, const NamedBuffers& buffers,
                        v1::ProgramExec& launch) {
  absl::Status status = GetExtent(step, "groups", *launch.mutable_groups());
  Accumulate(status, GetExtent(step, "threads", *launch.mutable_threads()));
  Accumulate(status, CoverTotalThreads(step, launch));
  uint32_t shared_memory = 0;
  Accumulate(status, step.Get("shared_memory", shared_memory));
  launch.set_shared_memory(shared_memory);
  Accumulate(status, GetExtent(step, "cluster", *launch.mutable_cluster()));
  bool cooperative = false;
  Accumulate(status, step.Get("cooperative", cooperative));
  launch.set_cooperative(cooperative);
  const auto items = step.ItemsOf("args");
  Accumulate(status, items.status());
  for (size_t i = 0; items.ok() && i < items->size(); ++i) {
    Accumulate(status, ReadArg((*items)[i], buffers, *launch.add_args()));
  }
  return status;
}

absl::Status ReadTimeStep(const YamlValue& step, const NamedBuffers& buffers,
                          v1::TimeStep& time) {
  uint32_t warm_up = kDefaultWarmUp;
  uint32_t repeats = kDefaultRepeats;
  bool flush_cache = false;
  ABSL_RETURN_IF_ERROR(step.Get("warm_up", warm_up));
  ABSL_RETURN_IF_ERROR(step.Get("repeats", repeats));
  ABSL_RETURN_IF_ERROR(step.Get("flush_cache", flush_cache));
  if (repeats == 0 || std::max(warm_up, repeats) > kMaxTimedLaunches) {
    return step.Error(R"("repeats" is from 1, and "warm_up" from 0, to )",
                      kMaxTimedLaunches);
  }
  time.set_warm_up(warm_up);
  time.set_repeats(repeats);
  time.mutable_launch()->set_flush_cache(flush_cache);
  return ReadLaunch(step, buffers, *time.mutable_launch());
}

}  // namespace farshore::cli
