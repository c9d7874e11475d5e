#include "worker/tensorflow/process/runtime.h"

#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "worker/tensorflow/process/tensors.h"

namespace farshore::model {

absl::Status Runtime::Answer(Message& request, Message& reply) {
  for (size_t left = request.TakeLength(); left > 0; --left) {
    resources_.erase(request.TakeNumber());
  }
  switch (static_cast<Request>(request.TakeNumber())) {
    case Request::kDescribe:
      return Describe(reply);
    case Request::kLoad:
      return Load(request);
    case Request::kFree:
      models_.erase(request.TakeNumber());
      return absl::OkStatus();
    case Request::kRun:
      return Run(request, reply);
    default:
      return Execute(request, reply);
  }
}

absl::Status Runtime::Describe(Message& reply) {
  ABSL_ASSIGN_OR_RETURN(tf::Context * context, Context());
  const tf::Owned<tf::DeviceList> devices(
      api_.TFE_ContextListDevices(context, status_), api_.TF_DeleteDeviceList);
  ABSL_RETURN_IF_ERROR(Outcome());
  bool gpu = false;
  for (int i = 0; i < api_.TF_DeviceListCount(devices.get()); ++i) {
    gpu |= std::string_view("GPU") ==
           api_.TF_DeviceListType(devices.get(), i, status_);
  }
  const tf::Owned<tf::Buffer> ops(api_.TF_GetAllOpList(), api_.TF_DeleteBuffer);
  reply.Add(api_.TF_Version()).Add(gpu).Add(std::string(ops->data, ops->size));
  return absl::OkStatus();
}

absl::Status Runtime::Load(Message& request) {
  const int64_t number = request.TakeNumber();
  const std::string folder = request.TakeBytes();
  std::vector<std::string> tags(request.TakeLength());
  std::vector<const char*> c_tags;
  for (std::string& tag : tags) {
    tag = request.TakeBytes();
    c_tags.push_back(tag.c_str());
  }
  const tf::Owned<tf::SessionOptions> options(api_.TF_NewSessionOptions(),
                                              api_.TF_DeleteSessionOptions);
  Model model{{api_.TF_NewGraph(), api_.TF_DeleteGraph}};
  tf::Session* session = api_.TF_LoadSessionFromSavedModel(
      options.get(), nullptr, folder.c_str(), c_tags.data(),
      static_cast<int>(tags.size()), model.graph.get(), nullptr, status_);
  ABSL_RETURN_IF_ERROR(Outcome());
  model.session.reset(session, [this](tf::Session* old) {
    api_.TF_DeleteSession(old, status_);
  });
  models_.emplace(number, std::move(model));
  return absl::OkStatus();
}

absl::StatusOr<tf::Output> Runtime::Find(const Model& model,
                                         const std::string& name) const {
  const size_t colon = name.find(':');
  tf::Output output{api_.TF_GraphOperationByName(
      model.graph.get(), name.substr(0, colon).c_str())};
  if (!output.node ||
      (colon != std::string::npos &&
       !absl::SimpleAtoi(name.substr(colon + 1), &output.index)) ||
      output.index < 0 ||
      output.index >= api_.TF_OperationNumOutputs(output.node)) {
    return absl::NotFoundError(
        absl::StrCat("its graph has no tensor \"", name, "\""));
  }
  return output;
}

absl::Status Runtime::Run(Message& request, Message& reply) {
  const Model& model = models_.at(request.TakeNumber());
  std::vector<tf::Output> feeds(request.TakeLength());
  std::vector<tf::Owned<tf::Tensor>> owned;
  std::vector<tf::Tensor*> inputs;
  for (tf::Output& feed : feeds) {
    ABSL_ASSIGN_OR_RETURN(feed, Find(model, request.TakeBytes()));
    owned.push_back(ToTensorFlow(api_, request.TakeTensor()));
    inputs.push_back(owned.back().get());
  }
  std::vector<tf::Output> fetches(request.TakeLength());
  for (tf::Output& fetch : fetches) {
    ABSL_ASSIGN_OR_RETURN(fetch, Find(model, request.TakeBytes()));
  }
  std::vector<const tf::Node*> targets(request.TakeLength());
  for (const tf::Node*& target : targets) {
    const std::string name = request.TakeBytes();
    target = api_.TF_GraphOperationByName(model.graph.get(), name.c_str());
    if (!target) {
      return absl::NotFoundError(
          absl::StrCat("its graph has no node \"", name, "\""));
    }
  }
  std::vector<tf::Tensor*> outputs(fetches.size());
  api_.TF_SessionRun(model.session.get(), nullptr, feeds.data(), inputs.data(),
                     static_cast<int>(feeds.size()), fetches.data(),
                     outputs.data(), static_cast<int>(fetches.size()),
                     targets.data(), static_cast<int>(targets.size()), nullptr,
                     status_);
  for (tf::Tensor* output : outputs) {
    owned.emplace_back(output, api_.TF_DeleteTensor);
  }
  ABSL_RETURN_IF_ERROR(Outcome());
  std::vector<HostTensor> results;
  for (const tf::Tensor* output : outputs) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(), FromTensorFlow(api_, output));
  }
  reply.Add(std::move(results));
  return absl::OkStatus();
}

