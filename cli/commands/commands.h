#ifndef FARSHORE_CLI_COMMANDS_COMMANDS_H_
#define FARSHORE_CLI_COMMANDS_COMMANDS_H_

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "bench/bench.h"
#include "client/cpp/client.h"
#include "farshore/internal/v1/access.pb.h"
#include "farshore/v1/checkpoint_service.pb.h"
#include "farshore/v1/cluster_service.pb.h"
#include "farshore/v1/device.pb.h"
#include "services/scheduler/scheduler_process.h"
#include "services/worker/worker_server.h"

namespace farshore::cli {

// The subcommands of `farshore`. main.cc has their flags and their help.

// Each runs until SIGINT or SIGTERM. Workers then drain, unless a further
// SIGINT comes.
struct ServeFlags : SchedulerProcess::Options {
  uint32_t workers = 1;
  bool temporary = false;
  // Passed on to each worker.
  std::vector<std::string> worker_flags;
};
absl::Status Serve(ServeFlags flags);
absl::Status RunScheduler(const ServeFlags& flags);
absl::Status RunWorker(WorkerServer::Options options);

struct ClientFlags {
  // Each is empty if its flag was not given.
  std::string address;
  std::filesystem::path token_file;
  std::filesystem::path ca;
  bool json = false;
  v1::DeviceSelector device;

  std::string AddressOrDefault() const {
    return address.empty() ? kDefaultAddress : address;
  }

  absl::StatusOr<client::Client> Connect(client::Options options = {}) const {
    ABSL_ASSIGN_OR_RETURN(options.credentials,
                          Credentials::Load(token_file, ca));
    return client::Client::Connect(AddressOrDefault(), std::move(options));
  }
};

absl::Status ShowDevices(const ClientFlags& flags);
absl::Status ShowStatus(const ClientFlags& flags);
absl::Status ShowSessions(const ClientFlags& flags);
// `reason`, here and in CancelJob, may be empty.
absl::Status CloseSession(const ClientFlags& flags, const std::string& id,
                          const std::string& reason);
absl::Status CheckHealth(const ClientFlags& flags);
// Writes to standard output if `out` is empty.
absl::Status WriteTrace(const ClientFlags& flags, const std::string& session,
                        const std::filesystem::path& out);
absl::Status Doctor(const ClientFlags& flags);

struct AccessFlags {
  // Where `credentials` writes.
  std::filesystem::path folder;
  std::vector<std::string> hosts;
  int days = 365;
  std::filesystem::path file;
  internal::v1::Token token;
  // The limits given to `farshore quota`. Unset ones keep their values.
  std::optional<uint64_t> sessions;
  std::optional<uint64_t> device_memory;
  std::optional<uint64_t> stored_bytes;
  std::optional<uint64_t> queued_tasks;
};

absl::Status MakeCredentials(const AccessFlags& flags);
absl::Status CreateToken(const AccessFlags& flags);
absl::Status ListTokens(const AccessFlags& flags, bool json);
absl::Status RevokeToken(const AccessFlags& flags);
absl::Status SetQuota(const AccessFlags& flags, bool json);

absl::Status Drain(const ClientFlags& flags, v1::DrainWorkerRequest request,
                   absl::Duration timeout);
absl::Status SaveCheckpoint(const ClientFlags& flags,
                            const v1::SaveCheckpointRequest& request);
absl::Status ShowCheckpoints(const ClientFlags& flags);
absl::Status DeleteCheckpoint(const ClientFlags& flags,
                              const std::string& name);

absl::Status PutBlob(const ClientFlags& flags,
                     const std::filesystem::path& file, bool chunked);
// Writes to standard output if `out` is empty.
absl::Status GetBlob(const ClientFlags& flags, std::string_view name,
                     const std::filesystem::path& out);
absl::Status ShowMissingBlobs(const ClientFlags& flags,
                              const std::vector<std::string>& digests);

// How long a client that follows a job waits for its scheduler to come back.
inline constexpr absl::Duration kJobPatience = absl::Minutes(10);

absl::Status ListJobs(const ClientFlags& flags, bool all_tenants);
absl::Status WatchJob(const ClientFlags& flags, const std::string& id);
absl::Status CancelJob(const ClientFlags& flags, const std::string& id,
                       const std::string& reason);
absl::Status ReleaseJob(const ClientFlags& flags, const std::string& id);
absl::Status ShowFailures(const ClientFlags& flags, const std::string& id);
// `csv` may be empty.
absl::Status ShowRanking(const ClientFlags& flags, const std::string& id,
                         const std::filesystem::path& csv);
absl::Status FetchOutputs(const ClientFlags& flags, const std::string& id,
                          const std::filesystem::path& out);

struct RunFlags {
  std::filesystem::path file;
  std::filesystem::path out = "out";
  // May be empty.
  std::filesystem::path csv;
  bool detach = false;
  bool no_cache = false;
  bool dry_run = false;
  std::optional<int32_t> priority;
};

// Without an address, these two start a private cluster.
absl::Status RunJob(const ClientFlags& flags, const RunFlags& run);
absl::Status Bench(const ClientFlags& flags, bench::Options options);

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_COMMANDS_COMMANDS_H_
