#ifndef FARSHORE_WORKER_SESSION_BATCH_FEEDER_H_
#define FARSHORE_WORKER_SESSION_BATCH_FEEDER_H_

#include <atomic>
#include <optional>
#include <string>

#include "worker/compile/program_cache.h"
#include "worker/session/batch_checker.h"
#include "worker/session/bulk_copies.h"
#include "worker/session/exports.h"
#include "worker/session/kernel_loader.h"

namespace farshore {

// What the sessions of a worker share. It outlives them.
struct WorkerResources {
  BlobStore& blobs;
  // The same without the cache, for what the cluster itself has to have.
  BlobStore& origin;
  ProgramCache& programs;
  Exports& exports;
  // The exports of other workers.
  ExportSource& peers;
  model::LibraryFinder& tensorflow;
  // Set when waiting for other servers should end.
  const std::atomic<bool>& closing;
};

// Turns one checked batch into commands, doing the worker's own share of its
// operations on the way. It blocks, so it runs on the feeder thread.
struct BatchFeeder {
  // Adds a result that the worker made, after those of the commands so far,
  // which have all been answered.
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
  // The feeder takes its lowered steps, and asks for the next one.
  Verdict& verdict;
  // Replaces `verdict` by CheckRest's. False if the batch has stopped.
  absl::FunctionRef<bool(Finding)> check_rest;
  CommandSink& sink;
  ResultSink add_result;
  // Keeps the session on this worker from now on, for that reason.
  absl::FunctionRef<void(std::string)> pin;

  // Returns when the last command is sent, or with the error of the operation
  // that it could not do. It takes the operations out of `batch`.
  std::optional<v1::BatchError> Feed(v1::SubmitRequest& batch) const;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_BATCH_FEEDER_H_
