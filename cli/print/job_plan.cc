#include "cli/print/job_plan.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/jobfile/job.h"
#include "cli/print/output.h"
#include "common/text.h"

namespace farshore::cli {

namespace {

using PlannedTask = internal::v1::DryRunReport::Task;

std::string CountOf(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

void PrintPlan(const internal::v1::DryRunReport& plan) {
  std::vector<std::vector<std::string>> rows = {{"TASK", "NAME", "OUTPUTS"}};
  for (const PlannedTask& task : plan.tasks()) {
    rows.push_back({absl::StrCat(rows.size() - 1), task.name(),
                    task.error().empty() ? absl::StrJoin(task.outputs(), ", ")
                                         : "(cannot run)"});
  }
  if (!plan.tasks().empty()) PrintTable(rows);
  std::cout << CountOf(plan.tasks_size(), "task") << ", with "
            << FormatBytes(plan.input_bytes()) << " to upload at most, and "
            << FormatBytes(plan.output_bytes()) << " to download\n"
            << std::flush;
  for (int i = 0; i < plan.tasks_size(); ++i) {
    const PlannedTask& task = plan.tasks(i);
    if (task.error().empty() || task.error() == kSeeMistakes) continue;
    std::cerr << "task " << i << " (" << task.name() << "): " << task.error()
              << "\n";
  }
  for (const std::string& mistake : plan.mistakes())
    std::cerr << mistake << "\n";
}

absl::Status OutcomeOf(const internal::v1::DryRunReport& plan) {
  if (!plan.mistakes().empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the job file has ", CountOf(plan.mistakes_size(), "mistake")));
  }
  const auto failing = std::ranges::count_if(
      plan.tasks(),
      [](const PlannedTask& task) { return !task.error().empty(); });
  if (failing == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      failing, " of ", CountOf(plan.tasks_size(), "task"), " would fail"));
}

}  // namespace farshore::cli
