#ifndef FARSHORE_COMMON_LOG_H_
#define FARSHORE_COMMON_LOG_H_

#include <string_view>

namespace farshore {

// What a line of the log is about. Any field may be empty.
struct LogSubject {
  std::string_view session;
  std::string_view job;
  std::string_view tenant;
  std::string_view worker;
};

// Logs at INFO, with `subject` as fields that a search can find.
void LogEvent(const LogSubject& subject, std::string_view message);

// From now on, the log goes to standard error as one JSON object a line. Call
// it once.
void LogAsJson(bool only_warnings);

}  // namespace farshore

#endif  // FARSHORE_COMMON_LOG_H_
