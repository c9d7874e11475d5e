#ifndef FARSHORE_WORKER_TENSORFLOW_PROCESS_TENSORS_H_
#define FARSHORE_WORKER_TENSORFLOW_PROCESS_TENSORS_H_

#include "worker/tensorflow/process/c_api.h"
#include "worker/tensorflow/wire.h"

namespace farshore::model {

// `tensor` must not be a resource, and its bytes must match its shape. `api`
// must outlive the result.
tf::Owned<tf::Tensor> ToTensorFlow(const tf::Api& api, HostTensor tensor);

absl::StatusOr<HostTensor> FromTensorFlow(const tf::Api& api,
                                          const tf::Tensor* tensor);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_PROCESS_TENSORS_H_
