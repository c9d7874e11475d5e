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
  // In this order, since another thread may read in between.
  const uint64_t position = position_;
  return std::min<uint64_t>(ring_.written.load() - position, Ring::kBytes);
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

std::optional<bool> MessageRing::ReadIfWhole(
    google::protobuf::MessageLite& message) {
  const size_t filled = Filled();
  Length length = 0;
  if (filled < sizeof length) return std::nullopt;
  Peek(0, {reinterpret_cast<char*>(&length), sizeof length});
  if (filled - sizeof length < length) return std::nullopt;
  buffer_.resize(length);
  Peek(sizeof length, buffer_);
  Consume(sizeof length + length);
  return message.ParseFromString(buffer_);
}

bool MessageRing::ReadBytes(std::span<char> into) {
  while (!into.empty()) {
    if (!Await(ring_.reader_asleep, [&] { return Readable(); })) return false;
    const size_t count = std::min(into.size(), Filled());
    Peek(0, into.first(count));
    Consume(count);
    into = into.subspan(count);
  }
  return true;
}

void MessageRing::Peek(size_t skip, std::span<char> into) const {
  const size_t at = (position_ + skip) % Ring::kBytes;
  const size_t before_wrap = std::min(into.size(), Ring::kBytes - at);
  std::copy_n(&ring_.data[at], before_wrap, into.begin());
  std::copy_n(ring_.data.begin(), into.size() - before_wrap,
              into.subspan(before_wrap).begin());
}

void MessageRing::Consume(size_t count) {
  ring_.read.store(position_ += count);
  Wake(ring_.writer_asleep);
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
      hung_up_ = true;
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
