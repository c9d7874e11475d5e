#ifndef FARSHORE_WORKER_SESSION_BATCH_HISTORY_H_
#define FARSHORE_WORKER_SESSION_BATCH_HISTORY_H_

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "common/clock.h"
#include "farshore/v1/batch.pb.h"
#include "farshore/v1/trace_service.pb.h"
#include "protocol/op_table.h"

namespace farshore {

// The times and contents of recent batches, for traces. Not thread-safe.
class BatchHistory {
 public:
  struct Span {
    void Count(const v1::Op& op, OpDescription::Category category);

    absl::Time came;
    absl::Time answered;
    uint64_t sequence = 0;
    uint32_t ops = 0;
    uint32_t launches = 0;
    uint32_t tensor_ops = 0;
    uint32_t copies = 0;
    uint32_t programs = 0;
    // The labels of the batch's first few reductions.
    std::set<std::string> labels;
    v1::ErrorReason error = v1::ERROR_REASON_UNSPECIFIED;
    // The span is a save or a restore of the session.
    bool checkpoint = false;
  };

  // Call in the order in which the batches were answered.
  void Add(const Span& span);

  v1::GetTraceResponse Trace(std::string_view session,
                             std::string_view device) const;

 private:
  const absl::Time start_ = MonotonicNow();
  // When the batch before the first of `spans_` was answered.
  absl::Time forgotten_until_ = start_;
  std::deque<Span> spans_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BATCH_HISTORY_H_
