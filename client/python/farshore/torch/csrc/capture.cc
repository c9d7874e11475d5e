#include "csrc/capture.h"

#include <algorithm>
#include <map>
#include <utility>

#include "csrc/allocator.h"

namespace farshore::extension {
namespace {

// A CPU tensor's values are part of a signature, up to this size.
constexpr size_t kMaxHostInputBytes = 256;
// A definition has to fit in a message.
constexpr size_t kMaxGraphBytes = 3 << 20;

thread_local std::unique_ptr<Capture> current_capture;

}  // namespace

std::optional<GraphInputs> GraphInputs::Of(at::TensorList tensors,
                                           c10::IntArrayRef integers) {
  GraphInputs graph;
  std::unordered_map<const c10::StorageImpl*, size_t> indices(tensors.size());
  std::vector<std::pair<size_t, uint64_t>> starts;
  Writer out(graph.signature);
  out.Packed(1, integers);
  for (const at::Tensor& tensor : tensors) {
    out.Message(2, [&] { Layout::Write(tensor, out); });
    if (tensor.is_cpu() && tensor.is_contiguous() &&
        tensor.nbytes() <= kMaxHostInputBytes) {
      out.Bytes(3, {static_cast<const char*>(tensor.const_data_ptr()),
                    tensor.nbytes()});
      continue;
    }
    if (!tensor.is_privateuseone() ||
        tensor.unsafeGetTensorImpl()->is_python_dispatch()) {
      return std::nullopt;
    }
    Session* session = &BufferOf(tensor.storage()).session;
    if (std::exchange(graph.session, session) != session &&
        !graph.inputs.empty())
      return std::nullopt;
    const auto [index, is_new] = indices.try_emplace(
        tensor.storage().unsafeGetStorageImpl(), graph.inputs.size());
    if (is_new) graph.inputs.push_back({tensor.storage()});
    Input& input = graph.inputs[index->second];
    // Aligned for any dtype that a view of it may have.
    input.start = std::min(input.start, OffsetOf(tensor) / 16 * 16);
    input.end = std::max(input.end, OffsetOf(tensor) + ExtentOf(tensor));
    starts.emplace_back(index->second, OffsetOf(tensor));
  }
  if (!graph.session) graph.session = &Session::At(-1);
  out.Varint(4, graph.session->device().index());
  for (const auto& [index, start] : starts) {
    out.Raw(index);
    out.Raw(start - graph.inputs[index].start);
  }
  return graph;
}

std::vector<at::Tensor> Recording::Run(const GraphInputs& inputs) const {
  std::vector<GraphInputs::Input> places = inputs.inputs;
  places.insert(places.end(), constants_.begin(), constants_.end());
  Call call;
  for (const GraphInputs::Input& input : places)
    call.AddInput(BufferOf(input.storage), input.start);
  for (const uint64_t size : sizes_) {
    places.push_back({.storage = NewStorage(session_, size), .start = 0});
    call.outputs.push_back(&BufferOf(places.back().storage));
  }
  session_.Record(definition_, call, /*uses_settings=*/true);
  std::vector<at::Tensor> tensors;
  tensors.reserve(outputs_.size());
  for (const auto& [layout, storage, offset] : outputs_) {
    const GraphInputs::Input& place = places[storage];
    tensors.push_back(layout.Over(
        place.storage, static_cast<int64_t>((place.start + offset) /
                                            c10::elementSize(layout.dtype))));
  }
  return tensors;
}

Capture::Pause::Pause() : paused_(std::move(current_capture)) {}
Capture::Pause::~Pause() { current_capture = std::move(paused_); }

Capture::Capture(GraphInputs inputs)
    : inputs_(std::move(inputs)), parameters_(inputs_.inputs.size()) {
  for (uint32_t i = 0; const GraphInputs::Input& input : inputs_.inputs) {
    Buffer& buffer = BufferOf(input.storage);
    buffer.session.Prepare(buffer);
    places_[buffer.serial] = {.index = i++};
  }
}

void Capture::Begin(GraphInputs inputs) {
  Abandon();
  current_capture.reset(new Capture(std::move(inputs)));
}

Capture* Capture::Current() { return current_capture.get(); }

void Capture::Abandon() { current_capture.reset(); }

std::unique_ptr<Recording> Capture::End(at::TensorList outputs) {
  for (const at::Tensor& output : outputs) {
    if (!output.is_privateuseone()) Abandon();
    if (!Current()) return nullptr;
    Buffer& buffer = BufferOf(output.storage());
    Current()->Hold(output.storage());
    buffer.session.Prepare(buffer);
  }
  const std::unique_ptr<Capture> capture = std::move(current_capture);
  return capture ? capture->Finish(outputs) : nullptr;
}

void Capture::Hold(const c10::Storage& storage) {
  const Buffer& buffer = BufferOf(storage);
  if (buffer.number == 0 || places_.contains(buffer.serial)) return;
  places_[buffer.serial] = {.index =
                                static_cast<uint32_t>(inputs_.inputs.size())};
  inputs_.inputs.push_back({storage, 0, buffer.size});
}

bool Capture::Rebase(Place place, uint64_t& offset) const {
  if (place.made) return true;
  const GraphInputs::Input& input = inputs_.inputs[place.index];
  if (offset < input.start || offset > input.end) return false;
  offset -= input.start;
  return true;
}

void Capture::Add(const Session& session,
                  const std::shared_ptr<Definition>& definition,
                  const Call& call) {
  if (&session != inputs_.session ||
      (definition && definition->signature.empty()))
    return Abandon();
  Step step{.offsets = {call.offsets.begin(), call.offsets.end()},
            .variables = call.variables};
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    step.inputs.push_back(places_.at(call.inputs[i]->serial));
    if (!Rebase(step.inputs.back(), step.offsets[i])) return Abandon();
  }
  for (const Buffer* output : call.outputs) {
    places_[output->serial] = {true, static_cast<uint32_t>(made_sizes_.size())};
    made_sizes_.push_back(output->size);
    step.sizes.push_back(output->size);
  }
  if (definition) {
    const auto [operation, is_new] =
        operations_.try_emplace(definition, operations_.size() + 1);
    if (is_new) Writer(graph_).Bytes(field::kGraphOperations, definition->body);
    step.operation = operation->second;
    weight_ += definition->weight;
  }
  steps_.push_back(std::move(step));
}

