// Multiplies four integers by 3 on a cluster: farshore-example HOST:PORT

#include <iostream>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_join.h"
#include "client/cpp/client.h"
#include "services/rpc.h"

namespace {

using farshore::client::Buffer;
using farshore::client::Client;
using farshore::client::Program;
using farshore::client::Session;
using farshore::client::Source;

Source KernelFor(const farshore::v1::Device& device) {
  if (device.api() == farshore::v1::API_CUDA) {
    return {.language = farshore::v1::LANGUAGE_CUDA,
            .code = R"(
              __global__ void scale(unsigned* x, unsigned factor) {
                x[blockIdx.x] *= factor;
              })",
            .entry = "scale"};
  }
  return {.language = farshore::v1::LANGUAGE_GLSL, .code = R"(#version 450
            layout(binding = 0) buffer X { uint x[]; };
            layout(push_constant) uniform Scalars { uint factor; };
            void main() { x[gl_WorkGroupID.x] *= factor; })"};
}

absl::StatusOr<std::vector<uint32_t>> Scale(const std::string& address) {
  ABSL_ASSIGN_OR_RETURN(const Client client, Client::Connect(address));
  ABSL_ASSIGN_OR_RETURN(Session gpu, client.Open());
  const Program scale = gpu.Compile(KernelFor(gpu.device()));
  const Buffer x = gpu.Allocate(16);
  ABSL_RETURN_IF_ERROR(gpu.Write(x, std::vector<uint32_t>{1, 2, 3, 4}));
  gpu.Launch(scale, {.groups = {4}}, {x, 3U});
  return gpu.Read<uint32_t>(x);  // Sends all of it as one batch.
}

}  // namespace

int main(int argc, char** argv) {
  farshore::ConfigureGrpc();  // Optional: it makes each wait shorter.
  const auto result = Scale(argc > 1 ? argv[1] : "127.0.0.1:7433");
  if (!result.ok()) {
    std::cerr << result.status().message() << "\n";
    return 1;
  }
  std::cout << absl::StrJoin(*result, " ") << "\n";
}
