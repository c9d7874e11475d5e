#ifndef FARSHORE_BENCH_BENCH_H_
#define FARSHORE_BENCH_BENCH_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/reports.pb.h"
#include "farshore/v1/device.pb.h"
#include "rpc/credentials.h"

namespace farshore::bench {

struct Options {
  std::string address;
  Credentials credentials;
  v1::DeviceSelector device;
  bool quick = false;
  // Empty: all.
  std::vector<std::string> rows;
  // The cluster's process, if it is a child of this one; else 0.
  pid_t server = 0;
};

// Measures each row beside its baseline. docs/performance.md has the method.
absl::StatusOr<internal::v1::BenchReport> Run(const Options& options);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_BENCH_H_
