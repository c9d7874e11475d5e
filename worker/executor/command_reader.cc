#include "worker/executor/command_reader.h"

#include <thread>
#include <utility>

#include "common/threads/polling.h"

namespace farshore {
namespace {

// A shorter command is over before the second thread could have helped.
constexpr int kLongCommandOps = 16;

}  // namespace

CommandReader::CommandReader(MessageRing& ring,
                             const std::atomic<bool>& polling)
    : ring_(ring), polling_(polling) {
  std::thread(&CommandReader::DecodeAhead, this).detach();
}

bool CommandReader::Readable() { return Recall() || ring_.Readable(); }

bool CommandReader::SleepUntilReadable(absl::Duration timeout) {
  return Recall() || ring_.SleepUntilReadable(timeout);
}

const internal::v1::Command* CommandReader::Next() {
  if (Recall()) {
    std::swap(current_, spare_);
    state_ = State::kIdle;
  } else {
    DecodeInto(*current_);
  }
  const internal::v1::Command* command = current_->command;
  if (command && command->ops_size() >= kLongCommandOps && polling_) {
    state_ = State::kWanted;
    ++requests_;
    requests_.notify_one();
  }
  return command;
}

void CommandReader::DecodeInto(Slot& slot) {
  slot.arena.Reset();
  auto* command =
      google::protobuf::Arena::Create<internal::v1::Command>(&slot.arena);
  slot.command = ring_.Read(*command, SIZE_MAX) ? command : nullptr;
}

bool CommandReader::Recall() {
  State state = state_;
  if (state == State::kWanted &&
      state_.compare_exchange_strong(state, State::kIdle)) {
    return false;
  }
  if (state == State::kIdle) return false;
  for (PollWindow window(polling_);
       state_ == State::kDecoding && window.Continue();) {
  }
  state_.wait(State::kDecoding);
  return true;
}

void CommandReader::DecodeAhead() {
  for (uint32_t seen = 0;;) {
    requests_.wait(seen);
    seen = requests_;
    for (PollWindow window(polling_); window.Continue();) {
      if (state_ != State::kWanted || !ring_.Readable()) continue;
      State wanted = State::kWanted;
      if (!state_.compare_exchange_strong(wanted, State::kDecoding)) continue;
      DecodeInto(*spare_);
      state_ = State::kDecoded;
      state_.notify_one();
      window = PollWindow(polling_);
    }
  }
}

}  // namespace farshore
