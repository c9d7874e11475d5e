#include "client/cpp/handles.h"

#include "client/cpp/op_queue.h"

namespace farshore::client {

Handle::Handle(std::shared_ptr<OpQueue> queue, ObjectKind kind, uint32_t number)
    : queue_(std::move(queue)),
      kind_(kind),
      number_(number != 0 ? number : queue_->NewNumber(kind)) {}

Handle& Handle::operator=(Handle&& other) noexcept {
  Handle old(std::move(other));
  std::swap(queue_, old.queue_);
  std::swap(kind_, old.kind_);
  std::swap(number_, old.number_);
  return *this;
}

Handle::~Handle() {
  if (queue_) queue_->Release({kind_, number_});
}

}  // namespace farshore::client
