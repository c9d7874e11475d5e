#include "cli/print/job_report.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <iterator>
#include <span>
#include <tuple>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "cli/jobfile/outputs/job_outputs.h"
#include "cli/print/output.h"
#include "common/clock.h"
#include "common/status.h"
#include "common/text.h"
#include "common/threads/parallel.h"

namespace farshore::cli {

namespace {

bool Succeeded(const v1::TaskResult& result) {
  return result.verdict() == v1::VERDICT_SUCCEEDED;
}

bool Evaluates(const v1::TaskResult& result) {
  return !result.comparisons().empty() || !result.timings().empty();
}

// Sums one statistic over a successful task's timed steps.
std::optional<double> Seconds(const v1::TaskResult& result,
                              double (v1::Timing::*which)() const) {
  if (!Succeeded(result) || result.timings().empty()) return std::nullopt;
  double sum = 0;
  for (const v1::Timing& timing : result.timings()) sum += (timing.*which)();
  return sum;
}

std::optional<double> WorstError(const v1::TaskResult& result) {
  std::optional<double> worst;
  for (const v1::Comparison& comparison : result.comparisons()) {
    worst = std::max(worst.value_or(0), comparison.worst_error());
  }
  return worst;
}

// A one-line summary of `message`. The first line of a compiler's log says only
// that compiling failed, so prefer a later line with "error".
std::string SummaryLine(const std::string& message) {
  constexpr size_t kMostBytes = 100;
  const size_t error = message.find("error", message.find('\n'));
  const size_t start =
      error == std::string::npos ? 0 : message.rfind('\n', error) + 1;
  return CleanText(message.substr(start, message.find('\n', start) - start),
                   kMostBytes);
}

// Quotes a CSV field. Text that does not start with a letter gets a leading ',
// or a spreadsheet would take it for a formula, a number or a date.
std::string CsvText(const std::string& text) {
  const bool safe = text.empty() || absl::ascii_isalpha(text[0]);
  return absl::StrCat("\"", safe ? "" : "'",
                      absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

// Control characters would let a kernel's author drive the terminal.
std::string Printable(std::string_view line) {
  std::string text(line);
  std::ranges::replace_if(
      text, [](char c) { return c != '\t' && absl::ascii_iscntrl(c); }, '?');
  return text;
}

// Goes to standard error, since standard output may be JSON.
void PrintLog(const v1::TaskResult& result) {
  if (result.log().empty()) return;
  for (const std::string_view line :
       absl::StrSplit(absl::StripSuffix(result.log(), "\n"), '\n')) {
    std::cerr << "task " << result.task() << ": " << Printable(line) << "\n";
  }
}

std::string Bar(uint32_t done, uint32_t total) {
  constexpr size_t kWidth = 20;
  const size_t filled = kWidth * done / total;
  return absl::StrCat("[", std::string(filled, '#'),
                      std::string(kWidth - filled, '.'), "]");
}

}  // namespace

absl::StatusOr<std::vector<v1::TaskResult>> Collector::PageOf(
    const v1::Job& job, uint32_t skip) const {
  ABSL_ASSIGN_OR_RETURN(std::vector<v1::TaskResult> page,
                        jobs_.Page(job.job_id(), skip));
  if (page.empty()) return absl::DataLossError("the job has lost results");
  page.resize(
      std::min<size_t>(page.size(), job.succeeded() + job.failed() - skip));
  return page;
}

absl::Status Collector::SurveyNames(const v1::Job& job) {
  for (uint32_t seen = 0; out_ && seen < job.succeeded() + job.failed();) {
    ABSL_ASSIGN_OR_RETURN(const auto page, PageOf(job, seen));
    for (const v1::TaskResult& result : page) namer_.Survey(result);
    seen += page.size();
  }
  return absl::OkStatus();
}

absl::Status Collector::CatchUp(const v1::Job& job) {
  report_.set_job_id(job.job_id());
  report_.set_tasks(job.tasks());
  report_.set_succeeded(job.succeeded());
  report_.set_failed(job.failed());
  report_.set_cached(job.cached());
  while (taken_ < job.succeeded() + job.failed()) {
    ABSL_ASSIGN_OR_RETURN(std::vector<v1::TaskResult> page,
                          PageOf(job, taken_));
    taken_ += page.size();
    ABSL_RETURN_IF_ERROR(Take(std::move(page)));
  }
  return absl::OkStatus();
}

absl::Status Collector::Take(std::vector<v1::TaskResult> results) {
  std::vector<OutputFile> files;
  for (v1::TaskResult& result : results) {
    if (out_) {
      absl::StatusOr<std::vector<OutputFile>> more = namer_.FilesOf(result);
      if (more.ok()) {
        std::ranges::move(*more, std::back_inserter(files));
      } else {
        unwritten_.push_back(absl::StrCat("task ", result.task(), ": ",
                                          more.status().message()));
      }
    }
    result.clear_outputs();
    PrintLog(result);
    if (report_.tasks() == 1) report_.set_device(result.device());
    for (const google::protobuf::Duration& time : result.launch_times()) {
      *report_.add_steps()->mutable_device_time() = time;
    }
    if (!Succeeded(result) || Evaluates(result)) {
      *report_.add_results() = std::move(result);
    }
  }
  return Write(files);
}

absl::Status Collector::Write(const std::vector<OutputFile>& files) {
  constexpr uint64_t kBytesAtOnce = 256 * kMiB;
  constexpr uint64_t kMostAtOnce = 32;
  uint64_t largest = 1;
  for (const OutputFile& file : files)
    largest = std::max(largest, file.Footprint());
  std::vector<std::optional<absl::Status>> written(files.size());
  // Only a failed download stops the other files.
  const auto write = [&](size_t i) {
    absl::Status download;
    const auto read = [&](const v1::Content& content, PieceSink sink) {
      absl::Status sunk;
      absl::Status status = jobs_.Read(
          content, [&](std::string_view piece) { return sunk = sink(piece); });
      if (sunk.ok()) download = status;
      return status;
    };
    written[i] = WriteOutput(files[i], read, *out_);
    return download.ok() ? download : *written[i];
  };
  absl::Status status = ParallelFor(
      files.size(),
      std::clamp<uint64_t>(kBytesAtOnce / largest, 1, kMostAtOnce), write);
  for (size_t i = 0; i < files.size(); ++i) {
    if (!written[i]) continue;
    if (written[i]->ok()) {
      report_.add_outputs(
          CleanText((*out_ / files[i].path).native(), kMaxErrorBytes));
    } else {
      unwritten_.emplace_back(written[i]->message());
    }
  }
  return status;
}

absl::Status Collector::CheckWritten(std::string_view advice) const {
  constexpr size_t kMostShown = 20;
  if (unwritten_.empty()) return absl::OkStatus();
  const size_t shown = std::min(unwritten_.size(), kMostShown);
  return absl::UnknownError(
      absl::StrCat(absl::StrJoin(std::span(unwritten_).first(shown), "\n"),
                   "\n", unwritten_.size(),
                   unwritten_.size() == 1 ? " output was" : " outputs were",
                   " not written; ", advice));
}

absl::StatusOr<v1::Job> Collector::Follow(const std::string& id) {
  StatusLine line;
  // The rate excludes cached tasks, and tasks finished before the watch began.
  std::optional<std::pair<absl::Time, uint32_t>> start;
  return jobs_.Watch(id, [&](const v1::Job& job) {
    const uint32_t done = job.succeeded() + job.failed();
    const uint32_t ran = done - job.cached();
    if (!start) start.emplace(MonotonicNow(), ran);
    std::string text =
        absl::StrCat(Bar(done, job.tasks()), " ", done, " of ", job.tasks());
    if (job.failed() > 0) absl::StrAppend(&text, ", ", job.failed(), " failed");
    if (!job.waiting_for().empty()) {
      absl::StrAppend(&text, ", waiting for ", job.waiting_for());
    } else if (ran > start->second && done < job.tasks()) {
      const double rate = (ran - start->second) /
                          absl::ToDoubleSeconds(MonotonicNow() - start->first);
      absl::StrAppendFormat(
          &text, ", %.*f a second, %s left", rate < 10 ? 2 : 0, rate,
          absl::FormatDuration(
              absl::Seconds(std::ceil((job.tasks() - done) / rate))));
    }
    line.Show(text, /*now=*/!job.waiting_for().empty());
    return CatchUp(job);
  });
}

std::string Tally(const v1::Job& job) {
  return absl::StrCat(
      job.tasks(), job.tasks() == 1 ? " task: " : " tasks: ", job.succeeded(),
      " succeeded (", job.cached(), " cached), ", job.failed(), " failed");
}

absl::Status OutcomeOf(const v1::Job& job) {
  if (job.state() == v1::JOB_STATE_SUCCEEDED) return absl::OkStatus();
  if (job.state() == v1::JOB_STATE_FAILED && job.waiting_for().empty()) {
    return absl::UnknownError(
        absl::StrCat(job.failed(), " of ", job.tasks(), " tasks failed"));
  }
  return absl::UnknownError(absl::StrCat(
      "job ", job.job_id(), " has not succeeded: ", InWords(job.state()),
      job.waiting_for().empty() ? "" : ", for want of ", job.waiting_for(),
      job.cancel_reason().empty() ? "" : "; ", OnOneLine(job.cancel_reason())));
}

void Rank(internal::v1::RunReport& report) {
  std::ranges::sort(
      report.mutable_results()->pointer_begin(),
      report.mutable_results()->pointer_end(), {},
      [](const v1::TaskResult* result) {
        return std::tuple(
            result->verdict(),
            Seconds(*result, &v1::Timing::median).value_or(INFINITY),
            result->task());
      });
  std::sort(report.mutable_outputs()->begin(), report.mutable_outputs()->end());
}

bool IsEvaluation(const internal::v1::RunReport& report) {
  return std::ranges::any_of(report.results(), Evaluates);
}

void PrintRanking(const internal::v1::RunReport& report) {
  if (report.results().empty()) {
    std::cout << "no task compared or timed\n";
    return;
  }
  std::vector<std::vector<std::string>> rows = {
      {"RANK", "TASK", "VERDICT", "MEDIAN", "LEAST", "WORST ERROR", "WHY"}};
  const auto time = [](std::optional<double> seconds) {
    return seconds ? absl::StrFormat("%.1f µs", *seconds * 1e6) : "";
  };
  for (const v1::TaskResult& result : report.results()) {
    const auto median = Seconds(result, &v1::Timing::median);
    const auto error = WorstError(result);
    rows.push_back({median ? absl::StrCat(rows.size()) : "", result.name(),
                    InWords(result.verdict()), time(median),
                    time(Seconds(result, &v1::Timing::least)),
                    error ? absl::StrCat(*error) : "",
                    SummaryLine(result.message())});
  }
  PrintTable(rows);
}

std::string RankingAsCsv(const internal::v1::RunReport& report) {
  std::string csv =
      "rank,task,verdict,median_seconds,least_seconds,most_seconds,worst_error,"
      "device,message\r\n";
  const auto number = [](std::optional<double> value) {
    return value ? absl::StrFormat("%.9g", *value) : "";
  };
  for (int rank = 0; const v1::TaskResult& result : report.results()) {
    const auto median = Seconds(result, &v1::Timing::median);
    absl::StrAppend(
        &csv,
        absl::StrJoin(
            {median ? absl::StrCat(++rank) : "", CsvText(result.name()),
             InWords(result.verdict()), number(median),
             number(Seconds(result, &v1::Timing::least)),
             number(Seconds(result, &v1::Timing::most)),
             number(WorstError(result)), CsvText(result.device_name()),
             CsvText(result.message())},
            ","),
        "\r\n");
  }
  return csv;
}

std::string DescribeFailures(const internal::v1::RunReport& report, int most) {
  std::string text;
  for (const v1::TaskResult& result : report.results()) {
    if (Succeeded(result)) continue;
    if (most-- == 0) break;
    absl::StrAppend(&text, "task ", result.task(), " (", result.name(), "), ",
                    InWords(result.verdict()), ": ", result.message(), "\n");
  }
  return text;
}

}  // namespace farshore::cli
