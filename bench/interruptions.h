#ifndef FARSHORE_BENCH_INTERRUPTIONS_H_
#define FARSHORE_BENCH_INTERRUPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "farshore/v1/device.pb.h"

namespace farshore::bench {

enum class Interruption : uint8_t {
  // Drains a plain session's worker.
  kDrain,
  kDrainRecoverable,
  // Kills a recoverable session's worker with SIGKILL.
  kDeath,
  kDeathAfterCheckpoint,
};

// In seconds.
struct Interrupted {
  // The longest that a launch and a read took.
  double pause = 0;
  // What a client would take to move a plain session's memory itself.
  double copying = 0;
};

// Adds a worker to the cluster on this machine, gives a session on it `bytes`
// of new random data, interrupts the worker, and checks that the data survived.
absl::StatusOr<Interrupted> Interrupt(const std::string& address,
                                      const v1::Device& device, uint64_t bytes,
                                      Interruption interruption);

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_INTERRUPTIONS_H_
