// A session's calls on tensors and timers.

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/op_queue.h"
#include "client/cpp/session.h"
#include "common/clock.h"
#include "common/errors.h"

namespace farshore::client {
namespace {

template <typename Message>
Message& SetType(Message* op, const Tensor& tensor, const TensorType& type) {
  op->set_tensor(tensor.ref().number);
  op->set_dtype(type.dtype);
  op->mutable_shape()->Add(type.shape.begin(), type.shape.end());
  return *op;
}

}  // namespace

absl::StatusOr<Tensor> Session::MakeTensor(const TensorType& type, Bytes data) {
  if (data.view().size() > kMaxInlineBytes && type.dtype != v1::DTYPE_STRING) {
    const Buffer buffer = Allocate(data.view().size(), {.uninitialized = true});
    ABSL_RETURN_IF_ERROR(Write(buffer, data));
    Tensor tensor = ViewAsTensor(buffer, type);
    ABSL_ASSIGN_OR_RETURN(const v1::TensorInfo info, Describe(tensor));
    if (info.size() == buffer.size()) return tensor;
    return Failure(v1::ERROR_REASON_INVALID_REQUEST, "the tensor takes ",
                   info.size(), " bytes, and the data has ", buffer.size());
  }
  Tensor tensor(queue_);
  v1::Op op;
  SetType(op.mutable_tensor_create(), tensor, type)
      .mutable_content()
      ->set_data(data.view());
  Add(std::move(op));
  return tensor;
}

Tensor Session::ViewAsTensor(const Range& range, const TensorType& type) {
  // The server then refuses a tensor that is longer than the range.
  const Buffer bounded = View(range);
  Tensor tensor(queue_);
  v1::Op op;
  SetType(op.mutable_tensor_view(), tensor, type)
      .set_buffer(bounded.ref().number);
  Add(std::move(op));
  return tensor;
}

absl::StatusOr<Buffer> Session::ViewAsBuffer(const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(const v1::TensorInfo info, Describe(tensor));
  Buffer buffer(queue_, info.size());
  v1::Op op;
  op.mutable_tensor_buffer()->set_buffer(buffer.ref().number);
  op.mutable_tensor_buffer()->set_tensor(info.tensor());
  Add(std::move(op));
  return buffer;
}

std::vector<Tensor> Session::Apply(std::string_view name,
                                   absl::Span<const TensorRef> inputs,
                                   const Attrs& attrs, int outputs) {
  v1::Op op;
  v1::TensorOp& apply = *op.mutable_tensor_op();
  apply.set_name(name);
  for (const auto& [key, attr] : attrs) {
    if (key == "on_tensorflow" && attr.proto().has_b()) {
      apply.set_on_tensorflow(attr.proto().b());
    } else {
      (*apply.mutable_attrs())[key] = attr.proto();
    }
  }
  for (const TensorRef& input : inputs) {
    apply.add_inputs(input.NumberIn(session()));
  }
  std::vector<Tensor> made;
  while (std::ssize(made) < outputs) {
    made.push_back(Tensor(queue_));
    apply.add_outputs(made.back().ref().number);
  }
  Add(std::move(op));
  return made;
}

absl::StatusOr<v1::OpResult> Session::AwaitTensor(const Tensor& tensor,
                                                  uint64_t max_size) {
  v1::Op op;
  op.mutable_tensor_read()->set_tensor(tensor.ref().NumberIn(session()));
  op.mutable_tensor_read()->set_max_size(max_size);
  ABSL_ASSIGN_OR_RETURN(v1::OpResult result, Await(std::move(op)));
  if (result.tensors_size() == 1) return result;
  return absl::InternalError("the server did not describe the tensor");
}

absl::StatusOr<v1::TensorInfo> Session::Describe(const Tensor& tensor) {
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, AwaitTensor(tensor, 0));
  return result.tensors(0);
}

absl::Status Session::ReadTensor(
    const Tensor& tensor, absl::FunctionRef<MutableBytes(uint64_t)> room) {
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result,
                        AwaitTensor(tensor, kMaxInlineBytes));
  const uint64_t size = result.tensors(0).size();
  const MutableBytes into = room(size);
  if (into.span().size() != size) {
    return Failure(v1::ERROR_REASON_INVALID_REQUEST, "the tensor's ", size,
                   " bytes are no whole number of that type");
  }
  if (result.data().size() == size) {
    std::ranges::copy(result.data(), into.span().begin());
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Buffer buffer, ViewAsBuffer(tensor));
  return Read(buffer, into);
}

absl::StatusOr<Tensor> Session::TakeTensor(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const v1::NamedObject named,
                        TakeNamed(name, v1::NamedObject::kTensor));
  return Tensor(queue_, named.tensor());
}

absl::StatusOr<v1::TensorAbilities> Session::Abilities() {
  v1::Op op;
  op.mutable_tensor_list();
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, Await(std::move(op)));
  return result.abilities();
}

absl::StatusOr<v1::MemoryUse> Session::Memory(bool reset_peak) {
  v1::Op op;
  op.mutable_memory_read()->set_reset_peak(reset_peak);
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, Await(std::move(op)));
  return result.memory();
}

absl::StatusOr<absl::Duration> Session::TimeSpan(
    absl::FunctionRef<void()> work) {
  {
    // Freeing it is what stops it.
    const Timer timer(queue_);
    v1::Op op;
    op.mutable_timer_start()->set_timer(timer.ref().number);
    Add(std::move(op));
    work();
  }
  ABSL_ASSIGN_OR_RETURN(const v1::OpResult result, queue_->Sync());
  if (result.has_device_time()) return FromProto(result.device_time());
  return absl::AbortedError("the session moved, or failed, during the span");
}

}  // namespace farshore::client
