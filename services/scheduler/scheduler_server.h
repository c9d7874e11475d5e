#ifndef FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_
#define FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/limits.h"
#include "services/address.h"

namespace farshore {

// A running scheduler, with its stores and its services. It stops when
// destroyed.
class SchedulerServer {
 public:
  struct Options {
    std::string listen = kDefaultAddress;
    // Allows an address that is not loopback.
    bool insecure = false;
    std::filesystem::path data_dir;
    uint64_t blob_capacity = 64 * kGiB;
  };

  static absl::StatusOr<std::unique_ptr<SchedulerServer>> Start(
      const Options& options);
  virtual ~SchedulerServer() = default;

  virtual const Address& address() const = 0;
};

}  // namespace farshore

#endif  // FARSHORE_SERVICES_SCHEDULER_SCHEDULER_SERVER_H_
