#ifndef FARSHORE_BENCH_PROCESS_TREE_H_
#define FARSHORE_BENCH_PROCESS_TREE_H_

#include <sys/types.h>

#include <vector>

#include "absl/time/time.h"

namespace farshore::bench {

// `root` and all its living descendants.
std::vector<pid_t> ProcessTree(pid_t root);

// The processor time that the processes of ProcessTree(root) have used.
absl::Duration CpuTimeOfTree(pid_t root);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_PROCESS_TREE_H_
