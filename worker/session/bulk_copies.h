#ifndef FARSHORE_WORKER_SESSION_BULK_COPIES_H_
#define FARSHORE_WORKER_SESSION_BULK_COPIES_H_

#include <cstdint>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "common/threads/wait.h"
#include "storage/blobs/blob_store.h"
#include "worker/session/staged_range.h"

namespace farshore {

// The rendezvous between a session's bulk copy and the RPCs that carry its
// data. The session blocks in Run, and each RPC waits until the session has
// reached its copy. The errors are those of DeviceService's Upload, Download
// and FinishDownload. Thread-safe.
class BulkCopies {
 public:
  enum class Direction : uint8_t { kIn, kOut };
  // From start to end. Adjacent ranges are merged.
  using Ranges = absl::btree_map<uint64_t, uint64_t>;

  // A copy that was interrupted, and what it had received.
  struct Unfinished {
    uint64_t id = 0;
    Ranges received;
  };
  struct State {
    // The session is in Run.
    bool running = false;
    // A call has come for that copy.
    bool started = false;
    // When a call last moved a range of any copy.
    absl::Time last_progress;
  };

  // For the session. Returns when every byte has come in, or the client has
  // finished a download, and no call is using `range` any more.
  absl::Status Run(uint64_t id, Direction direction, const StagedRange& range,
                   StopCheck stopped);
  State state();

  // Makes Run fail, if the session is in it, and that copy's calls Moved().
  void Interrupt();
  // Set once after a Run that was interrupted.
  std::optional<Unfinished> TakeUnfinished();
  // The next Run of that copy goes on from there.
  void Resume(Unfinished copy);

  // Declares the copies up to `id` over, which ends the calls that await them.
  void FinishThrough(uint64_t id);
  // Calls for ids above `id` fail with Moved(), even if the copy has finished.
  void RedirectAfter(uint64_t id);

  absl::Status Upload(uint64_t id, uint64_t offset, const absl::Cord& data,
                      StopCheck stopped);
  // `send` gets each piece with its offset.
  absl::Status Download(uint64_t id, uint64_t offset,
                        std::optional<uint64_t> size, RangeSink send,
                        StopCheck stopped);
  absl::Status FinishDownload(uint64_t id, StopCheck stopped);

 private:
  struct Active {
    uint64_t id;
    Direction direction;
    const StagedRange& range;
    Ranges received;
    int users = 0;
    bool started = false;
    bool interrupted = false;
    bool done = false;
  };

  // Waits until copy `id` is running, and calls `use` without the lock. Aborted
  // if the copy has already finished.
  absl::Status WithCopy(uint64_t id, Direction direction, StopCheck stopped,
                        absl::FunctionRef<absl::Status(Active&)> use);
  absl::Status NoteReceived(Active& copy, uint64_t start, uint64_t end);

  absl::Mutex mu_;
  Active* active_ ABSL_GUARDED_BY(mu_) = nullptr;
  std::optional<Unfinished> unfinished_ ABSL_GUARDED_BY(mu_);
  Unfinished resumed_ ABSL_GUARDED_BY(mu_);
  absl::Time last_progress_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
  uint64_t finished_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t last_served_ ABSL_GUARDED_BY(mu_) = UINT64_MAX;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BULK_COPIES_H_
