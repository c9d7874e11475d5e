#ifndef FARSHORE_CLIENT_CPP_HANDLES_H_
#define FARSHORE_CLIENT_CPP_HANDLES_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "protocol/op_table.h"

namespace farshore::client {

class OpQueue;

// Names an object without owning it.
struct ObjectRef {
  const OpQueue* session = nullptr;
  uint32_t number = 0;

  // Returns 0 for an object of another session than `user`. No object has that
  // number, so the server refuses it.
  uint32_t NumberIn(const OpQueue* user) const {
    return user == session ? number : 0;
  }
};

// Owns an object of a session, and frees it. It may outlive the session. Using
// or destroying it counts as a use of the session, which is not thread-safe.
class Handle {
 public:
  Handle(Handle&& other) noexcept = default;
  Handle& operator=(Handle&& other) noexcept;
  ~Handle();

  ObjectRef ref() const { return {queue_.get(), number_}; }

 protected:
  Handle() = default;
  // Without `number`, allocates an unused number.
  Handle(std::shared_ptr<OpQueue> queue, ObjectKind kind, uint32_t number = 0);

 private:
  std::shared_ptr<OpQueue> queue_;
  ObjectKind kind_ = ObjectKind::kBuffer;
  uint32_t number_ = 0;
};

// Some bytes of a buffer.
struct Range {
  ObjectRef buffer;
  uint64_t offset = 0;
  uint64_t size = 0;
};

class Buffer : public Handle {
 public:
  Buffer() = default;

  uint64_t size() const { return size_; }
  // Without `size`, to the end.
  Range Slice(uint64_t offset,
              std::optional<uint64_t> size = std::nullopt) const {
    return {ref(), offset, size.value_or(offset < size_ ? size_ - offset : 0)};
  }
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Range() const { return Slice(0); }

 private:
  friend class Session;
  Buffer(std::shared_ptr<OpQueue> queue, uint64_t size, uint32_t number = 0)
      : Handle(std::move(queue), ObjectKind::kBuffer, number), size_(size) {}

  uint64_t size_ = 0;
};

// An object that has nothing but its number.
template <ObjectKind Kind>
class Object : public Handle {
 public:
  Object() = default;

 private:
  friend class Session;
  explicit Object(std::shared_ptr<OpQueue> queue, uint32_t number = 0)
      : Handle(std::move(queue), Kind, number) {}
};

using Program = Object<ObjectKind::kProgram>;
using Graph = Object<ObjectKind::kGraph>;
using Tensor = Object<ObjectKind::kTensor>;
using Model = Object<ObjectKind::kModel>;

// Names a tensor without owning it.
struct TensorRef : ObjectRef {
  // NOLINTNEXTLINE(google-explicit-constructor)
  TensorRef(const Tensor& tensor) : ObjectRef(tensor.ref()) {}
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_HANDLES_H_
