#ifndef FARSHORE_SCHEDULER_RECOVERY_REPLAY_LOG_H_
#define FARSHORE_SCHEDULER_RECOVERY_REPLAY_LOG_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "common/hash/digest.h"
#include "farshore/v1/batch.pb.h"
#include "protocol/limits.h"
#include "protocol/sequence_state.h"
#include "storage/blobs/contents.h"

namespace farshore {

// An answered batch, ready for replay. It keeps only the operations that took
// effect, so the replay should not fail.
struct LoggedBatch {
  // Pins the blobs that the replay needs.
  static LoggedBatch Of(v1::SubmitRequest batch,
                        const v1::SubmitResponse& reply,
                        const Contents& contents);

  // Whether a replay returned the same data. Timings do not count.
  bool Matches(const v1::SubmitResponse& reply) const;

  v1::SubmitRequest request;
  uint64_t fingerprint = 0;
  uint64_t bytes = 0;
  Contents::Pins pins;
  uint64_t blob_bytes = 0;
  // False if a replay would fail, for example because an input blob was only in
  // a worker's cache.
  bool replayable = true;
};

// The ranges that one bulk copy has transferred, keyed by offset and size.
struct LoggedBulk {
  using Span = std::pair<uint64_t, uint64_t>;
  struct Upload {
    Digest digest;
    std::shared_ptr<const Contents::Pins> pins;
  };

  absl::btree_map<Span, Upload> uploaded;
  // The checksum of each downloaded range.
  absl::btree_map<Span, uint64_t> downloaded;
  bool finished = false;
};

using LoggedBatches = std::vector<std::shared_ptr<const LoggedBatch>>;
// By bulk id.
using LoggedBulks = absl::btree_map<uint64_t, LoggedBulk>;

// All that a recoverable session has done since its checkpoint. Not
// thread-safe.
class ReplayLog {
 public:
  explicit ReplayLog(const BlobStore& store)
      : max_blob_bytes_(
            std::min(kLogBlobBytes, store.capacity() / kLogsPerStore)) {}

  // Serializes the log for the next scheduler. The caller adds the sequence
  // state.
  internal::v1::StoredLog ToProto() const;
  // Adds what ToProto returned. It fails if an upload's blob is gone.
  absl::Status Load(const internal::v1::StoredLog& stored,
                    const Contents& contents);

  // `last_bulk` is the highest bulk id in the batch as submitted, including
  // operations that were cut at an error.
  void Add(LoggedBatch batch, uint64_t last_bulk);

  // Whether the batch with this bulk id has been answered.
  bool IsOver(uint64_t bulk) const { return bulk <= last_bulk_; }
  // These do nothing if IsOver(bulk), and fail beyond kMaxLoggedRanges.
  absl::Status AddUpload(uint64_t bulk, LoggedBulk::Span span,
                         LoggedBulk::Upload upload);
  absl::Status AddDownload(uint64_t bulk, LoggedBulk::Span span,
                           uint64_t checksum);
  absl::Status FinishDownload(uint64_t bulk);

  // Truncates the log, after a checkpoint that covers `saved`.
  void Clear(const SequenceState& saved);

  const LoggedBatches& batches() const { return batches_; }
  const LoggedBulks& answered_bulks() const { return answered_; }
  const LoggedBulks& unanswered_bulks() const { return unanswered_; }
  bool replayable() const { return replayable_; }
  // Whether the log exceeds `times` times any of its size limits.
  bool Past(uint64_t times) const;

 private:
  // Null if the bulk copy is over.
  absl::StatusOr<LoggedBulk*> Unanswered(uint64_t bulk);
  // Removes and returns the unanswered bulk copies with ids up to `last_bulk`.
  LoggedBulks Conclude(uint64_t last_bulk);

  uint64_t max_blob_bytes_;
  LoggedBatches batches_;
  LoggedBulks answered_;
  LoggedBulks unanswered_;
  // The last batch in the checkpoint.
  uint64_t saved_sequence_ = 0;
  uint64_t last_bulk_ = 0;
  // The ranges in `unanswered_`, plus one for each of its bulk copies.
  size_t ranges_ = 0;
  uint64_t bytes_ = 0;
  uint64_t blob_bytes_ = 0;
  bool replayable_ = true;
};

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_RECOVERY_REPLAY_LOG_H_
