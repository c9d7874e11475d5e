#ifndef FARSHORE_WORKER_EXECUTOR_CHANNEL_H_
#define FARSHORE_WORKER_EXECUTOR_CHANNEL_H_

// The channel between a worker and an executor: two ring buffers in shared
// memory. Each has a socket as its doorbell, which wakes a sleeping peer and
// reveals its death. While both sides poll, a message costs no system call.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "common/os/file.h"
#include "google/protobuf/message_lite.h"
#include "protocol/limits.h"
#include "worker/executor/launch_notes.h"

namespace farshore {

struct Ring {
  static constexpr size_t kBytes = kMiB;

  // The total bytes written and read so far. They never wrap.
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
  LaunchNotes launches;
  // Staging slots for large copies between the network and the device. The
  // executor pins them, and the worker allocates them.
  alignas(4096) std::array<std::array<char, kPieceBytes>, kSlots> slots;
};

// The descriptors that an executor is started with.
inline constexpr int kSharedMemoryFd = 3;
inline constexpr int kCommandBellFd = 4;
inline constexpr int kReplyBellFd = 5;

// One end of a ring, for either writing or reading messages of any size. It
// never accesses memory outside the ring, even if the peer corrupts the
// counters. One thread at a time may write or read, but any may call Readable,
// and one may sleep while another calls ReadIfWhole.
class MessageRing {
 public:
  MessageRing(Ring& ring, const std::atomic<bool>& polling, UniqueFd bell)
      : ring_(ring), polling_(polling), bell_(std::move(bell)) {}

  // Blocks while the ring is full. False if the other side is gone.
  bool Write(const google::protobuf::MessageLite& message);
  // Whether Write would return at once.
  bool HasRoomFor(const google::protobuf::MessageLite& message) const;

  // Blocks for a message. False if the peer is gone, or the message is
  // malformed or too large.
  bool Read(google::protobuf::MessageLite& message, size_t max_bytes);
  // Like Read, but never blocks. Nothing unless a whole message has arrived.
  std::optional<bool> ReadIfWhole(google::protobuf::MessageLite& message);
  // Whether a message has begun to arrive.
  bool Readable() const { return Filled() > 0; }
  // Sleeps until data arrives or the peer hangs up. False after `timeout`.
  bool SleepUntilReadable(absl::Duration timeout);
  // Whether a sleep has found the peer gone.
  bool hung_up() const { return hung_up_; }

 private:
  enum class Woken : uint8_t { kReady, kTimedOut, kHungUp };

  size_t Filled() const;
  size_t Room() const;
  bool ReadBytes(std::span<char> into);
  // Copies bytes that have arrived, starting `skip` after the next unread one.
  void Peek(size_t skip, std::span<char> into) const;
  void Consume(size_t count);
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
  std::atomic<uint64_t> position_ = 0;
  bool hung_up_ = false;
  // Reused, so that a message costs no allocation.
  std::string buffer_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_EXECUTOR_CHANNEL_H_
