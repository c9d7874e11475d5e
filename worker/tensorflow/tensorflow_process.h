#ifndef FARSHORE_WORKER_TENSORFLOW_TENSORFLOW_PROCESS_H_
#define FARSHORE_WORKER_TENSORFLOW_TENSORFLOW_PROCESS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "protocol/errors.h"
#include "worker/process/helper_process.h"
#include "worker/tensorflow/wire.h"

namespace farshore::model {

// Keeps a resource in a TensorFlow process alive. Any thread may destroy this
// object, even after the process has exited.
class Resource {
 public:
  // The resources that were destroyed since the last request to the process.
  struct Dropped {
    absl::Mutex mu;
    std::vector<int64_t> numbers ABSL_GUARDED_BY(mu);
  };

  Resource(int64_t number, std::shared_ptr<Dropped> dropped)
      : number_(number), dropped_(std::move(dropped)) {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  ~Resource();

  int64_t number() const { return number_; }

 private:
  friend class TensorFlowProcess;

  const int64_t number_;
  const std::shared_ptr<Dropped> dropped_;
};

// A worker's end of a farshore-tensorflow. Not thread-safe.
class TensorFlowProcess {
 public:
  // The process is killed if it uses more than `memory` bytes. It keeps its
  // files in `folder`.
  static absl::StatusOr<std::unique_ptr<TensorFlowProcess>> Start(
      const Helpers& helpers, uint64_t memory,
      const std::filesystem::path& folder = {});

  // Blocks, and returns what follows the reply's status. Errors have
  // ERROR_REASON_TENSORFLOW_FAILED, and are Aborted if the process has died.
  absl::StatusOr<Message> Call(Request request, Message arguments,
                               StopCheck stopped);

  // Empty while the process lives. Completes "TensorFlow's process ...".
  const std::string& death();

  std::shared_ptr<const Resource> Adopt(int64_t resource) const {
    return std::make_shared<Resource>(resource, dropped_);
  }
  bool Has(const Resource& resource) const {
    return resource.dropped_ == dropped_;
  }

 private:
  explicit TensorFlowProcess(uint64_t memory) : memory_(memory) {}

  const uint64_t memory_;
  const std::shared_ptr<Resource::Dropped> dropped_ =
      std::make_shared<Resource::Dropped>();
  UniqueFd socket_;
  UniqueFd log_;
  std::unique_ptr<Subprocess> process_;
  std::string death_;
};

template <typename... Parts>
absl::Status TensorFlowFailure(absl::StatusCode code, const Parts&... why) {
  return WithReason({code, absl::StrCat(why...)},
                    v1::ERROR_REASON_TENSORFLOW_FAILED);
}

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_TENSORFLOW_PROCESS_H_
