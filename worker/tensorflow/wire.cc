#include "worker/tensorflow/wire.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iterator>
#include <span>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/threads/wait.h"

namespace farshore::model {
namespace {

// Sends `bytes` if Byte is const, and otherwise receives into them.
template <typename Byte>
absl::Status Transfer(int socket, std::span<Byte> bytes,
                      Message::Waiting waiting) {
  constexpr bool kSends = std::is_const_v<Byte>;
  while (!bytes.empty()) {
    ssize_t moved = 0;
    if constexpr (kSends) {
      moved =
          send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    } else {
      moved = recv(socket, bytes.data(), bytes.size(), MSG_DONTWAIT);
    }
    if (moved > 0) {
      bytes = bytes.subspan(moved);
      continue;
    }
    if (moved == 0 || errno != EAGAIN) {
      return absl::UnavailableError("the other side is gone");
    }
    pollfd ready{socket, kSends ? POLLOUT : POLLIN, 0};
    if (poll(&ready, 1,
             static_cast<int>(absl::ToInt64Milliseconds(kStopCheckPeriod))) <
        1) {
      ABSL_RETURN_IF_ERROR(waiting());
    }
  }
  return absl::OkStatus();
}

}  // namespace

Message& Message::Add(std::string field) {
  fields_.push_back(std::move(field));
  return *this;
}

Message& Message::Add(int64_t number) {
  return Add(
      std::string(reinterpret_cast<const char*>(&number), sizeof number));
}

Message& Message::Add(HostTensor tensor) {
  return Add(tensor.dtype)
      .Add(std::move(tensor.shape))
      .Add(std::move(tensor.bytes))
      .Add(tensor.resource);
}

void Message::Append(Message rest) {
  std::ranges::move(rest.fields_, std::back_inserter(fields_));
}

std::string Message::TakeBytes() {
  if (fields_.empty()) return {};
  std::string field = std::move(fields_.front());
  fields_.pop_front();
  return field;
}

int64_t Message::TakeNumber() {
  const std::string field = TakeBytes();
  int64_t number = 0;
  std::memcpy(&number, field.data(), std::min(field.size(), sizeof number));
  return number;
}

size_t Message::TakeLength() {
  const auto length = static_cast<size_t>(TakeNumber());
  return std::min(length, fields_.size());
}

HostTensor Message::TakeTensor() {
  HostTensor tensor{.dtype = TakeNumber()};
  tensor.shape.resize(TakeLength());
  for (int64_t& size : tensor.shape) size = TakeNumber();
  tensor.bytes = TakeBytes();
  tensor.resource = TakeNumber();
  return tensor;
}

// The count of fields and their sizes come first, so that the receiver can
// refuse a message before it makes room for it.
absl::Status Message::Send(int socket, Waiting waiting) const {
  std::vector<uint64_t> sizes = {fields_.size()};
  for (const std::string& field : fields_) sizes.push_back(field.size());
  ABSL_RETURN_IF_ERROR(
      Transfer(socket, std::as_bytes(std::span(sizes)), waiting));
  for (const std::string& field : fields_) {
    ABSL_RETURN_IF_ERROR(Transfer(socket, std::span(field), waiting));
  }
  return absl::OkStatus();
}

absl::StatusOr<Message> Message::Receive(int socket, uint64_t max_bytes,
                                         Waiting waiting) {
  uint64_t room = max_bytes;
  const auto reserve = [&](uint64_t count, uint64_t each) {
    if (count > room / each) {
      return absl::ResourceExhaustedError(
          absl::StrCat("its results have more than ", max_bytes, " bytes"));
    }
    room -= count * each;
    return absl::OkStatus();
  };
  uint64_t count = 0;
  ABSL_RETURN_IF_ERROR(
      Transfer(socket, std::as_writable_bytes(std::span(&count, 1)), waiting));
  ABSL_RETURN_IF_ERROR(reserve(count, sizeof(std::string)));
  std::vector<uint64_t> sizes(count);
  ABSL_RETURN_IF_ERROR(
      Transfer(socket, std::as_writable_bytes(std::span(sizes)), waiting));
  Message message;
  for (const uint64_t size : sizes) {
    ABSL_RETURN_IF_ERROR(reserve(size, 1));
    ABSL_RETURN_IF_ERROR(Transfer(
        socket, std::span(message.fields_.emplace_back(size, '\0')), waiting));
  }
  return message;
}

}  // namespace farshore::model
