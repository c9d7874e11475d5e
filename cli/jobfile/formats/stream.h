#ifndef FARSHORE_CLI_JOBFILE_FORMATS_STREAM_H_
#define FARSHORE_CLI_JOBFILE_FORMATS_STREAM_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "cli/jobfile/formats/array.h"
#include "common/os/file.h"

namespace farshore::cli {

// A known number of bytes, which are read once and in order.
class ByteStream {
 public:
  // Fills the span, and returns a smaller count only at the end.
  using Reader = absl::AnyInvocable<absl::StatusOr<size_t>(std::span<char>)>;

  static ByteStream Of(std::string bytes);
  // The next `size` bytes of `file`.
  static ByteStream Of(UniqueFd file, uint64_t size);
  ByteStream(uint64_t size, Reader read)
      : left_(size), read_(std::move(read)) {}

  uint64_t left() const { return left_; }
  // The next `most` bytes, or all that are left.
  absl::StatusOr<std::string> Take(uint64_t most);

 private:
  uint64_t left_;
  // Null if the bytes are in `held_`.
  Reader read_;
  std::string held_;
};

// An array whose elements need not be in memory all at once.
struct ArrayStream {
  static ArrayStream Of(Array array);
  absl::StatusOr<Array> ReadAll() &&;

  Layout layout;
  ByteStream data;
};

using PieceSink = absl::FunctionRef<absl::Status(std::string_view)>;

// One of the arrays of a file that is being written.
struct NamedArray {
  std::string name;
  Layout layout;
  // Passes all the elements to the sink, in order.
  absl::AnyInvocable<absl::Status(PieceSink) const> send;
};

// The index among `names` of the array that `key` names. An empty key stands
// for a file's only array.
absl::StatusOr<size_t> ChooseArray(std::span<const std::string> names,
                                   std::string_view key);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_JOBFILE_FORMATS_STREAM_H_
