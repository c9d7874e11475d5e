#ifndef FARSHORE_WORKER_SESSION_CHECK_GRAPH_CHECKER_H_
#define FARSHORE_WORKER_SESSION_CHECK_GRAPH_CHECKER_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "worker/session/check/work_checker.h"

namespace farshore {

// What a later run of a graph is checked against.
struct GraphShape {
  enum class Kind : uint8_t { kBuffer, kScalar, kGroups, kThreads };

  // A fill's or copy's range that a parameter moves.
  struct MovedRange {
    uint32_t op = 0;
    // 0 for the destination, 1 for the source.
    uint32_t side = 0;
  };

  struct Parameter {
    Kind kind = Kind::kBuffer;
    bool feeds_launch = false;
    std::vector<MovedRange> moves;
  };

  // A fill or a copy, as recorded.
  struct Transfer {
    std::array<Region, 2> ranges;
    // 0 for a copy.
    uint32_t pattern_size = 0;
  };

  std::vector<Parameter> parameters;
  absl::flat_hash_map<uint32_t, Transfer> transfers;
};

absl::StatusOr<GraphShape> CheckGraphRecord(const WorkChecker& work,
                                            const v1::GraphRecord& record);
absl::Status CheckGraphRun(const WorkChecker& work, const GraphShape& shape,
                           const v1::GraphRun& run);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_GRAPH_CHECKER_H_
