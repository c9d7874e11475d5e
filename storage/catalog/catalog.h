#ifndef FARSHORE_STORAGE_CATALOG_CATALOG_H_
#define FARSHORE_STORAGE_CATALOG_CATALOG_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "farshore/internal/v1/stored.pb.h"
#include "protocol/tenant.h"

namespace farshore {

// The scheduler state that must survive a restart. Thread-safe.
class Catalog {
 public:
  // The durability of a write, once the call has returned.
  enum class Survives : uint8_t { kCrash, kPowerCut };

  struct Snapshot {
    // Higher than at any earlier start.
    uint32_t generation = 0;
    std::vector<internal::v1::StoredSession> sessions;
    std::vector<internal::v1::StoredCheckpoint> checkpoints;
    std::vector<std::string> draining_workers;
  };

  virtual ~Catalog() = default;

  // Increments the generation, and returns all stored state.
  virtual absl::StatusOr<Snapshot> Start() = 0;

  // Succeeds if the catalog answers.
  virtual absl::Status Ping() = 0;

  virtual absl::Status PutSession(const internal::v1::StoredSession& session,
                                  Survives survives) = 0;
  virtual absl::Status DeleteSession(const std::string& id) = 0;

  // These survive a power cut.
  virtual absl::Status PutCheckpoint(
      const internal::v1::StoredCheckpoint& checkpoint) = 0;
  virtual absl::Status DeleteCheckpoint(const Tenant& tenant,
                                        const std::string& name) = 0;
  virtual absl::Status SetDraining(const std::string& worker,
                                   bool draining) = 0;
};

}  // namespace farshore

#endif  // FARSHORE_STORAGE_CATALOG_CATALOG_H_