uint32_t Capture::NumberOf(Place place) const {
  return 1 + place.index + (place.made ? inputs_.inputs.size() : 0);
}

std::unique_ptr<Recording> Capture::Finish(at::TensorList outputs) {
  Writer out(graph_);
  for (const GraphInputs::Input& input : inputs_.inputs) {
    out.Varint(field::kGraphInputs, input.end - input.start);
  }
  uint32_t made = 0;
  for (const Step& step : steps_) {
    std::vector<uint32_t> read;
    read.reserve(step.inputs.size());
    for (const Place place : step.inputs) read.push_back(NumberOf(place));
    std::vector<uint32_t> written(step.sizes.size());
    for (uint32_t& number : written) number = NumberOf({true, made++});
    out.Message(field::kGraphCalls, [&] {
      out.Varint(field::kCallDefinition, step.operation);
      WriteBuffers(out, read, step.offsets, written, step.sizes);
      out.Append(step.variables);
    });
  }

  std::unique_ptr<Recording> recording(new Recording(*inputs_.session));
  std::map<uint32_t, size_t> returned;
  for (const at::Tensor& tensor : outputs) {
    if (tensor.device() != inputs_.session->device()) return nullptr;
    const Place place = places_.at(BufferOf(tensor.storage()).serial);
    Recording::Output output{Layout::Of(tensor), place.index, OffsetOf(tensor)};
    if (!Rebase(place, output.offset)) return nullptr;
    if (place.made) {
      const auto [position, is_new] =
          returned.try_emplace(place.index, returned.size());
      if (is_new) {
        out.Varint(field::kGraphOutputs, NumberOf(place));
        recording->sizes_.push_back(made_sizes_[place.index]);
      }
      output.storage = inputs_.inputs.size() + position->second;
    }
    recording->outputs_.push_back(std::move(output));
  }
  if (graph_.size() > kMaxGraphBytes) return nullptr;
  recording->constants_.assign(
      inputs_.inputs.begin() + static_cast<int64_t>(parameters_),
      inputs_.inputs.end());
  recording->definition_->body = std::move(graph_);
  recording->definition_->weight += weight_;
  return recording;
}

}  // namespace farshore::extension
