#ifndef FARSHORE_WORKER_TENSORFLOW_PROCESS_CLIENT_H_
#define FARSHORE_WORKER_TENSORFLOW_PROCESS_CLIENT_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/file.h"
#include "worker/tensor/tensor.h"
#include "worker/tensorflow/library.h"
#include "worker/tensorflow/tensorflow_process.h"

namespace farshore::model {

// A tensor on its way to or from TensorFlow.
struct Value {
  tensor::Tensor tensor;
  std::string bytes;
  // Set for a resource, unless it was lost in a checkpoint.
  std::shared_ptr<const Resource> resource;
};
using Values = std::vector<Value>;

// Encodes calls to one session's TensorFlow process, which it starts on first
// use and again after a crash. It checks nothing. Calls block. Not thread-safe.
class ProcessClient {
 public:
  // `finder` must outlive the client. The process may use `memory` bytes.
  ProcessClient(LibraryFinder& finder, uint64_t memory)
      : finder_(finder), memory_(memory) {}

  LibraryFinder& finder() const { return finder_; }
  // A folder that the process can write to, even when it is confined.
  absl::StatusOr<TemporaryDirectory> NewFolder();

  absl::StatusOr<Message> Call(Request request, Message arguments,
                               StopCheck stopped);
  absl::StatusOr<std::vector<HostTensor>> SendRun(uint32_t number,
                                                  internal::v1::TfRun run,
                                                  StopCheck stopped);
  absl::StatusOr<std::vector<HostTensor>> SendCall(internal::v1::TfCall call,
                                                   StopCheck stopped);
  absl::StatusOr<internal::v1::TfValue> ToWire(Value value) const;
  absl::StatusOr<Values> FromWire(std::vector<HostTensor> tensors) const;

  // If the process has died, forgets it and returns the cause. Otherwise empty.
  std::string TakeDeath();
  // Ends the process, and removes its files.
  void Clear() {
    process_.reset();
    folder_.reset();
  }

 private:
  absl::StatusOr<std::filesystem::path> OwnFolder();

  LibraryFinder& finder_;
  const uint64_t memory_;
  std::optional<TemporaryDirectory> folder_;
  std::unique_ptr<TensorFlowProcess> process_;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_PROCESS_CLIENT_H_
