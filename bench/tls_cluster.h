#ifndef FARSHORE_BENCH_TLS_CLUSTER_H_
#define FARSHORE_BENCH_TLS_CLUSTER_H_

#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "common/os/file.h"
#include "farshore/v1/device.pb.h"
#include "rpc/credentials.h"
#include "services/server/server_process.h"

namespace farshore::bench {

// A private cluster with TLS and tokens, set up as the manual says.
struct TlsCluster {
  // Its one device is `device`, of another cluster on this machine.
  static absl::StatusOr<TlsCluster> Start(const v1::Device& device) {
    ABSL_ASSIGN_OR_RETURN(TemporaryDirectory folder,
                          TemporaryDirectory::Create());
    const std::filesystem::path keys = folder.path() / "keys";
    ABSL_ASSIGN_OR_RETURN(const ServerProcess command,
                          ServerProcess::Start({"credentials", keys}));
    command.process().Wait();
    ABSL_ASSIGN_OR_RETURN(
        Credentials credentials,
        Credentials::Load(keys / "admin.token", keys / "ca.crt"));
    ABSL_ASSIGN_OR_RETURN(
        ServerProcess server,
        StartPrivateCluster({"--tls", keys / "scheduler", "--access",
                             keys / "access.json", "--warm", "0", "--devices",
                             device.id().substr(device.worker().size() + 1)}));
    return TlsCluster{std::move(folder), std::move(credentials),
                      std::move(server)};
  }

  TemporaryDirectory folder;
  Credentials credentials;
  ServerProcess server;
};

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_TLS_CLUSTER_H_
