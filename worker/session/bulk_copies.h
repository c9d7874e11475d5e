#ifndef FARSHORE_WORKER_SESSION_BULK_COPIES_H_
#define FARSHORE_WORKER_SESSION_BULK_COPIES_H_

#include <cstdint>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "common/threads/wait.h"
#include "worker/session/staged_range.h"

namespace farshore {

// The rendezvous between a session's bulk copy and the RPCs that carry its
// data. The session blocks in Run, and each RPC waits until the session has
// reached its copy. The errors are those of DeviceService's Upload, Download
// and FinishDownload. Thread-safe.
class BulkCopies {
 public:
  enum class Direction : uint8_t { kIn, kOut };

  // For the session. Returns when every byte has come in, or the client has
  // finished a download, and no call is using `range` any more.
  absl::Status Run(uint64_t id, Direction direction, const StagedRange& range,
                   StopCheck stopped);
  // Whether the session is in Run.
  bool running();

  // Declares the copies up to `id` over, which ends the calls that await them.
  void FinishThrough(uint64_t id);
  // Calls for ids above `id` fail with Moved(), even if the copy has finished.
  void RedirectAfter(uint64_t id);

  absl::Status Upload(uint64_t id, uint64_t offset, const absl::Cord& data,
                      StopCheck stopped);
  // `send` gets each piece with its offset.
  absl::Status Download(
      uint64_t id, uint64_t offset, std::optional<uint64_t> size,
      absl::FunctionRef<absl::Status(uint64_t, const absl::Cord&)> send,
      StopCheck stopped);
  absl::Status FinishDownload(uint64_t id, StopCheck stopped);

 private:
  struct Active {
    uint64_t id;
    Direction direction;
    const StagedRange& range;
    // The received ranges, from start to end. Adjacent ranges are merged.
    absl::btree_map<uint64_t, uint64_t> received;
    int users = 0;
    bool done = false;
  };

  // Waits until copy `id` is running, and calls `use` without the lock. Aborted
  // if the copy has already finished.
  absl::Status WithCopy(uint64_t id, Direction direction, StopCheck stopped,
                        absl::FunctionRef<absl::Status(Active&)> use);
  absl::Status NoteReceived(Active& copy, uint64_t start, uint64_t end);

  absl::Mutex mu_;
  Active* active_ ABSL_GUARDED_BY(mu_) = nullptr;
  uint64_t finished_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t last_served_ ABSL_GUARDED_BY(mu_) = UINT64_MAX;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BULK_COPIES_H_
