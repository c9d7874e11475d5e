#ifndef FARSHORE_WORKER_EXECUTOR_COMMAND_READER_H_
#define FARSHORE_WORKER_EXECUTOR_COMMAND_READER_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "farshore/internal/v1/executor.pb.h"
#include "google/protobuf/arena.h"
#include "worker/executor/channel.h"

namespace farshore {

// Decodes commands for the thread that drives the device. While that thread
// runs a long command, and there are cores to spare, a second thread decodes
// the next. Otherwise the caller decodes, since a hand-off would take longer.
//
// For one caller. Must live as long as the process.
class CommandReader {
 public:
  CommandReader(MessageRing& ring, const std::atomic<bool>& polling);

  // Whether a command has begun to arrive.
  bool Readable();
  // As MessageRing's.
  bool SleepUntilReadable(absl::Duration timeout);
  // Blocks for a command, which is valid until the next call. Null if the
  // worker is gone.
  const internal::v1::Command* Next();

 private:
  // Says which thread may use the ring and the spare slot: the decoding thread
  // in kDecoding, and the caller in kIdle and kDecoded.
  enum class State : uint8_t { kIdle, kWanted, kDecoding, kDecoded };

  struct Slot {
    std::vector<char> block = std::vector<char>(256 * kKiB);
    google::protobuf::Arena arena{block.data(), block.size()};
    const internal::v1::Command* command = nullptr;
  };

  void DecodeInto(Slot& slot);
  // Takes the ring back from the second thread. True if it decoded a command.
  bool Recall();
  void DecodeAhead();

  MessageRing& ring_;
  const std::atomic<bool>& polling_;
  std::array<Slot, 2> slots_;
  Slot* current_ = slots_.data();
  Slot* spare_ = &slots_[1];
  std::atomic<State> state_ = State::kIdle;
  // Counts the changes to kWanted. The second thread sleeps on it.
  std::atomic<uint32_t> requests_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_COMMAND_READER_H_
