#include "worker/executor/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string_view>

#include "common/threads/polling.h"

namespace farshore {
namespace {

// The prefix of each message.
using Length = uint32_t;

}  // namespace

size_t MessageRing::Filled() const {
  return std::min<uint64_t>(ring_.written.load() - position_, Ring::kBytes);
}

size_t MessageRing::Room() const {
  return Ring::kBytes -
         std::min<uint64_t>(position_ - ring_.read.load(), Ring::kBytes);
}

bool MessageRing::HasRoomFor(
    const google::protobuf::MessageLite& message) const {
  return sizeof(Length) + message.ByteSizeLong() <= Room();
}

bool MessageRing::Write(const google::protobuf::MessageLite& message) {
  buffer_.resize(sizeof(Length));
  if (!message.AppendToString(&buffer_)) return false;
  const auto length = static_cast<Length>(buffer_.size() - sizeof(Length));
  std::memcpy(buffer_.data(), &length, sizeof length);
  for (std::string_view rest = buffer_; !rest.empty();) {
    if (!Await(ring_.writer_asleep, [&] { return Room() > 0; })) return false;
    const size_t at = position_ % Ring::kBytes;
    const size_t count =
        rest.copy(&ring_.data[at], std::min(Room(), Ring::kBytes - at));
    rest.remove_prefix(count);
    ring_.written.store(position_ += count);
    Wake(ring_.reader_asleep);
  }
  return true;
}

bool MessageRing::Read(google::protobuf::MessageLite& message,
                       size_t max_bytes) {
  Length length = 0;
  if (!ReadBytes({reinterpret_cast<char*>(&length), sizeof length}) ||
      length > max_bytes) {
    return false;
  }
  buffer_.resize(length);
  return ReadBytes(buffer_) && message.ParseFromString(buffer_);
}

bool MessageRing::ReadBytes(std::span<char> into) {
  while (!into.empty()) {
    if (!Await(ring_.reader_asleep, [&] { return Readable(); })) return false;
    const size_t at = position_ % Ring::kBytes;
    const size_t count = std::min({into.size(), Filled(), Ring::kBytes - at});
    std::memcpy(into.data(), &ring_.data[at], count);
    into = into.subspan(count);
    ring_.read.store(position_ += count);
    Wake(ring_.writer_asleep);
  }
  return true;
}

bool MessageRing::SleepUntilReadable(absl::Duration timeout) {
  return Sleep(
             ring_.reader_asleep, [&] { return Readable(); }, timeout) !=
         Woken::kTimedOut;
}

template <typename Ready>
bool MessageRing::Await(std::atomic<bool>& asleep, const Ready& ready) {
  if (ready()) return true;
  for (PollWindow window(polling_); window.Continue();) {
    if (ready()) return true;
  }
  return Sleep(asleep, ready, absl::InfiniteDuration()) == Woken::kReady;
}

// The sleeper sets its flag and then looks at the ring; the waker changes the
// ring and then looks at the flag. Both are sequentially consistent, so one of
// them sees the other.
template <typename Ready>
MessageRing::Woken MessageRing::Sleep(std::atomic<bool>& asleep,
                                      const Ready& ready,
                                      absl::Duration timeout) {
  const int timeout_ms =
      timeout == absl::InfiniteDuration()
          ? -1
          : static_cast<int>(absl::ToInt64Milliseconds(timeout));
  Woken woken = Woken::kReady;
  for (asleep.store(true); woken == Woken::kReady && !ready();
       asleep.store(true)) {
    pollfd bell{.fd = bell_.get(), .events = POLLIN};
    std::array<char, 64> rings{};
    if (TEMP_FAILURE_RETRY(poll(&bell, 1, timeout_ms)) == 0) {
      woken = Woken::kTimedOut;
    } else if (TEMP_FAILURE_RETRY(
                   read(bell_.get(), rings.data(), rings.size())) <= 0 &&
               !ready()) {
      woken = Woken::kHungUp;
    }
  }
  asleep.store(false);
  return woken;
}

void MessageRing::Wake(std::atomic<bool>& asleep) {
  if (asleep.load() && asleep.exchange(false)) {
    send(bell_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  }
}

}  // namespace farshore
