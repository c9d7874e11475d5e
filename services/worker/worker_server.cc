#include "services/worker/worker_server.h"

#include <atomic>
#include <optional>
#include <utility>
#include <vector>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/clock.h"
#include "common/hash/random.h"
#include "common/threads/ticker.h"
#include "protocol/errors.h"
#include "protocol/version.h"
#include "services/server/rpc_server.h"
#include "services/worker/device_service.h"
#include "services/worker/membership.h"
#include "services/worker/remote_cluster.h"
#include "services/worker/tunnel_dialer.h"
#include "services/worker/worker_service.h"
#include "storage/blobs/caching_store.h"
#include "storage/data_directory.h"

namespace farshore {

namespace {

class RunningWorker final : public WorkerServer {
 public:
  RunningWorker(Options options, const Credentials& credentials,
                DataDirectory data, std::unique_ptr<DirectoryStore> cache)
      : options_(std::move(options)),
        data_(std::move(data)),
        cache_(std::move(cache)),
        scheduler_(options_.scheduler, credentials) {
    authenticator_.TrustScheduler(secret_);
  }

  ~RunningWorker() override {
    heartbeat_.Stop();
    if (worker_) worker_->CloseAll();
    if (membership_) membership_->Leave();
  }

  absl::Status Listen() {
    options_.worker.id = absl::StrCat(HostName(), "-", RandomHex(3));
    options_.worker.helpers.driver_cache = data_.driver_cache();
    options_.worker.secrets = {options_.data_dir};
    if (authenticator_.guarded()) {
      options_.worker.clear_memory = true;
      options_.worker.secrets.insert(
          options_.worker.secrets.end(),
          {options_.token_file, options_.exposure.key()});
    }
    ABSL_ASSIGN_OR_RETURN(
        worker_, Worker::Create(
                     options_.worker,
                     {.blobs = blobs_, .programs = cluster_, .peers = cluster_},
                     [this] { heartbeat_.Poke(); }));
    device_service_ = std::make_unique<DeviceService>(
        authenticator_, *worker_, options_.worker.id, scheduler_);
    worker_service_ =
        std::make_unique<WorkerService>(authenticator_, *worker_, secret_);
    ABSL_ASSIGN_OR_RETURN(
        server_,
        RpcServer::Start(
            {.listen = options_.listen,
             .exposure = options_.exposure,
             .services = {device_service_.get(), &device_service_->traces(),
                          worker_service_.get()},
             .listed = {v1::DeviceService::service_full_name(),
                        v1::TraceService::service_full_name()},
             .serving = [this] { return joined_.load(); }},
            authenticator_));
    device_service_->AcceptStreams(server_->loop());
    return absl::OkStatus();
  }

  absl::Status Join(StopCheck stopped) {
    ABSL_ASSIGN_OR_RETURN(internal::v1::RegisterRequest registration,
                          Registration());
    auto membership = std::make_unique<Membership>(
        scheduler_, *worker_, authenticator_, std::move(registration),
        [this](std::string_view why) { return DialOut(why); });
    const absl::Time deadline = MonotonicNow() + options_.join_timeout;
    absl::Status joined = membership->Join();
    ABSL_LOG_IF(WARNING, absl::IsUnavailable(joined))
        << "no scheduler answers at " << options_.scheduler
        << (authenticator_.guarded()
                ? ""
                : " (if it has --tls, a worker needs that too)")
        << "; trying for " << options_.join_timeout << ": " << joined.message();
    for (;
         absl::IsUnavailable(joined) && MonotonicNow() < deadline && !stopped();
         joined = membership->Join()) {
      absl::SleepFor(absl::Milliseconds(100));
    }
    ABSL_RETURN_IF_ERROR(InContext(
        absl::StrCat("cannot join the scheduler at ", options_.scheduler),
        joined));
    membership_ = std::move(membership);
    joined_ = true;
    heartbeat_.Start(membership_->period(),
                     [this] { heartbeat_.SetPeriod(membership_->Beat()); });
    return absl::OkStatus();
  }

  const Address& address() const override { return server_->address(); }

  absl::Status CheckNotRevoked() const override {
    if (!membership_->revoked()) return absl::OkStatus();
    return absl::UnauthenticatedError(absl::StrCat(
        "worker ", options_.worker.id,
        " ended its sessions and stopped, since the scheduler at ",
        options_.scheduler,
        " refuses its token, which was revoked; start it with a new one"));
  }

