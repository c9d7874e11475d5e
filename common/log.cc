#include "common/log.h"

#include <unistd.h>

#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/log/absl_log.h"
#include "absl/log/globals.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/os/file.h"
#include "common/text.h"
#include "common/units.h"
#include "farshore/internal/v1/reports.pb.h"
#include "google/protobuf/json/json.h"

namespace farshore {
namespace {

constexpr size_t kMaxLineBytes = 48 * kKiB;

// The event that this thread is logging. Abseil's entries have only text.
thread_local const std::pair<LogSubject, std::string_view>* logged_event =
    nullptr;

class JsonLogSink final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    const auto [subject, message] =
        logged_event ? *logged_event
                     : std::pair(LogSubject(), entry.text_message());
    internal::v1::LogLine line;
    *line.mutable_time() = ToTimestamp(entry.timestamp());
    line.set_severity(
        absl::AsciiStrToLower(absl::LogSeverityName(entry.log_severity())));
    line.set_message(CleanText(message, kMaxLineBytes));
    line.set_session(subject.session);
    line.set_job(subject.job);
    line.set_tenant(subject.tenant);
    line.set_worker(subject.worker);
    if (std::string json;
        google::protobuf::json::MessageToJsonString(line, &json).ok()) {
      WriteAll(STDERR_FILENO, json + "\n").IgnoreError();
    }
  }
};

std::string LogField(std::string_view name, std::string_view value) {
  return value.empty() ? "" : absl::StrCat(" ", name, "=", value);
}

}  // namespace

void LogEvent(const LogSubject& subject, std::string_view message) {
  const std::pair event(subject, message);
  logged_event = &event;
  ABSL_LOG(INFO) << message << LogField("session", subject.session)
                 << LogField("job", subject.job)
                 << LogField("tenant", subject.tenant)
                 << LogField("worker", subject.worker);
  logged_event = nullptr;
}

void LogAsJson(bool only_warnings) {
  static absl::NoDestructor<JsonLogSink> sink;
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  if (only_warnings) absl::SetMinLogLevel(absl::LogSeverityAtLeast::kWarning);
  absl::AddLogSink(sink.get());
}

}  // namespace farshore
