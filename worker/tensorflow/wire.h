#ifndef FARSHORE_WORKER_TENSORFLOW_WIRE_H_
#define FARSHORE_WORKER_TENSORFLOW_WIRE_H_

// The wire format between a worker and a TensorFlow process. That process links
// TensorFlow's own protobuf library, which conflicts with ours, so a message is
// a plain list of byte strings.

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace farshore::model {

// The socket that a TensorFlow process is started with.
inline constexpr int kSocketFd = 3;

// A request starts with a list of resources to drop, and then one of these. A
// reply starts with a status code and its message. A list is its length, and
// then its items.
enum class Request : uint8_t {
  // -> version, whether it has a GPU, serialised TfOperations
  kDescribe,
  // model, folder, [tag]
  kLoad,
  // model
  kFree,
  // model, [name, tensor], [name], [name of a node to run] -> [tensor]
  kRun,
  // name, [name, serialised TfAttr], [tensor], count of outputs -> [tensor]
  kExecute,
};

// TensorFlow's numbers for the two dtypes that are not plain arrays of bytes.
inline constexpr int kTfString = 7;
inline constexpr int kTfResource = 20;

struct HostTensor {
  // TensorFlow's number.
  int64_t dtype = 0;
  std::vector<int64_t> shape;
  // Laid out as a tensor's content is in the public API.
  std::string bytes;
  // In place of `bytes`, a resource's number in its process.
  int64_t resource = 0;
};

class Message {
 public:
  // Called now and then while the other side is slow. An error ends the wait.
  using Waiting = absl::FunctionRef<absl::Status()>;

  Message& Add(std::string field);
  Message& Add(int64_t number);
  Message& Add(HostTensor tensor);
  template <typename Item>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): most kinds are moved.
  Message& Add(std::vector<Item> items) {
    Add(static_cast<int64_t>(items.size()));
    for (Item& item : items) Add(std::move(item));
    return *this;
  }
  void Append(Message rest);

  // These consume the first fields. Past the end, they return empty values.
  std::string TakeBytes();
  int64_t TakeNumber();
  // Reads a list's length, clamped to the number of fields left.
  size_t TakeLength();
  HostTensor TakeTensor();

  // These fail with Unavailable if the other side is gone.
  absl::Status Send(int socket, Waiting waiting) const;
  static absl::StatusOr<Message> Receive(int socket, uint64_t max_bytes,
                                         Waiting waiting);

 private:
  std::deque<std::string> fields_;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_WIRE_H_
