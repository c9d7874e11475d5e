#ifndef FARSHORE_SERVICES_RPC_H_
#define FARSHORE_SERVICES_RPC_H_

#include <cstdlib>

#include "rpc/rpc.h"

namespace farshore {

// Turns off gRPC's event engine, which hands each message between threads, so
// that the thread that waits for a message also reads it. This only affects
// speed. Call it from main, before starting threads or using gRPC. It sets
// GRPC_EXPERIMENTS for the whole process, so Farshore's libraries never call
// it.
inline void ConfigureGrpc() {
  setenv("GRPC_EXPERIMENTS", "-event_engine_client,-event_engine_listener",
         /*overwrite=*/0);
  InitializeRpc();
}

}  // namespace farshore

#endif  // FARSHORE_SERVICES_RPC_H_
