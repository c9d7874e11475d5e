#include "client/cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "common/clock.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"
#include "worker/inventory.h"

namespace farshore::cli {

namespace {

class ProgressLine {
 public:
  explicit ProgressLine(std::string label) : label_(std::move(label)) {}
  ~ProgressLine() {
    if (shown_ && terminal_) std::cerr << kClearLine;
  }

  void Show(uint64_t done, uint64_t total) {
    const absl::Time now = MonotonicNow();
    if (now < next_) return;
    next_ = now + (terminal_ ? absl::Milliseconds(200) : absl::Seconds(3));
    shown_ = true;
    const auto rate = static_cast<uint64_t>(
        static_cast<double>(done) / absl::ToDoubleSeconds(now - start_));
    const std::string share =
        total > 0 ? absl::StrFormat(" of %s (%d%%)", FormatBytes(total),
                                    100 * done / total)
                  : "";
    std::cerr << absl::StrFormat(
        "%s%s: %s%s, %s/s%s", terminal_ ? kClearLine : "", label_,
        FormatBytes(done), share, FormatBytes(rate), terminal_ ? "" : "\n");
  }

 private:
  static constexpr std::string_view kClearLine = "\r\033[K";

  const std::string label_;
  const bool terminal_ = isatty(STDERR_FILENO) != 0;
  const absl::Time start_ = MonotonicNow();
  absl::Time next_ = start_ + absl::Seconds(1);
  bool shown_ = false;
};

// In characters, not bytes.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

void PrintTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], Width(row[i]));
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line.append(row[i]).append(widths[i] + 2 - Width(row[i]), ' ');
    }
    std::cout << absl::StripTrailingAsciiWhitespace(line) << "\n";
  }
}

void PrintJson(const google::protobuf::Message& message) {
  std::string json;
  ABSL_CHECK_OK(google::protobuf::json::MessageToJsonString(
      message, &json,
      {.add_whitespace = true, .always_print_fields_with_no_presence = true}));
  std::cout << json;
}

void PrintDevices(const std::vector<v1::Device>& devices) {
  std::vector<std::vector<std::string>> rows = {
      {"DEVICE", "API", "NAME", "ARCHITECTURE", "MEMORY", "DRIVER"}};
  for (const v1::Device& device : devices) {
    rows.push_back({device.id(), ApiName(device.api()), device.name(),
                    device.architecture(), FormatBytes(device.memory()),
                    device.driver()});
  }
  PrintTable(rows);
}

client::Progress ProgressOf(std::string label) {
  return [line = std::make_shared<ProgressLine>(std::move(label))](
             uint64_t done, uint64_t total) { line->Show(done, total); };
}

}  // namespace farshore::cli
