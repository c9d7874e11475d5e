#include "cli/jobfile/tensor_steps.h"

#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "cli/jobfile/inputs/input_keys.h"
#include "cli/jobfile/values/mistakes.h"
#include "common/names.h"
#include "protocol/limits.h"
#include "protocol/texture_format.h"
#include "worker/tensor/operation.h"
#include "worker/tensor/reducer.h"

namespace farshore::cli {
namespace {

// The attribute's type is inferred from how it is written.
absl::StatusOr<v1::Attr> ReadAttr(const YamlValue& value) {
  v1::Attr attr;
  if (value.IsList() || value.IsShape()) {
    // Pairs, as in paddings, are flattened.
    auto& all = *attr.mutable_ints()->mutable_values();
    ABSL_ASSIGN_OR_RETURN(const std::vector<YamlValue> items, value.Items());
    for (const YamlValue& item : items) {
      ABSL_ASSIGN_OR_RETURN(const auto numbers, item.AsList<int64_t>());
      all.Add(numbers.begin(), numbers.end());
    }
  } else if (value.IsFloat()) {
    ABSL_ASSIGN_OR_RETURN(const double written, value.As<double>());
    attr.set_f(written);
  } else if (const auto whole = value.As<int64_t>(); whole.ok()) {
    attr.set_i(*whole);
  } else if (IsKnockOn(whole.status())) {
    return whole.status();
  } else if (const auto real = value.As<double>(); real.ok()) {
    attr.set_f(*real);
  } else if (const auto flag = value.As<bool>(); flag.ok()) {
    attr.set_b(*flag);
  } else {
    ABSL_ASSIGN_OR_RETURN(*attr.mutable_s(), value.As<std::string>());
  }
  return attr;
}

void SetView(const NamedBuffer& buffer, v1::TensorView& view) {
  view.set_buffer(buffer.number);
  view.set_dtype(ProtoDtype(buffer.layout.dtype));
  view.mutable_shape()->Add(buffer.layout.shape.begin(),
                            buffer.layout.shape.end());
}

absl::StatusOr<const NamedBuffer*> BufferFor(const YamlValue& output,
                                             const Layout& layout,
                                             NamedBuffers& buffers,
                                             v1::Task& task) {
  ABSL_ASSIGN_OR_RETURN(const std::string name, output.As<std::string>());
  const auto [found, is_new] =
      buffers.try_emplace(name, task.buffers_size() + 1, layout);
  if (is_new) {
    v1::TaskBuffer& buffer = *task.add_buffers();
    buffer.set_label(output.where());
    buffer.set_size(*layout.Bytes());
  }
  if (found->second.faulty) return KnockOnError();
  if (found->second.layout == layout) return &found->second;
  return output.Error("buffer ", Quoted(name), " is ",
                      found->second.layout.ToString(), ", and the result is ",
                      layout.ToString());
}

// Tensors have no uint16, which is what 16-bit pictures are. So a Cast from or
// to it goes through int32, and treats the uint16 buffer as int16.
absl::Status AddUint16Cast(const YamlValue& step, NamedBuffer from,
                           const NamedBuffer& to, v1::Task& task) {
  const Dtype int16 = *Dtype::Named("int16");
  const auto add = [&](std::string_view name, const NamedBuffer& result) {
    v1::TaskStep& added = *task.add_steps();
    added.set_label(step.where());
    v1::TensorOp& op = *added.mutable_op()->mutable_op();
    op.set_name(name);
    (*op.mutable_attrs())["dtype"].set_dtype(ProtoDtype(result.layout.dtype));
    SetView(std::exchange(from, result), *added.mutable_op()->add_inputs());
    SetView(result, *added.mutable_op()->add_outputs());
    return &op;
  };
  NamedBuffer wide{static_cast<uint32_t>(task.buffers_size() + 1),
                   {*Dtype::Named("int32"), from.layout.shape}};
  if (!wide.layout.Bytes()) return step.Error("the buffer is too large");
  task.add_buffers()->set_size(*wide.layout.Bytes());
  const bool from_uint16 = from.layout.dtype == kUint16;
  if (from_uint16) from.layout.dtype = int16;
  add("Cast", wide);
  if (from_uint16)
    (*add("BitwiseAnd", wide)->mutable_attrs())["y"].set_i(0xFFFF);
  NamedBuffer result = to;
  if (result.layout.dtype == kUint16) result.layout.dtype = int16;
  add("Cast", result);
  return absl::OkStatus();
}

absl::Status ReadTexture(const YamlValue& value, const NamedBuffer& buffer,
                         bool normalized, v1::Texture& texture) {
  const auto& [dtype, shape] = buffer.layout;
  const uint64_t channels = shape.size() == 3 ? shape[2] : 1;
  texture.set_format(
      absl::StrCat(std::string_view("rgba").substr(0, channels), 8 * dtype.size,
                   dtype.kind == 'u'   ? (normalized ? "unorm" : "uint")
                   : dtype.kind == 'i' ? "sint"
                                       : dtype.name.substr(0, 5)));
  if (shape.size() < 2 || shape.size() > 3 || channels > 4 ||
      std::max(shape[0], shape[1]) > kMaxTextureSide ||
      (normalized && dtype.kind != 'u') ||
      !TextureFormat::Parse(texture.format())) {
    return value.Error(
        buffer.layout.ToString(), " is no ", normalized ? "normalized " : "",
        "texture, which has 1, 2 or 4 channels of up to 32 bits",
        channels == 3 ? "; the operation Pad can add a fourth" : "");
  }
  texture.set_buffer(buffer.number);
  texture.set_height(shape[0]);
  texture.set_width(shape[1]);
  return absl::OkStatus();
}

absl::Status ReadCustom(const YamlValue& value, v1::Reduce::Custom& custom) {
  ABSL_RETURN_IF_ERROR(value.CheckKeys({"identity", "load", "combine"}));
  ABSL_RETURN_IF_ERROR(value.GetList("identity", *custom.mutable_identity()));
  ABSL_RETURN_IF_ERROR(value.GetList("load", *custom.mutable_load()));
  return value.GetList("combine", *custom.mutable_combine());
}

absl::Status ReadOperator(const YamlValue& step, v1::Reduce& reduce) {
  ABSL_ASSIGN_OR_RETURN(const YamlValue chosen, step.Require("reduce"));
  ABSL_RETURN_IF_ERROR(chosen.IsMap()
                           ? ReadCustom(chosen, *reduce.mutable_custom())
                           : step.Get("reduce", *reduce.mutable_builtin()));
  if (reduce.builtin() != "histogram") {
    return step.Find("bins") || step.Find("range")
               ? step.Error(R"("bins" and "range" go with a histogram)")
               : absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const YamlValue bins, step.Require("bins"));
  ABSL_ASSIGN_OR_RETURN(const uint32_t count, bins.As<uint32_t>());
  reduce.mutable_histogram()->set_bins(count);
  const std::optional<YamlValue> range = step.Find("range");
  if (!range) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto ends, range->AsList<double>());
  if (ends.size() != 2) return range->Error(R"("range" needs two numbers)");
  reduce.mutable_histogram()->set_min(ends[0]);
  reduce.mutable_histogram()->set_max(ends[1]);
  return absl::OkStatus();
}

absl::Status ReadOptions(const YamlValue& step, v1::Reduce& reduce) {
  ABSL_RETURN_IF_ERROR(step.Get("component", *reduce.mutable_component()));
  ABSL_RETURN_IF_ERROR(step.Get("load", *reduce.mutable_load()));
  ABSL_RETURN_IF_ERROR(step.Get("label", *reduce.mutable_label()));
  ABSL_RETURN_IF_ERROR(step.GetList("block", *reduce.mutable_block()));
  ABSL_RETURN_IF_ERROR(step.GetList("threads", *reduce.mutable_threads()));
  bool partial = false;
  ABSL_RETURN_IF_ERROR(step.Get("partial", partial));
  reduce.set_partial(partial);
  return absl::OkStatus();
}

absl::StatusOr<tensor::Texels> ReadSource(const YamlValue& step,
                                          const NamedBuffers& buffers,
                                          v1::Reduce& reduce) {
  const std::optional<YamlValue> texture = step.Find("texture");
  const std::optional<YamlValue> elements = step.Find("elements");
  if (texture.has_value() == elements.has_value()) {
    return step.Error(R"("reduce" takes either "texture" or "elements")");
  }
  ABSL_ASSIGN_OR_RETURN(const NamedBuffer* source,
                        BufferNamedBy(texture ? *texture : *elements, buffers));
  bool normalized = false;
  ABSL_RETURN_IF_ERROR(step.Get("normalized", normalized));
  if (texture) {
    v1::Texture& read = *reduce.mutable_texture();
    ABSL_RETURN_IF_ERROR(ReadTexture(*texture, *source, normalized, read));
    return tensor::Texels{.format = *TextureFormat::Parse(read.format()),
                          .width = read.width(),
                          .height = read.height()};
  }
  if (normalized) return step.Error(R"("normalized" goes with "texture")");
  const Layout& layout = source->layout;
  reduce.mutable_elements()->set_buffer(source->number);
  reduce.mutable_elements()->set_dtype(ProtoDtype(layout.dtype));
  ABSL_ASSIGN_OR_RETURN(
      const TextureFormat format,
      step.At(tensor::FormatOfElements(reduce.elements().dtype())));
  return tensor::Texels{
      .format = format,
      .width = static_cast<int64_t>(*layout.Bytes() / layout.dtype.size),
      .height = 1};
}

}  // namespace

