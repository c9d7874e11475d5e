#include "worker/session/batch_history.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace farshore {
namespace {

constexpr size_t kMaxSpans = 2048;
// These limits keep a trace within one message.
constexpr size_t kMaxLabels = 8;
constexpr size_t kMaxLabelBytes = 64;

v1::TraceEvent& AddTraceEvent(v1::GetTraceResponse& trace,
                              std::string_view phase, std::string_view name) {
  v1::TraceEvent& event = *trace.add_trace_events();
  event.set_ph(phase);
  event.set_name(name);
  event.set_pid(1);
  event.set_tid(1);
  return event;
}

}  // namespace

void BatchHistory::Span::Count(const v1::Op& op,
                               OpDescription::Category category) {
  using enum OpDescription::Category;
  ++ops;
  launches += category == kLaunch;
  tensor_ops += category == kTensor;
  copies += category == kCopy;
  programs += category == kCompile;
  if (!op.reduce().label().empty() && labels.size() < kMaxLabels) {
    labels.insert(CleanText(op.reduce().label(), kMaxLabelBytes));
  }
}

void BatchHistory::Add(const Span& span) {
  spans_.push_back(span);
  if (spans_.size() <= kMaxSpans) return;
  forgotten_until_ = spans_.front().answered;
  spans_.pop_front();
}

v1::GetTraceResponse BatchHistory::Trace(std::string_view session,
                                         std::string_view device) const {
  v1::GetTraceResponse trace;
  (*AddTraceEvent(trace, "M", "process_name").mutable_args())["name"] =
      absl::StrCat("session ", session);
  (*AddTraceEvent(trace, "M", "thread_name").mutable_args())["name"] = device;
  absl::Time previous = forgotten_until_;
  for (const Span& span : spans_) {
    const absl::Time turn =
        std::max(span.came, std::exchange(previous, span.answered));
    v1::TraceEvent& event = AddTraceEvent(
        trace, "X",
        span.checkpoint ? "checkpoint" : absl::StrCat("batch ", span.sequence));
    // Whole microseconds, so that rounding cannot make two spans overlap.
    event.set_ts(absl::ToInt64Microseconds(turn - start_));
    event.set_dur(absl::ToInt64Microseconds(span.answered - start_) -
                  event.ts());
    auto& args = *event.mutable_args();
    args["waited"] = absl::FormatDuration(turn - span.came);
    for (const auto& [name, count] : {std::pair("operations", span.ops),
                                      {"launches", span.launches},
                                      {"tensor operations", span.tensor_ops},
                                      {"copies", span.copies},
                                      {"programs", span.programs}}) {
      if (count > 0) args[name] = absl::StrCat(count);
    }
    if (!span.labels.empty()) args["labels"] = absl::StrJoin(span.labels, ", ");
    if (span.error != v1::ERROR_REASON_UNSPECIFIED)
      args["error"] = v1::ErrorReason_Name(span.error);
  }
  return trace;
}

}  // namespace farshore
