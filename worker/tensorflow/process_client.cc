#include "worker/tensorflow/process_client.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "worker/tensorflow/dtypes.h"

namespace farshore::model {

namespace {

HostTensor TakeHostTensor(internal::v1::TfValue& value) {
  return {value.dtype(),
          {value.shape().begin(), value.shape().end()},
          std::move(*value.mutable_data()),
          value.resource()};
}

absl::StatusOr<std::vector<HostTensor>> TensorsIn(
    absl::StatusOr<Message> reply) {
  ABSL_RETURN_IF_ERROR(reply.status());
  std::vector<HostTensor> tensors(reply->TakeLength());
  for (HostTensor& tensor : tensors) tensor = reply->TakeTensor();
  return tensors;
}

}  // namespace

absl::StatusOr<std::filesystem::path> ProcessClient::OwnFolder() {
  if (!folder_) {
    ABSL_ASSIGN_OR_RETURN(TemporaryDirectory folder,
                          TemporaryDirectory::Create());
    folder_.emplace(std::move(folder));
  }
  return folder_->path();
}

absl::StatusOr<TemporaryDirectory> ProcessClient::NewFolder() {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path parent, OwnFolder());
  return TemporaryDirectory::Create(parent);
}

std::string ProcessClient::TakeDeath() {
  std::string death = process_ ? process_->death() : "";
  if (!death.empty()) process_.reset();
  return death;
}

absl::StatusOr<Message> ProcessClient::Call(Request request, Message arguments,
                                            StopCheck stopped) {
  if (!process_) {
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path folder, OwnFolder());
    ABSL_ASSIGN_OR_RETURN(
        process_, TensorFlowProcess::Start(finder_.helpers(), memory_, folder));
  }
  return process_->Call(request, std::move(arguments), stopped);
}

absl::StatusOr<std::vector<HostTensor>> ProcessClient::SendRun(
    uint32_t number, internal::v1::TfRun run, StopCheck stopped) {
  Message request;
  request.Add(number).Add(run.feeds_size());
  for (internal::v1::TfRun::Feed& feed : *run.mutable_feeds()) {
    request.Add(feed.name()).Add(TakeHostTensor(*feed.mutable_value()));
  }
  request.Add(std::vector(run.fetches().begin(), run.fetches().end()))
      .Add(std::vector(run.targets().begin(), run.targets().end()));
  return TensorsIn(Call(Request::kRun, std::move(request), stopped));
}

absl::StatusOr<std::vector<HostTensor>> ProcessClient::SendCall(
    internal::v1::TfCall call, StopCheck stopped) {
  Message request;
  request.Add(call.node().op()).Add(call.node().attrs_size());
  for (const auto& [name, value] : call.node().attrs()) {
    request.Add(name).Add(value.SerializeAsString());
  }
  request.Add(call.inputs_size());
  for (internal::v1::TfValue& input : *call.mutable_inputs()) {
    request.Add(TakeHostTensor(input));
  }
  request.Add(call.outputs());
  return TensorsIn(Call(Request::kExecute, std::move(request), stopped));
}

absl::StatusOr<internal::v1::TfValue> ProcessClient::ToWire(Value value) const {
  internal::v1::TfValue tensor;
  tensor.set_dtype(TfNumberOf(value.tensor.dtype));
  tensor.mutable_shape()->Add(value.tensor.shape.begin(),
                              value.tensor.shape.end());
  tensor.set_data(std::move(value.bytes));
  if (tensor.dtype() != kTfResource) return tensor;
  if (!value.resource || !process_ || !process_->Has(*value.resource)) {
    return TensorFlowFailure(
        absl::StatusCode::kAborted,
        "a resource was lost when the session moved, or TensorFlow's process "
        "died; make it again");
  }
  tensor.set_resource(value.resource->number());
  return tensor;
}

absl::StatusOr<Values> ProcessClient::FromWire(
    std::vector<HostTensor> tensors) const {
  Values values;
  absl::Status status;
  for (HostTensor& tensor : tensors) {
    Value& value = values.emplace_back();
    value = {{DtypeOfTfNumber(tensor.dtype), std::move(tensor.shape)},
             std::move(tensor.bytes)};
    if (tensor.dtype == kTfResource) {
      value.resource = process_->Adopt(tensor.resource);
    }
    if (value.tensor.dtype == v1::DTYPE_UNSPECIFIED) {
      status = tensor::InvalidOp("a tensor cannot have TensorFlow's dtype ",
                                 tensor.dtype);
    }
  }
  ABSL_RETURN_IF_ERROR(status);
  return values;
}

}  // namespace farshore::model
