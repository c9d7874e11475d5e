// farshore-tensorflow: answers one session's requests to TensorFlow; see
// worker/tensorflow/wire.h. FARSHORE_TENSORFLOW names the library.

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string>
#include <string_view>

#include "worker/tensorflow/process/runtime.h"

namespace farshore::model {
namespace {

[[noreturn]] void Serve(Runtime& runtime) {
  for (;;) {
    absl::StatusOr<Message> request =
        Message::Receive(kSocketFd, UINT64_MAX, absl::OkStatus);
    // TensorFlow's threads and destructors have nothing to finish.
    if (!request.ok()) _exit(0);
    Message results;
    const absl::Status status = runtime.Answer(*request, results);
    Message reply;
    reply.Add(status.raw_code()).Add(std::string(status.message()));
    reply.Append(std::move(results));
    reply.Send(kSocketFd, absl::OkStatus).IgnoreError();
  }
}

}  // namespace
}  // namespace farshore::model

int main(int argc, char** argv) {
  if (argc != 2 || std::string_view(argv[1]) != "serve") {
    std::cerr
        << "farshore-tensorflow is started by `farshore worker`, not by hand\n";
    return 2;
  }
  const char* path = std::getenv("FARSHORE_TENSORFLOW");
  const auto api =
      farshore::model::tf::Api::Load(path ? path : "libtensorflow.so.2");
  if (!api.ok()) {
    std::cerr << api.status().message() << "\n";
    return 1;
  }
  farshore::model::Runtime runtime(*api);
  farshore::model::Serve(runtime);
}
