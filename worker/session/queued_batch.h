#ifndef FARSHORE_WORKER_SESSION_QUEUED_BATCH_H_
#define FARSHORE_WORKER_SESSION_QUEUED_BATCH_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "common/limits.h"
#include "worker/session/session.h"

namespace farshore {

// A batch from when its session takes it until it is answered.
struct WorkerSession::Batch {
  v1::SubmitRequest request;
  v1::SubmitResponse response;
  Callbacks callbacks;
  // If set, it runs in place of operations.
  Task task;
  uint64_t serial = 0;
  uint64_t bytes = 0;
  absl::Duration timeout = kDefaultTimeout;
  // The highest bulk id before this batch, and with it.
  uint64_t bulk_before = 0;
  uint64_t bulk_after = 0;
  bool needs_feeder = false;
  BatchHistory::Span span;

  std::shared_ptr<const model::Library> library;
  std::optional<Verdict> verdict;
  uint64_t generation = 0;
  // An exclusive batch has the pass only while it has commands in flight.
  DeviceGate::Claim claim;
  DeviceGate::Pass exclusive;
  int commands_in_flight = 0;
  // Whether no more commands will be sent.
  bool fed = false;
  // An error that the worker found. It stands if all before it goes well.
  std::optional<v1::BatchError> failure;
  // Whether `response` has its error. Read without the session's lock.
  std::atomic<bool> stopped = false;

  void Stop(v1::BatchError error) {
    if (!stopped.exchange(true)) *response.mutable_error() = std::move(error);
  }
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_QUEUED_BATCH_H_
