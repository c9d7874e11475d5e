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
    // With `blobs`: the cap of their copies in `data_dir`.
    uint64_t blob_cache = 16 * kGiB;
    // With `catalog`: where other schedulers reach this one, as HOST[:PORT].
    std::string advertise;
    absl::Duration worker_silence = kWorkerSilence;
  };

  // `authenticator` must outlive it.
  static absl::StatusOr<std::unique_ptr<SchedulerServer>> Start(
      const Options& options, Authenticator& authenticator);
  virtual ~SchedulerServer() = default;

  virtual const Address& address() const = 0;
  // Adds all that it knows, which is nothing on a standby. Thread-safe.
  virtual void Survey(internal::v1::Overview& overview) = 0;
  // Stops its work, and leaves the next scheduler all that it can. An error
  // says what that will lack.
  virtual absl::Status Stop() = 0;
  // Stops its work without the last checkpoints, which it could not record.
  virtual void Depose() {}
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_
