#ifndef FARSHORE_WORKER_EXECUTOR_CHANNEL_H_
#define FARSHORE_WORKER_EXECUTOR_CHANNEL_H_

// How a worker and an executor talk: two rings of bytes in shared memory, each
// with a socket that wakes a sleeper and tells of the other side's death. While
// both sides poll, a message costs no system call.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "common/os/file.h"
#include "google/protobuf/message_lite.h"
#include "protocol/limits.h"

namespace farshore {

struct Ring {
  static constexpr size_t kBytes = kMiB;

  // Bytes in all, so far.
  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> read;
  alignas(64) std::atomic<bool> reader_asleep;
  alignas(64) std::atomic<bool> writer_asleep;
  alignas(64) std::array<char, kBytes> data;
};

// All zeros at first.
struct SharedMemory {
  static constexpr uint32_t kSlots = 32;

  Ring commands;
  Ring replies;
  // Whether both sides may poll before they sleep. The worker decides.
  std::atomic<bool> polling;
  // Where large data waits for the device, or for the network. The executor
  // pins it, and the worker hands it out.
  alignas(4096) std::array<std::array<char, kPieceBytes>, kSlots> slots;
};

// The descriptors that an executor is started with.
inline constexpr int kSharedMemoryFd = 3;
inline constexpr int kCommandBellFd = 4;
inline constexpr int kReplyBellFd = 5;

// One end of a ring, for either writing or reading messages of any size.
// Whatever the other side does to the ring, this end stays inside it. Not
// thread-safe.
class MessageRing {
 public:
  MessageRing(Ring& ring, const std::atomic<bool>& polling, UniqueFd bell)
      : ring_(ring), polling_(polling), bell_(std::move(bell)) {}

  // Blocks while the ring is full. False if the other side is gone.
  bool Write(const google::protobuf::MessageLite& message);
  // Whether Write would return at once.
  bool HasRoomFor(const google::protobuf::MessageLite& message) const;

  // Blocks for a message. False if the other side is gone or talks nonsense.
  bool Read(google::protobuf::MessageLite& message, size_t max_bytes);
  // Whether a message has begun to arrive.
  bool Readable() const { return Filled() > 0; }
  // Sleeps until Read has something to say. False if `timeout` passes first.
  bool SleepUntilReadable(absl::Duration timeout);

 private:
  enum class Woken : uint8_t { kReady, kTimedOut, kHungUp };

  size_t Filled() const;
  size_t Room() const;
  bool ReadBytes(std::span<char> into);
  template <typename Ready>
  bool Await(std::atomic<bool>& asleep, const Ready& ready);
  template <typename Ready>
  Woken Sleep(std::atomic<bool>& asleep, const Ready& ready,
              absl::Duration timeout);
  void Wake(std::atomic<bool>& asleep);

  Ring& ring_;
  const std::atomic<bool>& polling_;
  const UniqueFd bell_;
  // This end's own copy of `written` or `read`.
  uint64_t position_ = 0;
  // Reused, so that a message costs no allocation.
  std::string buffer_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_CHANNEL_H_
