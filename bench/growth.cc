#include "bench/growth.h"

#include <fstream>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "bench/process_tree.h"
#include "bench/sampling.h"
#include "bench/tiny_tasks.h"
#include "client/cpp/client.h"
#include "common/threads/parallel.h"
#include "farshore/v1/device_service.grpc.pb.h"
#include "protocol/errors.h"
#include "protocol/manifest.h"
#include "rpc/rpc.h"
#include "services/server/server_process.h"

namespace farshore::bench {

namespace {

// Calls Submit directly, since the client library would split the batch.
absl::Status RunOneBatch(const std::string& address,
                         const client::Session& session,
                         const client::Buffer& buffer, int ops) {
  v1::SubmitRequest batch;
  batch.set_session_id(session.id());
  for (int i = 0; i < ops; ++i) {
    batch.add_ops()->mutable_buffer_fill()->set_buffer(buffer.ref().number);
  }
  grpc::ClientContext context;
  v1::SubmitResponse reply;
  ABSL_RETURN_IF_ERROR(FromGrpc(
      v1::DeviceService::Stub(Dial(address)).Submit(&context, batch, &reply)));
  return reply.has_error() ? ToStatus(reply.error()) : absl::OkStatus();
}

absl::Status CopyBlobs(const client::Client& client, client::Session& session,
                       size_t count) {
  std::vector<Chunk> chunks(count);
  ABSL_RETURN_IF_ERROR(ParallelFor(count, 8, [&](size_t i) {
    const std::string data = absl::StrCat(absl::Dec(i, absl::kZeroPad16));
    chunks[i] = {Digest::Of(data), data.size()};
    return client.blobs().UploadWhole(data).status();
  }));
  v1::Content content;
  ABSL_ASSIGN_OR_RETURN(*content.mutable_manifest(),
                        client.blobs().UploadWhole(FormatManifest(chunks)));
  session.Write(session.Allocate(TotalSize(chunks)), content);
  return session.Sync();
}

// The process's peak resident memory, or 0 once it has exited.
double PeakBytes(pid_t pid) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * kKiB;
}

}  // namespace

absl::StatusOr<Cost> MeasureLoad(const v1::Device& device, Load load,
                                 int times) {
  ABSL_ASSIGN_OR_RETURN(
      const ServerProcess server,
      StartPrivateCluster({"--warm", "0", "--devices",
                           device.id().substr(device.worker().size() + 1)}));
  ABSL_ASSIGN_OR_RETURN(const client::Client client,
                        client::Client::Connect(
                            server.address(), {.credentials = Credentials()}));
  ABSL_ASSIGN_OR_RETURN(client::Session session, client.Open());
  const client::Buffer buffer = session.Allocate(4);
  ABSL_RETURN_IF_ERROR(session.Sync());
  const std::vector<pid_t> servers = ProcessTree(server.process().pid());
  Cost cost;
  for (const pid_t pid : servers) {
    // Resets the process's peak (VmHWM) to its current resident size.
    std::ofstream(absl::StrCat("/proc/", pid, "/clear_refs")) << 5;
    cost.peak_bytes -= PeakBytes(pid);
  }
  std::vector<client::Buffer> buffers;
  ABSL_ASSIGN_OR_RETURN(
      cost.seconds, SecondsFor([&] {
        if (load == Load::kBatch) {
          return RunOneBatch(server.address(), session, buffer, 6500 * times);
        }
        if (load == Load::kBlobs) {
          return CopyBlobs(client, session, size_t{2000} * times);
        }
        if (load == Load::kTasks) {
          return RunTinyTasks(client, device, 10000 * times);
        }
        while (buffers.size() < size_t{20000} * times) {
          buffers.push_back(session.Allocate(4));
        }
        return session.Save("handles", {}).status();
      }));
  for (const pid_t pid : servers) cost.peak_bytes += PeakBytes(pid);
  // Close first, or the destructors would free the buffers one by one.
  ABSL_RETURN_IF_ERROR(session.Close());
  return cost;
}

}  // namespace farshore::bench
