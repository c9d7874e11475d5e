#ifndef FARSHORE_WORKER_SESSION_EXPORTS_H_
#define FARSHORE_WORKER_SESSION_EXPORTS_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "storage/blobs/blob_store.h"

namespace farshore {

// The readable part of an export's ticket, "SESSION.SIZE.SECRET".
struct Ticket {
  std::string session_id;
  uint64_t size = 0;

  static absl::StatusOr<Ticket> Parse(std::string_view text);
  // Formats the ticket, with a new random secret.
  std::string Issue() const;
};

// Where an import gets its bytes. Thread-safe.
class ExportSource {
 public:
  virtual ~ExportSource() = default;

  // Passes an export's bytes to `sink` in order, and on success consumes the
  // ticket. With `keep`, the export can be pulled again until its room is
  // needed. NotFound if the ticket is consumed or has expired.
  virtual absl::Status Pull(const Tenant& tenant, const std::string& ticket,
                            bool keep, ByteSink sink) = 0;
};

// The cluster's other workers.
class Peers : public ExportSource {
 public:
  // Reads the memory of a replica that hands its session over.
  virtual absl::Status PullMemory(const Tenant& tenant,
                                  const std::string& ticket,
                                  RangeSink sink) = 0;
};

// The snapshots that this worker's sessions have exported, in host memory.
class Exports final : public ExportSource {
 public:
  explicit Exports(uint64_t capacity) : capacity_(capacity) {}

  // Sets aside room for the ticket's size, and has `fill` pass the bytes to its
  // sink. ResourceExhausted if there is no room.
  absl::Status Add(const Tenant& tenant, const std::string& ticket,
                   absl::FunctionRef<absl::Status(ByteSink)> fill);
  // The session's exports that have not been imported yet, by ticket.
  std::map<std::string, absl::Cord> OfSession(const std::string& session_id);

  bool Has(const std::string& ticket);
  absl::Status Pull(const Tenant& tenant, const std::string& ticket, bool keep,
                    ByteSink sink) override;

  void DropSession(const std::string& session_id);
  void DropExpired(absl::Time now);

 private:
  struct Snapshot {
    Tenant tenant;
    std::string session_id;
    absl::Time expiry;
    absl::Cord data;
    bool imported = false;
  };

  bool HasRoomFor(uint64_t size) ABSL_LOCKS_EXCLUDED(mu_);
  void DropIf(absl::FunctionRef<bool(const Snapshot&)> drop);

  const uint64_t capacity_;
  absl::Mutex mu_;
  absl::flat_hash_map<std::string, Snapshot> snapshots_ ABSL_GUARDED_BY(mu_);
  uint64_t used_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_EXPORTS_H_
