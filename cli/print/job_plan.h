#ifndef FARSHORE_CLI_PRINT_JOB_PLAN_H_
#define FARSHORE_CLI_PRINT_JOB_PLAN_H_

#include "absl/status/status.h"
#include "farshore/internal/v1/reports.pb.h"

namespace farshore::cli {

// Prints the tasks on standard output, and their problems on standard error.
void PrintPlan(const internal::v1::DryRunReport& plan);

// An error unless every task can run.
absl::Status OutcomeOf(const internal::v1::DryRunReport& plan);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_PRINT_JOB_PLAN_H_
