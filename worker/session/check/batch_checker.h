#ifndef FARSHORE_WORKER_SESSION_CHECK_BATCH_CHECKER_H_
#define FARSHORE_WORKER_SESSION_CHECK_BATCH_CHECKER_H_

#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "farshore/v1/batch.pb.h"
#include "worker/session/batch_contents.h"
#include "worker/session/check/handle_table.h"
#include "worker/session/check/tensor_checker.h"
#include "worker/session/check/tensorflow_checker.h"

namespace farshore {

struct BatchContext {
  const v1::Device& device;
  const BatchContents& contents;
  // Orders the batch's changes in the handle table; see HandleTable::Position.
  uint64_t serial = 0;
  // The highest bulk id that an earlier batch named.
  uint64_t last_bulk = 0;
  // In a recoverable session, an import has a result in the reply.
  bool recoverable = false;
  // Whether the session's executor has loaded PyTorch.
  bool pytorch = false;
  // Null unless NeedsLibrary is true for one of the batch's operations.
  const model::Library* library = nullptr;
};

struct Verdict {
  std::optional<v1::BatchError> refusal;
  // By operation index, the size of each copy that the worker itself performs.
  absl::flat_hash_map<int, uint64_t> sizes;
  LoweredOps lowered;
  // Set if the operation at `end` has to run in TensorFlow.
  std::optional<HostCall> host_call;

  // The checked operations are [first, end). The check stops early at an
  // operation whose shape depends on its data, at `host_call`, or at `stop`.
  int first = 0;
  int end = 0;
  std::optional<v1::BatchError> stop;
  // The running totals after the checked operations.
  uint64_t last_bulk = 0;
  uint64_t result_bytes = 0;
};

// Validates a batch against the session's handles, for both back ends. If the
// batch passes, its changes are applied to `handles`. If not, none are.
Verdict CheckBatch(const v1::SubmitRequest& batch, const BatchContext& context,
                   HandleTable& handles);

// The run-time result that a paused check needs: either a data-dependent size,
// or TensorFlow's answer.
struct RuntimeResult {
  std::optional<int64_t> count;
  const HostAnswer* answer = nullptr;
};

// Resumes a paused check. Part of the batch has already run, so an invalid
// operation sets `stop` instead of refusing the whole batch.
Verdict CheckRest(const v1::SubmitRequest& batch, const BatchContext& context,
                  HandleTable& handles, const Verdict& before,
                  RuntimeResult runtime);

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_BATCH_CHECKER_H_
