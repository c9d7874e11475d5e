#ifndef FARSHORE_WORKER_TENSORFLOW_PROCESS_RUNTIME_H_
#define FARSHORE_WORKER_TENSORFLOW_PROCESS_RUNTIME_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "worker/tensorflow/process/c_api.h"
#include "worker/tensorflow/wire.h"

namespace farshore::model {

// One session's models and resources. It trusts its worker, which has checked
// each request, and lasts as long as its process.
class Runtime {
 public:
  explicit Runtime(const tf::Api& api)
      : api_(api), status_(api.TF_NewStatus()) {}

  // Handles one request, and adds the fields that follow the status to `reply`.
  absl::Status Answer(Message& request, Message& reply);

 private:
  struct Model {
    tf::Owned<tf::Graph> graph;
    std::shared_ptr<tf::Session> session;
  };

  absl::Status Describe(Message& reply);
  absl::Status Load(Message& request);
  absl::Status Run(Message& request, Message& reply);
  absl::Status Execute(Message& request, Message& reply);

  absl::StatusOr<tf::Output> Find(const Model& model,
                                  const std::string& name) const;
  absl::StatusOr<tf::Context*> Context();
  absl::Status AddInput(tf::Op* op, HostTensor input);
  // The status of the latest TensorFlow call that was passed `status_`.
  absl::Status Outcome() const;

  const tf::Api& api_;
  tf::Status* const status_;
  tf::Context* context_ = nullptr;
  std::map<int64_t, Model> models_;
  std::map<int64_t, tf::Owned<tf::Handle>> resources_;
  int64_t last_resource_ = 0;
};

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_PROCESS_RUNTIME_H_