absl::Status Runtime::AddInput(tf::Op* op, HostTensor input) {
  if (input.dtype == kTfResource) {
    api_.TFE_OpAddInput(op, resources_.at(input.resource).get(), status_);
    return Outcome();
  }
  const tf::Owned<tf::Handle> handle(
      api_.TFE_NewTensorHandle(ToTensorFlow(api_, std::move(input)).get(),
                               status_),
      api_.TFE_DeleteTensorHandle);
  ABSL_RETURN_IF_ERROR(Outcome());
  api_.TFE_OpAddInput(op, handle.get(), status_);
  return Outcome();
}

absl::Status Runtime::Execute(Message& request, Message& reply) {
  ABSL_ASSIGN_OR_RETURN(tf::Context * context, Context());
  const tf::Owned<tf::Op> op(
      api_.TFE_NewOp(context, request.TakeBytes().c_str(), status_),
      api_.TFE_DeleteOp);
  ABSL_RETURN_IF_ERROR(Outcome());
  for (size_t left = request.TakeLength(); left > 0; --left) {
    const std::string name = request.TakeBytes();
    const std::string value = request.TakeBytes();
    api_.TFE_OpSetAttrValueProto(op.get(), name.c_str(), value.data(),
                                 value.size(), status_);
    ABSL_RETURN_IF_ERROR(Outcome());
  }
  for (size_t left = request.TakeLength(); left > 0; --left) {
    ABSL_RETURN_IF_ERROR(AddInput(op.get(), request.TakeTensor()));
  }
  int count = static_cast<int>(request.TakeNumber());
  std::vector<tf::Handle*> made(count);
  api_.TFE_Execute(op.get(), made.data(), &count, status_);
  ABSL_RETURN_IF_ERROR(Outcome());
  std::vector<tf::Owned<tf::Handle>> outputs;
  outputs.reserve(count);
  for (int i = 0; i < count; ++i) {
    outputs.emplace_back(made[i], api_.TFE_DeleteTensorHandle);
  }

  std::vector<HostTensor> results;
  decltype(resources_) resources;
  for (tf::Owned<tf::Handle>& output : outputs) {
    if (api_.TFE_TensorHandleDataType(output.get()) == kTfResource) {
      results.push_back({.dtype = kTfResource, .resource = ++last_resource_});
      resources.emplace(last_resource_, std::move(output));
      continue;
    }
    const tf::Owned<tf::Tensor> tensor(
        api_.TFE_TensorHandleResolve(output.get(), status_),
        api_.TF_DeleteTensor);
    ABSL_RETURN_IF_ERROR(Outcome());
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          FromTensorFlow(api_, tensor.get()));
  }
  resources_.merge(resources);
  reply.Add(std::move(results));
  return absl::OkStatus();
}

absl::StatusOr<tf::Context*> Runtime::Context() {
  if (context_) return context_;
  const tf::Owned<tf::ContextOptions> options(api_.TFE_NewContextOptions(),
                                              api_.TFE_DeleteContextOptions);
  context_ = api_.TFE_NewContext(options.get(), status_);
  ABSL_RETURN_IF_ERROR(Outcome());
  return context_;
}

absl::Status Runtime::Outcome() const {
  // TensorFlow's codes are Abseil's.
  return {static_cast<absl::StatusCode>(api_.TF_GetCode(status_)),
          api_.TF_Message(status_)};
}

}  // namespace farshore::model
