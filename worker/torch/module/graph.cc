#include "worker/torch/module/graph.h"

#include <ATen/ops/_foreach_copy.h>

#include <algorithm>
#include <utility>

#include "worker/torch/module/errors.h"

namespace farshore::pytorch {
namespace {

// Copying this much takes less time than a launch that a replay saves.
constexpr uint64_t kCopiedBytesPerStep = 1 << 20;

// Gathers copies, and makes them with one launch.
struct Copies {
  void Add(const c10::Storage& to, const c10::Storage& from, uint64_t size) {
    if (size == 0) return;
    destinations.push_back(BytesOf(to, size));
    sources.push_back(BytesOf(from, size));
  }
  void Run() const {
    if (!sources.empty()) at::_foreach_copy_(destinations, sources);
  }

  std::vector<at::Tensor> destinations;
  std::vector<at::Tensor> sources;
};

}  // namespace

Graph::Graph(Context& context, GraphSpec spec)
    : context_(context),
      spec_(std::move(spec)),
      accesses_(spec_.inputs.size()) {
  try {
    Translated([&] { Prepare(); });
  } catch (const Error& error) {
    error_ = error;
    std::ranges::fill(accesses_, Access{.written = true});
  }
}

void Graph::Prepare() {
  for (const OperationSpec& operation : spec_.operations) {
    operations_.push_back(std::make_unique<Operation>(context_, operation));
  }
  const size_t inputs = spec_.inputs.size();
  sizes_ = {0};
  sizes_.insert(sizes_.end(), spec_.inputs.begin(), spec_.inputs.end());
  std::vector<size_t> last_use(sizes_.size());
  for (size_t i = 0; const GraphSpec::Step& step : spec_.steps) {
    TORCH_CHECK_VALUE(
        step.operation <= operations_.size() &&
            step.buffers.size() ==
                (step.operation == 0
                     ? 0
                     : operations_[step.operation - 1]->accesses().size()),
        "the graph's call ", i, " does not fit its operation");
    for (size_t j = 0; const uint32_t buffer : step.buffers) {
      TORCH_CHECK_VALUE(buffer > 0 && buffer < sizes_.size(),
                        "the graph has no buffer ", buffer, " at its call ", i);
      last_use[buffer] = i;
      const bool written =
          operations_[step.operation - 1]->accesses()[j++].written;
      if (written && buffer <= inputs) accesses_[buffer - 1].written = true;
    }
    sizes_.insert(sizes_.end(), step.sizes.begin(), step.sizes.end());
    last_use.resize(sizes_.size(), i++);
  }
  for (const uint32_t output : spec_.outputs) {
    TORCH_CHECK_VALUE(
        output > inputs && output < sizes_.size() &&
            last_use[output] != SIZE_MAX,
        "the graph's outputs have to be different ones of its calls'");
    last_use[output] = SIZE_MAX;
  }
  frees_.resize(spec_.steps.size());
  for (uint32_t buffer = inputs + 1; buffer < sizes_.size(); ++buffer) {
    if (last_use[buffer] != SIZE_MAX)
      frees_[last_use[buffer]].push_back(buffer);
  }
  uint64_t live = 0;
  for (size_t i = 0; i < spec_.steps.size(); ++i) {
    for (const uint64_t size : spec_.steps[i].sizes) live += size;
    peak_bytes_ = std::max(peak_bytes_, live);
    for (const uint32_t buffer : frees_[i]) live -= sizes_[buffer];
  }
}

void Graph::Call(std::span<const Input> inputs, const Variables& /*variables*/,
                 Results& results, Report* report) {
  if (error_) throw Error(*error_);
  Translated([&] {
    TORCH_CHECK_VALUE(!report, "a graph does not report");
    Storages storages;
    storages.reserve(inputs.size());
    for (const Input& input : inputs) {
      const uint64_t size = spec_.inputs[storages.size()];
      TORCH_CHECK_INDEX(
          size == 0 ||
              (input.offset <= input.size && size <= input.size - input.offset),
          "the graph's input ", storages.size() + 1, " is outside its buffer");
      storages.push_back(BorrowedStorage(input.data + input.offset, size,
                                         /*resizable=*/false));
    }
    for (const c10::Storage& output : Run(storages)) {
      results.AddOutput(output.mutable_data());
    }
  });
}

Graph::Storages Graph::Run(const Storages& inputs) {
  if (!capturable_) return Interpret(inputs);
  if (NoteMoves(inputs)) replay_.reset();
  if (checked_settings_ != context_.settings_version) {
    replay_.reset();
    Storages outputs;
    capturable_ = context_.backend->RunAndCheckCapturable(
        [&] { outputs = Interpret(inputs); });
    checked_settings_ = context_.settings_version;
    return outputs;
  }
  if (OverlapsStaged(inputs)) return Interpret(inputs);
  if (!replay_ && IsWorthCapturing()) Capture(inputs);
  capturable_ = replay_.has_value();
  return replay_ ? RunReplay(inputs) : Interpret(inputs);
}

Graph::Storages Graph::Interpret(const Storages& inputs) {
  Storages buffers(1);
  buffers.reserve(sizes_.size());
  buffers.insert(buffers.end(), inputs.begin(), inputs.end());
  for (size_t i = 0; i < spec_.steps.size(); ++i) {
    const GraphSpec::Step& step = spec_.steps[i];
    if (step.operation == 0) {
      for (const uint64_t size : step.sizes)
        buffers.push_back(NewStorage(size));
    } else {
      Operation::Storages arguments;
      for (const uint32_t buffer : step.buffers)
        arguments.push_back(buffers[buffer]);
      const c10::SmallVector<std::string_view, 4> data(step.data.begin(),
                                                       step.data.end());
      const Operation::Storages outputs = operations_[step.operation - 1]->Run(
          arguments, step.offsets, {step.numbers, step.integers, data},
          nullptr);
      TORCH_CHECK_VALUE(
          std::ranges::equal(outputs, step.sizes, std::greater_equal(),
                             &c10::Storage::nbytes),
          "the graph's call ", i, " has other outputs than its operation");
      buffers.insert(buffers.end(), outputs.begin(), outputs.end());
    }
    for (const uint32_t buffer : frees_[i]) buffers[buffer] = {};
  }
  Storages outputs;
  for (const uint32_t output : spec_.outputs)
    outputs.push_back(buffers[output]);
  return outputs;
}

bool Graph::NoteMoves(const Storages& inputs) {
  bool moved = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i == addresses_.size()) addresses_.push_back(inputs[i].data());
    if (addresses_[i] && addresses_[i] != inputs[i].data()) {
      addresses_[i] = nullptr;
      moved = true;
    }
  }
  return moved;
}

