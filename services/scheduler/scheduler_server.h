#ifndef FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_
#define FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "farshore/internal/v1/overview.pb.h"
#include "protocol/limits.h"
#include "rpc/address.h"
#include "services/security/authenticator.h"

namespace farshore {

// A running scheduler, with its stores and its services. It stops when
// destroyed.
class SchedulerServer {
 public:
  struct Options {
    std::string listen = kDefaultAddress;
    Exposure exposure;
    std::filesystem::path data_dir;
    uint64_t blob_capacity = 64 * kGiB;
    // URLs. Without them, both are in `data_dir`.
    std::string catalog;
    std::string blobs;
    // With `blobs`: the size cap of the local blob cache in `data_dir`.
    uint64_t blob_cache = 16 * kGiB;
    // With `catalog`: where other schedulers reach this one, as HOST[:PORT].
    std::string advertise;
    absl::Duration worker_silence = kWorkerSilence;
  };

  // `authenticator` must outlive the server.
  static absl::StatusOr<std::unique_ptr<SchedulerServer>> Start(
      const Options& options, Authenticator& authenticator);
  virtual ~SchedulerServer() = default;

  virtual const Address& address() const = 0;
  // Adds the cluster's state to `overview`. A standby adds nothing.
  // Thread-safe.
  virtual void Survey(internal::v1::Overview& overview) = 0;
  // Stops, and stores as much as possible for the next scheduler. An error says
  // what could not be stored.
  virtual absl::Status Stop() = 0;
  // Stops after losing leadership. Skips the final checkpoints, since only the
  // leader can write to the catalog.
  virtual void Depose() {}
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_
