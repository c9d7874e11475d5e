#ifndef FARSHORE_WORKER_DEVICE_CUDA_CAPTURED_STREAM_H_
#define FARSHORE_WORKER_DEVICE_CUDA_CAPTURED_STREAM_H_

#include <cstddef>
#include <cstdio>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "worker/device/device.h"

namespace farshore {

// Takes the place of `stdout` or `stderr`, to which the CUDA driver writes what
// kernels print and assert. Thread-safe.
class CapturedStream {
 public:
  // Keeps up to `limit` bytes. With a `marker`, it keeps only the lines that
  // have it, and passes the others on to the original stream.
  CapturedStream(FILE*& stream, size_t limit, std::string_view marker = "");
  ~CapturedStream();

  // Returns what has been written since the last call.
  PrintedText Take();

 private:
  void Write(std::string_view text);

  FILE*& stream_;
  FILE* const original_;
  const size_t limit_;
  const std::string_view marker_;
  FILE* replacement_;
  absl::Mutex mu_;
  PrintedText kept_ ABSL_GUARDED_BY(mu_);
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_DEVICE_CUDA_CAPTURED_STREAM_H_
