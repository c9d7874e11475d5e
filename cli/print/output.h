#ifndef FARSHORE_CLI_PRINT_OUTPUT_H_
#define FARSHORE_CLI_PRINT_OUTPUT_H_

#include <string>
#include <vector>

#include "client/cpp/options.h"
#include "common/clock.h"
#include "farshore/v1/device.pb.h"
#include "google/protobuf/message.h"

namespace farshore::cli {

// Prints rows in aligned columns. The first row has the headings.
void PrintTable(const std::vector<std::vector<std::string>>& rows);

void PrintJson(const google::protobuf::Message& message);

void PrintDevices(const std::vector<v1::Device>& devices);

// Such as "2026-01-31 12:00:00".
std::string LocalTime(const google::protobuf::Timestamp& time);

// Shows how some work stands on standard error, once it has taken a second: in
// one line on a terminal, else in a line every few seconds.
class StatusLine {
 public:
  ~StatusLine();

  // Without `now`, it may pass `text` over.
  void Show(const std::string& text, bool now = false);

 private:
  absl::Time next_ = MonotonicNow() + absl::Seconds(1);
  std::string shown_;
};

// Reports a transfer in such a line. A total of 0 is unknown.
client::Progress ProgressOf(std::string label);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_PRINT_OUTPUT_H_
