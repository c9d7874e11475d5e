#ifndef FARSHORE_CLIENT_CPP_BYTES_H_
#define FARSHORE_CLIENT_CPP_BYTES_H_

#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

namespace farshore::client {

template <typename Range>
concept PlainArray =
    std::ranges::contiguous_range<Range> &&
    std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>;

// NOLINTBEGIN(google-explicit-constructor)

// The memory of any vector, array, span or string of plain values, borrowed.
class Bytes {
 public:
  template <PlainArray Range>
  Bytes(const Range& values)
      : view_(reinterpret_cast<const char*>(std::ranges::data(values)),
              std::span(values).size_bytes()) {}

  std::string_view view() const { return view_; }

 private:
  std::string_view view_;
};

// Like Bytes, but writable.
class MutableBytes {
 public:
  template <PlainArray Range>
  MutableBytes(Range&& values)
      : span_(reinterpret_cast<char*>(std::ranges::data(values)),
              std::span(values).size_bytes()) {}

  std::span<char> span() const { return span_; }

 private:
  std::span<char> span_;
};

// NOLINTEND(google-explicit-constructor)

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_BYTES_H_
