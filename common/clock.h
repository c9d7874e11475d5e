#ifndef FARSHORE_COMMON_CLOCK_H_
#define FARSHORE_COMMON_CLOCK_H_

#include <functional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace farshore {

// Time-dependent logic takes a Clock, so that tests can inject a fake.
using Clock = std::function<absl::Time()>;

// A time that never jumps when the wall clock is set. Only differences count.
absl::Time MonotonicNow();

google::protobuf::Duration ToProto(absl::Duration duration);
absl::Duration FromProto(const google::protobuf::Duration& duration);

google::protobuf::Timestamp ToTimestamp(absl::Time time);
absl::Time FromTimestamp(const google::protobuf::Timestamp& time);

}  // namespace farshore

#endif  // FARSHORE_COMMON_CLOCK_H_
