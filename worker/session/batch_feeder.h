#ifndef FARSHORE_WORKER_SESSION_BATCH_FEEDER_H_
#define FARSHORE_WORKER_SESSION_BATCH_FEEDER_H_

#include <atomic>
#include <optional>
#include <string>

#include "worker/compile/program_cache.h"
#include "worker/session/bulk_copies.h"
#include "worker/session/check/batch_checker.h"
#include "worker/session/exports.h"
#include "worker/session/kernel_loader.h"

namespace farshore {

// What a worker's sessions share. These objects outlive the sessions.
struct WorkerResources {
  BlobStore& blobs;
  // `blobs` without the worker's cache, for data that must reach the cluster.
  BlobStore& origin;
  ProgramCache& programs;
  Exports& exports;
  Peers& peers;
  model::LibraryFinder& tensorflow;
  // Set at shutdown, to end waits for other servers.
  const std::atomic<bool>& closing;
};

// Turns one checked batch into executor commands, and does the parts that fall
// to the worker, such as compiling and reading blobs. Blocks, so it runs on the
// feeder thread.
struct BatchFeeder {
  // Appends a result that the worker produced. All commands sent so far must
  // have been answered, so that the results stay in order.
  using ResultSink = absl::FunctionRef<void(v1::OpResult)>;

  const WorkerResources& resources;
  const v1::Device& device;
  const Tenant& tenant;
  const std::string& session_id;
  const bool recoverable;
  BulkCopies& bulk;
  const BatchContents& contents;
  LoadedKernels& kernels;
  model::Host& models;
  // Feed moves the lowered steps out of it, and `check_rest` replaces it.
  Verdict& verdict;
  // Replaces `verdict` by CheckRest's. False if the batch has stopped.
  absl::FunctionRef<bool(RuntimeResult)> check_rest;
  CommandSink& sink;
  ResultSink add_result;
  // Pins the session to this worker, for the given reason.
  absl::FunctionRef<void(std::string)> pin;

  // Returns when the last command is sent, or with the error of the first
  // operation that fails in the worker. Moves the operations out of `batch`.
  std::optional<v1::BatchError> Feed(v1::SubmitRequest& batch) const;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BATCH_FEEDER_H_