  absl::Status Drain(StopCheck stopped) override {
    if (options_.temporary) return absl::OkStatus();
    membership_->AskForDrain();
    heartbeat_.Poke();
    const absl::Time deadline = MonotonicNow() + options_.drain_timeout;
    const auto over = [&] {
      return membership_->drain_asked() &&
             (!worker_->HasSessions() ||
              (options_.embedded && !membership_->connected()));
    };
    while (!over() && MonotonicNow() < deadline && !stopped()) {
      ABSL_RETURN_IF_ERROR(CheckNotRevoked());
      absl::SleepFor(absl::Milliseconds(5));
    }
    const std::vector<std::string> dropped = worker_->IrreplaceableSessions();
    if (dropped.empty()) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrCat("worker ", options_.worker.id,
                     " stopped, and ended the sessions that had not moved: ",
                     absl::StrJoin(dropped, ", ")));
  }

 private:
  absl::Status DialOut(std::string_view why) {
    // A tunnel exposes the worker as listening beyond loopback would.
    if (!authenticator_.guarded() && !options_.exposure.insecure &&
        !Address::Parse(options_.scheduler).value_or(Address()).loopback()) {
      return absl::FailedPreconditionError(absl::StrCat(
          why,
          ", and serving over its own connections needs --tls, or else "
          "--insecure"));
    }
    ABSL_RETURN_IF_ERROR(TunnelDialer::CheckPath(scheduler_));
    ABSL_LOG(INFO) << why << ", so it serves over connections that it opens";
    tunnels_.emplace(scheduler_, secret_, address().Local().ToString());
    return absl::OkStatus();
  }

  absl::StatusOr<internal::v1::RegisterRequest> Registration() const {
    ABSL_ASSIGN_OR_RETURN(const Address advertised,
                          AdvertisedAddress(options_.advertise, address()));
    internal::v1::RegisterRequest registration;
    registration.set_protocol(kClusterProtocol);
    registration.set_secret(secret_);
    registration.set_max_sessions(options_.max_sessions);
    v1::Worker& info = *registration.mutable_worker();
    info.set_id(options_.worker.id);
    info.set_address(advertised.ToString());
    info.set_version(Version());
    for (v1::Device& device : worker_->devices()) {
      *info.add_devices() = std::move(device);
    }
    return registration;
  }

  Options options_;
  const std::string secret_ = NewSecret();
  const DataDirectory data_;
  const std::unique_ptr<DirectoryStore> cache_;
  Authenticator authenticator_{!options_.exposure.tls.empty()};
  std::atomic<bool> joined_ = false;
  Endpoint scheduler_;
  RemoteCluster cluster_{scheduler_};
  CachingStore blobs_{*cache_, cluster_};
  Ticker heartbeat_;

  std::unique_ptr<Worker> worker_;
  std::unique_ptr<DeviceService> device_service_;
  std::unique_ptr<WorkerService> worker_service_;
  std::unique_ptr<RpcServer> server_;
  std::optional<TunnelDialer> tunnels_;
  std::unique_ptr<Membership> membership_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerServer>> WorkerServer::Start(
    Options options, StopCheck stopped) {
  ABSL_RETURN_IF_ERROR(Address::Parse(options.scheduler).status());
  Credentials credentials;
  if (!options.exposure.tls.empty()) {
    ABSL_ASSIGN_OR_RETURN(
        credentials,
        Credentials::Load(options.token_file, options.exposure.authorities()));
    if (options.embedded) credentials = credentials.ForAnyServer();
  }
  ABSL_ASSIGN_OR_RETURN(DataDirectory data,
                        DataDirectory::Open(options.data_dir));
  ABSL_ASSIGN_OR_RETURN(
      auto cache, DirectoryStore::Open({.path = data.blobs(),
                                        .capacity = options.cache_capacity,
                                        .sync = false}));
  auto server = std::make_unique<RunningWorker>(
      std::move(options), credentials, std::move(data), std::move(cache));
  ABSL_RETURN_IF_ERROR(server->Listen());
  ABSL_RETURN_IF_ERROR(server->Join(stopped));
  return server;
}

}  // namespace farshore
