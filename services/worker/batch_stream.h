#ifndef FARSHORE_SERVICES_WORKER_BATCH_STREAM_H_
#define FARSHORE_SERVICES_WORKER_BATCH_STREAM_H_

#include "services/event_loop.h"
#include "services/worker/device_service.h"

namespace farshore {

// Serves DeviceService.Stream on `loop`, until the server shuts down.
void AcceptBatchStreams(DeviceService& service, EventLoop& loop);

}  // namespace farshore

#endif  // FARSHORE_SERVICES_WORKER_BATCH_STREAM_H_