bool Graph::OverlapsStaged(const Storages& inputs) const {
  const auto start = [&](size_t i) {
    return reinterpret_cast<uintptr_t>(inputs[i].data());
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (addresses_[i]) continue;
    for (size_t j = 0; j < inputs.size(); ++j) {
      if (j != i && (accesses_[i].written || accesses_[j].written) &&
          start(i) < start(j) + spec_.inputs[j] &&
          start(j) < start(i) + spec_.inputs[i]) {
        return true;
      }
    }
  }
  return false;
}

bool Graph::IsWorthCapturing() const {
  uint64_t copied = 0;
  for (size_t i = 0; i < addresses_.size(); ++i) {
    if (!addresses_[i])
      copied += spec_.inputs[i] * (accesses_[i].written ? 2 : 1);
  }
  for (const uint32_t output : spec_.outputs) copied += sizes_[output];
  // A replay's memory stays taken between runs.
  const uint64_t free =
      std::min(context_.backend->FreeBytes(), Heap::Get().pool().Available());
  return copied <= kCopiedBytesPerStep * spec_.steps.size() &&
         copied + peak_bytes_ <= free / 8;
}

void Graph::Capture(const Storages& inputs) {
  Replay replay{.staged = Storages(inputs.size())};
  Storages fixed = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!addresses_[i])
      fixed[i] = replay.staged[i] = NewStorage(spec_.inputs[i]);
  }
  replay.launch =
      context_.backend->Capture([&] { replay.outputs = Interpret(fixed); });
  if (replay.launch) replay_ = std::move(replay);
}

Graph::Storages Graph::RunReplay(const Storages& inputs) const {
  Copies before;
  Copies after;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const c10::Storage& staged = replay_->staged[i];
    if (!staged) continue;
    before.Add(staged, inputs[i], spec_.inputs[i]);
    if (accesses_[i].written) after.Add(inputs[i], staged, spec_.inputs[i]);
  }
  Storages outputs;
  for (size_t i = 0; i < spec_.outputs.size(); ++i) {
    const uint64_t size = sizes_[spec_.outputs[i]];
    after.Add(outputs.emplace_back(NewStorage(size)), replay_->outputs[i],
              size);
  }
  before.Run();
  replay_->launch();
  after.Run();
  return outputs;
}

}  // namespace farshore::pytorch