absl::StatusOr<const NamedBuffer*> BufferNamedBy(const YamlValue& value,
                                                 const NamedBuffers& buffers) {
  ABSL_ASSIGN_OR_RETURN(const std::string name, value.As<std::string>());
  const auto it = buffers.find(name);
  if (it == buffers.end()) {
    return value.Error("there is no buffer ", Quoted(name));
  }
  if (it->second.faulty) return KnockOnError();
  return &it->second;
}

v1::Dtype ProtoDtype(const Dtype& dtype) {
  return *ValueNamed<v1::Dtype>(dtype.name);
}

absl::Status AddOpStep(const YamlValue& step, NamedBuffers& buffers,
                       v1::Task& task) {
  ABSL_RETURN_IF_ERROR(step.CheckKeys({"op", "inputs", "attrs", "outputs"}));
  v1::OpStep read;
  ABSL_RETURN_IF_ERROR(step.Get("op", *read.mutable_op()->mutable_name()));
  ABSL_ASSIGN_OR_RETURN(const auto entries, step.EntriesOf("attrs"));
  for (const YamlValue& attr : entries) {
    ABSL_ASSIGN_OR_RETURN((*read.mutable_op()->mutable_attrs())[attr.key()],
                          ReadAttr(attr));
  }
  std::vector<const NamedBuffer*> sources;
  ABSL_ASSIGN_OR_RETURN(const auto inputs, step.ItemsOf("inputs"));
  for (const YamlValue& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(sources.emplace_back(),
                          BufferNamedBy(input, buffers));
  }
  ABSL_ASSIGN_OR_RETURN(const auto outputs, step.ItemsOf("outputs"));
  const auto& attrs = read.op().attrs();
  if (read.op().name() == "Cast" && sources.size() == 1 &&
      outputs.size() == 1 && attrs.size() == 1 && attrs.contains("dtype") &&
      (sources[0]->layout.dtype == kUint16 ||
       attrs.at("dtype").s() == kUint16.name)) {
    Layout layout = sources[0]->layout;
    ABSL_ASSIGN_OR_RETURN(const auto dtype, ReadDtype(*step.Find("attrs")));
    layout.dtype = dtype.value_or(kUint16);
    if (!layout.Bytes()) return step.Error("the result is too large");
    ABSL_ASSIGN_OR_RETURN(const NamedBuffer* result,
                          BufferFor(outputs[0], layout, buffers, task));
    return AddUint16Cast(step, *sources[0], *result, task);
  }

  std::vector<tensor::Tensor> tensors;
  for (const NamedBuffer* source : sources) {
    if (source->layout.dtype == kUint16) {
      return step.Error("of the operations, only Cast takes uint16");
    }
    v1::TensorView& view = *read.add_inputs();
    SetView(*source, view);
    tensors.push_back(
        {view.dtype(), {view.shape().begin(), view.shape().end()}});
  }
  if (outputs.size() > kMaxOperands) return step.Error("too many outputs");
  v1::TensorOp counted = read.op();
  counted.mutable_outputs()->resize(outputs.size(), 0);
  ABSL_ASSIGN_OR_RETURN(
      const std::vector<tensor::Tensor> results,
      step.At(tensor::InferOutputs(counted, std::move(tensors))));
  if (results.size() != outputs.size()) {
    return step.Error(counted.name(), " has ", results.size(),
                      " outputs, and the step names ", outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Layout layout{.shape = {results[i].shape.begin(), results[i].shape.end()}};
    ABSL_ASSIGN_OR_RETURN(
        layout.dtype, outputs[i].At(Dtype::Named(NameOf(results[i].dtype))));
    ABSL_ASSIGN_OR_RETURN(const NamedBuffer* buffer,
                          BufferFor(outputs[i], layout, buffers, task));
    if (std::ranges::count(read.outputs(), buffer->number,
                           &v1::TensorView::buffer) > 0) {
      return outputs[i].Error("two outputs have one buffer");
    }
    SetView(*buffer, *read.add_outputs());
  }
  v1::TaskStep& added = *task.add_steps();
  added.set_label(step.where());
  *added.mutable_op() = std::move(read);
  return absl::OkStatus();
}

absl::StatusOr<v1::Reduce> ReadReduceStep(const YamlValue& step,
                                          const NamedBuffers& buffers) {
  ABSL_RETURN_IF_ERROR(step.CheckKeys(
      {"reduce", "texture", "elements", "into", "normalized", "component",
       "load", "bins", "range", "block", "threads", "partial", "label"}));
  v1::Reduce reduce;
  ABSL_RETURN_IF_ERROR(ReadOperator(step, reduce));
  ABSL_RETURN_IF_ERROR(ReadOptions(step, reduce));
  ABSL_ASSIGN_OR_RETURN(const tensor::Texels source,
                        ReadSource(step, buffers, reduce));
  ABSL_ASSIGN_OR_RETURN(const uint64_t bytes,
                        step.At(tensor::InferReduce(reduce, source)));

  ABSL_ASSIGN_OR_RETURN(const YamlValue into, step.Require("into"));
  ABSL_ASSIGN_OR_RETURN(const NamedBuffer* result,
                        BufferNamedBy(into, buffers));
  reduce.set_destination(result->number);
  const Layout& layout = result->layout;
  const bool wide = layout.dtype.name == "int64" && !reduce.has_histogram();
  if (layout.Bytes() != (wide ? 2 : 1) * bytes ||
      (layout.dtype.size != 4 && !wide) ||
      (reduce.has_histogram() && layout.dtype.kind == 'f')) {
    return into.Error("the result is ", bytes / 4,
                      reduce.has_histogram() ? " integers" : " numbers",
                      " of 32 bits, and the buffer is ", layout.ToString());
  }
  if (reduce.has_histogram()) return reduce;
  // The result is in the dtype of the buffer that takes it.
  reduce.set_dtype(ProtoDtype(layout.dtype));
  ABSL_RETURN_IF_ERROR(InContext(
      into.where(), tensor::CheckReducedDtype(reduce, source.format)));
  return reduce;
}

}  // namespace farshore::cli
