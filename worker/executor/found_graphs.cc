#include "worker/executor/found_graphs.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/types/span.h"

namespace farshore {
namespace {

// A shorter graph saves too little, and a longer one gains nothing more.
constexpr size_t kMinWindow = 4;
constexpr size_t kMaxWindow = 48;
// Recording costs about as much as three plain runs.
constexpr int kSightingsToRecord = 4;
constexpr int kSightingsAfterFailure = 64;
constexpr size_t kMaxFoundGraphs = 256;
// A graph keeps its place until it has gone unused for this many windows, so
// that a loop with more windows than fit does not record in every round.
constexpr uint64_t kStaleAfterWindows = 16 * kMaxFoundGraphs;

bool IsPlainLaunch(const v1::Op& op) {
  const v1::ProgramExec& exec = op.program_exec();
  return op.has_program_exec() && !exec.timed() && !exec.flush_cache() &&
         !exec.cooperative() && exec.cluster().empty() &&
         std::ranges::count(exec.groups(), 0U) == 0 &&
         std::ranges::none_of(exec.args(), [](const v1::Arg& arg) {
           return arg.has_texture() || arg.has_tensor_map();
         });
}

// Where a client's batches end depends on timing. So a long run is cut before
// the program with the lowest number nearby, which gives a loop the same
// windows wherever its batch began.
size_t WindowSize(FoundGraphs::Ops ops) {
  size_t run = 0;
  while (run < ops.size() && run <= kMaxWindow && IsPlainLaunch(*ops[run])) {
    ++run;
  }
  if (run <= kMaxWindow) return run;
  size_t cut = kMaxWindow;
  for (size_t i = kMaxWindow - 1; i >= kMaxWindow / 3; --i) {
    if (ops[i]->program_exec().program() < ops[cut]->program_exec().program()) {
      cut = i;
    }
  }
  return cut;
}

uint64_t HashOfArgument(const v1::Arg& arg) {
  return absl::HashOf(arg.buffer(), arg.offset(), arg.size(), arg.i32(),
                      arg.u32(), arg.i64(), arg.u64(), arg.f32(), arg.f64(),
                      arg.raw(), arg.integer(), arg.number());
}

// Whether two launches differ at most in their grids and arguments.
bool HaveSameKernel(const Work& a, const Work& b) {
  const auto& left = std::get<Launch>(a);
  const auto& right = std::get<Launch>(b);
  return left.program == right.program && left.threads == right.threads &&
         left.shared_memory == right.shared_memory;
}

}  // namespace

FoundGraphs::Window FoundGraphs::TryReplay(
    Ops ops, absl::FunctionRef<void(const Program&)> on_launch) {
  const Ops window = ops.first(WindowSize(ops));
  const Window plain{.size = std::max<size_t>(window.size(), 1)};
  if (window.size() < kMinWindow) return plain;
  ++windows_;
  const uint64_t key = KeyOf(window);
  if (!(found_.contains(key) || IsDue(key)) || !Resolve(window)) return plain;

  Found& found = found_[key];
  found.last_used = windows_;
  if (!found.graph) {
    found.graph = device_.Record(wanted_, /*orders=*/{}).value_or(nullptr);
    found.steps = wanted_;
  }
  if (found.graph && Patch(found)) {
    for (const Work& step : found.steps) {
      on_launch(*std::get<Launch>(step).program);
    }
    if (found.graph->Run().ok()) {
      replayed_launches_ += window.size();
      return {.size = window.size(), .replayed = true};
    }
  }
  BackOff(key);
  return plain;
}

void FoundGraphs::Forget(const Program& program) {
  absl::erase_if(found_, [&](auto& entry) {
    const bool uses = std::ranges::any_of(entry.second.steps, [&](auto& step) {
      return std::get<Launch>(step).program == &program;
    });
    if (uses) timeline_.Retire(std::move(entry.second.graph));
    return uses;
  });
}

uint64_t FoundGraphs::KeyOf(Ops window) const {
  const bool patchable = device_.patches_graphs();
  uint64_t key = 0;
  for (const v1::Op* op : window) {
    const v1::ProgramExec& exec = op->program_exec();
    key = absl::HashOf(key, exec.program(), exec.shared_memory(),
                       absl::MakeConstSpan(exec.threads()));
    if (patchable) continue;
    key = absl::HashOf(key, absl::MakeConstSpan(exec.groups()));
    for (const v1::Arg& arg : exec.args()) {
      key = absl::HashOf(key, HashOfArgument(arg));
    }
  }
  return key;
}

bool FoundGraphs::IsDue(uint64_t key) {
  Sightings& seen = sightings_[key % sightings_.size()];
  if (seen.key != key) seen = {.key = key};
  if (++seen.count < kSightingsToRecord) return false;
  seen.count = 0;
  return MakeRoom();
}

bool FoundGraphs::MakeRoom() {
  if (found_.size() < kMaxFoundGraphs) return true;
  const auto oldest = std::ranges::min_element(
      found_, {}, [](const auto& entry) { return entry.second.last_used; });
  if (windows_ - oldest->second.last_used < kStaleAfterWindows) return false;
  timeline_.Retire(std::move(oldest->second.graph));
  found_.erase(oldest);
  return true;
}

bool FoundGraphs::Resolve(Ops window) {
  wanted_.clear();
  for (const v1::Op* op : window) {
    absl::StatusOr<Work> launch = objects_.ToWork(*op);
    if (!launch.ok()) return false;
    wanted_.push_back(*std::move(launch));
  }
  return true;
}

bool FoundGraphs::Patch(Found& found) {
  // Two windows may have the same key by chance.
  if (!std::ranges::equal(found.steps, wanted_, HaveSameKernel)) return false;
  for (size_t i = 0; i < wanted_.size(); ++i) {
    if (found.steps[i] == wanted_[i]) continue;
    if (!found.graph->Replace(i, wanted_[i]).value_or(false)) return false;
    found.steps[i] = std::move(wanted_[i]);
  }
  return true;
}

void FoundGraphs::BackOff(uint64_t key) {
  timeline_.Retire(std::move(found_.extract(key).mapped().graph));
  sightings_[key % sightings_.size()] = {
      .key = key, .count = kSightingsToRecord - kSightingsAfterFailure};
}

}  // namespace farshore
