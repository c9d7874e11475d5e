#ifndef FARSHORE_WORKER_TENSORFLOW_PROCESS_TENSORS_H_
#define FARSHORE_WORKER_TENSORFLOW_PROCESS_TENSORS_H_

#include "worker/tensorflow/process/c_api.h"
#include "worker/tensorflow/wire.h"

namespace farshore::model {

// `tensor` is no resource, and has the bytes that its shape asks for. `api`
// outlives the result.
tf::Owned<tf::Tensor> ToTensorFlow(const tf::Api& api, HostTensor tensor);

absl::StatusOr<HostTensor> FromTensorFlow(const tf::Api& api,
                                          const tf::Tensor* tensor);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_PROCESS_TENSORS_H_
