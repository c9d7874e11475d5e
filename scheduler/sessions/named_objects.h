#ifndef FARSHORE_SCHEDULER_SESSIONS_NAMED_OBJECTS_H_
#define FARSHORE_SCHEDULER_SESSIONS_NAMED_OBJECTS_H_

#include "absl/status/status.h"
#include "farshore/v1/checkpoint_service.pb.h"

namespace farshore {

// Release 0.2.0's clients kept a buffer's offset, dtype and shape, and a
// graph's parameters, in `note`. Copies those values into the typed fields,
// unless the fields are set. A buffer always has an offset afterwards.
void MigrateNamedObject(v1::NamedObject& named);

// Fails with InvalidArgument unless the dtype, shape and size agree.
absl::Status CheckNamedObject(const v1::NamedObject& named);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_SESSIONS_NAMED_OBJECTS_H_
