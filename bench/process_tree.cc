#include "bench/process_tree.h"

#include <ctime>
#include <filesystem>
#include <map>
#include <sstream>
#include <string>

#include "absl/strings/numbers.h"
#include "common/os/file.h"

namespace farshore::bench {

std::vector<pid_t> ProcessTree(pid_t root) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t pid = 0;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &pid)) continue;
    // PID (NAME) STATE PARENT ...
    const std::string stat = ReadFile(entry.path() / "stat").value_or("");
    char state = 0;
    pid_t parent = 0;
    if (std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >>
        parent) {
      children.emplace(parent, pid);
    }
  }
  std::vector<pid_t> tree = {root};
  for (size_t i = 0; i < tree.size(); ++i) {
    for (auto [it, end] = children.equal_range(tree[i]); it != end; ++it) {
      tree.push_back(it->second);
    }
  }
  return tree;
}

absl::Duration CpuTimeOfTree(pid_t root) {
  absl::Duration total;
  for (const pid_t pid : ProcessTree(root)) {
    clockid_t clock = 0;
    timespec used{};
    if (clock_getcpuclockid(pid, &clock) == 0 &&
        clock_gettime(clock, &used) == 0) {
      total += absl::DurationFromTimespec(used);
    }
  }
  return total;
}

}  // namespace farshore::bench
