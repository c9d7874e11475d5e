#ifndef FARSHORE_SERVICES_SCHEDULER_STREAM_RELAY_H_
#define FARSHORE_SERVICES_SCHEDULER_STREAM_RELAY_H_

#include <memory>

#include "scheduler/workers/worker_link.h"
#include "services/server/batch_stream.h"

namespace farshore {

// Relays a client's stream to the session's worker, without parsing messages.
void RelayStream(std::shared_ptr<IncomingStream> call, const Replica& replica);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_STREAM_RELAY_H_
