#ifndef FARSHORE_SERVICES_SCHEDULER_STANDBY_H_
#define FARSHORE_SERVICES_SCHEDULER_STANDBY_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "services/scheduler/scheduler_server.h"
#include "storage/drivers.h"

namespace farshore {

// Starts a scheduler that serves at an address. Calls its second argument just
// before it starts listening.
using StartLeading =
    std::function<absl::StatusOr<std::unique_ptr<SchedulerServer>>(
        const Address&, absl::FunctionRef<void()>)>;

// Starts one of several schedulers that share a database. While another leads,
// this one forwards connections to the leader. On becoming the leader it calls
// `lead`, and on losing leadership it destroys the result.
absl::StatusOr<std::unique_ptr<SchedulerServer>> StartStandby(
    const SchedulerServer::Options& options,
    std::shared_ptr<SharedDatabase> database, StartLeading lead);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_STANDBY_H_
