#ifndef FARSHORE_CLI_PRINT_JOB_REPORT_H_
#define FARSHORE_CLI_PRINT_JOB_REPORT_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_replace.h"
#include "cli/jobfile/outputs/output_namer.h"
#include "client/cpp/jobs.h"
#include "common/names.h"
#include "farshore/internal/v1/reports.pb.h"

namespace farshore::cli {

// Gathers a job's results into a report as they come, and writes their outputs.
class Collector {
 public:
  // Without `out`, no output is fetched. `report` must outlive the collector.
  Collector(client::Jobs jobs, std::optional<std::filesystem::path> out,
            internal::v1::RunReport& report)
      : jobs_(std::move(jobs)), out_(std::move(out)), report_(report) {}

  // Call it before CatchUp for a job that may not be from a job file, whose
  // outputs may have no names or equal ones.
  absl::Status SurveyNames(const v1::Job& job);
  // Fetches the results that `job` counts and that were not collected yet.
  absl::Status CatchUp(const v1::Job& job);
  // Calls CatchUp until the job ends, showing progress on standard error.
  absl::StatusOr<v1::Job> Follow(const std::string& id);
  // The calls above go on past an output that cannot be written. This error
  // names such outputs, and ends with `advice`.
  absl::Status CheckWritten(std::string_view advice) const;

 private:
  // The next of the results that `job` counts.
  absl::StatusOr<std::vector<v1::TaskResult>> PageOf(const v1::Job& job,
                                                     uint32_t skip) const;
  absl::Status Take(std::vector<v1::TaskResult> results);
  absl::Status Write(const std::vector<OutputFile>& files);

  const client::Jobs jobs_;
  const std::optional<std::filesystem::path> out_;
  internal::v1::RunReport& report_;
  uint32_t taken_ = 0;
  OutputNamer namer_;
  // Why outputs were not written.
  std::vector<std::string> unwritten_;
};

// A state or a verdict, such as "timed out".
std::string InWords(ProtoEnum auto value) {
  return absl::StrReplaceAll(NameOf(value), {{"_", " "}});
}

// Such as "3 tasks: 2 succeeded (1 cached), 1 failed".
std::string Tally(const v1::Job& job);
// An error unless every task has succeeded.
absl::Status OutcomeOf(const v1::Job& job);

// Puts the fastest first, and failures last.
void Rank(internal::v1::RunReport& report);
// Whether any task compared or timed.
bool IsEvaluation(const internal::v1::RunReport& report);
void PrintRanking(const internal::v1::RunReport& report);
std::string RankingAsCsv(const internal::v1::RunReport& report);
// The first `most` failures, each with its whole message.
std::string DescribeFailures(const internal::v1::RunReport& report, int most);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_PRINT_JOB_REPORT_H_
