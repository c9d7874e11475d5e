#ifndef FARSHORE_CLI_PRINT_OUTPUT_H_
#define FARSHORE_CLI_PRINT_OUTPUT_H_

#include <string>
#include <string_view>
#include <vector>

#include "client/cpp/options.h"
#include "common/clock.h"
#include "farshore/v1/device.pb.h"
#include "google/protobuf/message.h"

namespace farshore::cli {

// Replaces control characters with escapes such as \n, so that another user's
// text can neither command the terminal nor pass for a line of its own.
std::string OnOneLine(std::string_view text);

// Prints rows in aligned columns, each cell OnOneLine. The first row has the
// headings.
void PrintTable(std::vector<std::vector<std::string>> rows);

void PrintJson(const google::protobuf::Message& message);

void PrintDevices(const std::vector<v1::Device>& devices);

// Such as "2026-01-31 12:00:00".
std::string LocalTime(const google::protobuf::Timestamp& time);

// Shows a status on standard error, once the work has taken a second. It
// rewrites one line on a terminal, and otherwise prints every few seconds.
class StatusLine {
 public:
  ~StatusLine();

  // Updates are rate-limited, so `text` may be skipped unless `now` is set.
  void Show(const std::string& text, bool now = false);

 private:
  absl::Time next_ = MonotonicNow() + absl::Seconds(1);
  std::string shown_;
};

// Reports a transfer in a StatusLine. A total of 0 means unknown.
client::Progress ProgressOf(std::string label);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_PRINT_OUTPUT_H_
