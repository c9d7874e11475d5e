#ifndef FARSHORE_SCHEDULER_DEVICE_TOTALS_H_
#define FARSHORE_SCHEDULER_DEVICE_TOTALS_H_

#include "farshore/internal/v1/overview.pb.h"

namespace farshore {

// Sets the session count and the memory totals of each of the overview's
// devices, from the overview's sessions.
void SetDeviceTotals(internal::v1::Overview& overview);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_DEVICE_TOTALS_H_
