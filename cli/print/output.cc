#include "cli/print/output.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <memory>
#include <utility>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "common/clock.h"
#include "common/names.h"
#include "common/text.h"
#include "google/protobuf/json/json.h"

namespace farshore::cli {

namespace {

constexpr std::string_view kClearLine = "\r\033[K";

bool OnTerminal() { return isatty(STDERR_FILENO) != 0; }

// In characters, not bytes.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text,
                               [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string OnOneLine(std::string_view text) {
  std::string line;
  while (!text.empty()) {
    // The C1 controls, U+0080 to U+009F, in UTF-8.
    const bool c1 =
        text.size() > 1 && text[0] == '\xC2' && (text[1] & 0xE0) == 0x80;
    const std::string_view next = text.substr(0, c1 ? 2 : 1);
    if (c1 || absl::ascii_iscntrl(text[0])) {
      line += absl::CHexEscape(next);
    } else {
      line += next;
    }
    text.remove_prefix(next.size());
  }
  return line;
}

void PrintTable(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = OnOneLine(row[i]);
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
      {"DEVICE", "API", "NAME", "ARCHITECTURE", "MEMORY", "DRIVER", "PYTORCH"}};
  for (const v1::Device& device : devices) {
    const bool on_cpu = device.api() != v1::API_CUDA;
    rows.push_back(
        {device.id(), NameOf(device.api()), device.name(),
         device.architecture(), FormatBytes(device.memory()), device.driver(),
         device.pytorch().empty()
             ? "none"
             : absl::StrCat(device.pytorch(), on_cpu ? ", on the CPU" : "")});
  }
  PrintTable(rows);
}

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", FromTimestamp(time),
                          absl::LocalTimeZone());
}

StatusLine::~StatusLine() {
  if (!shown_.empty() && OnTerminal()) std::cerr << kClearLine;
}

void StatusLine::Show(const std::string& text, bool now) {
  if (text == shown_ || (!now && MonotonicNow() < next_)) return;
  const bool terminal = OnTerminal();
  next_ =
      MonotonicNow() + (terminal ? absl::Milliseconds(200) : absl::Seconds(3));
  shown_ = text;
  std::cerr << absl::StrCat(terminal ? kClearLine : "", text,
                            terminal ? "" : "\n");
}

client::Progress ProgressOf(std::string label) {
  return [label = std::move(label), line = std::make_shared<StatusLine>(),
          start = MonotonicNow()](uint64_t done, uint64_t total) {
    const double seconds =
        std::max(absl::ToDoubleSeconds(MonotonicNow() - start), 1e-3);
    const auto rate =
        static_cast<uint64_t>(static_cast<double>(done) / seconds);
    const std::string share =
        total > 0 ? absl::StrFormat(" of %s (%d%%)", FormatBytes(total),
                                    100 * done / total)
                  : "";
    line->Show(absl::StrFormat("%s: %s%s, %s/s", label, FormatBytes(done),
                               share, FormatBytes(rate)));
  };
}

}  // namespace farshore::cli
