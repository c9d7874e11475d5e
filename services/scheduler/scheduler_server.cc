#include "services/scheduler/scheduler_server.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "common/clock.h"
#include "common/threads/ticker.h"
#include "rpc/rpc.h"
#include "scheduler/recovery/session_reconciler.h"
#include "services/scheduler/blob_service.h"
#include "services/scheduler/checkpoint_service.h"
#include "services/scheduler/cluster_service.h"
#include "services/scheduler/device_relay.h"
#include "services/scheduler/job_service.h"
#include "services/scheduler/scheduler_service.h"
#include "services/scheduler/standby.h"
#include "services/scheduler/trace_relay.h"
#include "services/security/certificates.h"
#include "services/server/rpc_server.h"
#include "storage/blobs/bucket_store.h"
#include "storage/catalog/sqlite_catalog.h"
#include "storage/data_directory.h"

namespace farshore {

namespace {

// What a scheduler's process keeps open, whether it leads or not.
struct SharedResources {
  SchedulerServer::Options options;
  DataDirectory data;
  Authenticator& authenticator;
  // The CA certificates that verify workers. Empty without TLS.
  std::string authorities;
  // Each is null if the catalog, or the blobs, are in `data`.
  std::shared_ptr<SharedDatabase> database;
  std::unique_ptr<Bucket> bucket;

  std::shared_ptr<QuotaWaivers> waivers = std::make_shared<QuotaWaivers>();

  Quotas quotas() const {
    return [&known = authenticator, waived = waivers](const Tenant& tenant) {
      internal::v1::Quota quota = known.QuotaOf(tenant);
      if (waived->Has(tenant)) quota.clear_stored_bytes();
      return quota;
    };
  }

  // Checks that this is the catalog's blob store. With a different store, the
  // scheduler would treat every job's blobs as lost.
  absl::Status CheckBlobStore(bool settle) const {
    if (!database) return absl::OkStatus();
    return database->CheckBlobStore(
        std::string(bucket ? absl::StripSuffix(options.blobs, "/")
                           : "a data folder"),
        settle);
  }
};

// What a scheduler opens afresh each time that it takes the lead.
struct Stores {
  static absl::StatusOr<Stores> Open(const SharedResources& shared) {
    const SchedulerServer::Options& options = shared.options;
    Stores stores;
    ABSL_ASSIGN_OR_RETURN(
        stores.local,
        DirectoryStore::Open(
            shared.bucket
                ? DirectoryStore::Options{shared.data.blob_cache(),
                                          options.blob_cache, /*sync=*/false}
                : DirectoryStore::Options{shared.data.blobs(),
                                          options.blob_capacity, /*sync=*/true,
                                          shared.quotas()}));
    if (shared.bucket) {
      ABSL_ASSIGN_OR_RETURN(stores.remote, BucketStore::Open(
                                               *shared.bucket, *stores.local,
                                               options.blob_capacity,
                                               [database = shared.database] {
                                                 return !database ||
                                                        database->HoldsLease();
                                               },
                                               shared.quotas()));
    }
    if (shared.database) {
      stores.catalog = std::make_unique<SqlCatalog>(shared.database);
    } else {
      ABSL_ASSIGN_OR_RETURN(stores.catalog,
                            OpenSqliteCatalog(shared.data.catalog()));
    }
    return stores;
  }

  BlobStore& blobs() const {
    return remote ? static_cast<BlobStore&>(*remote) : *local;
  }

  std::unique_ptr<DirectoryStore> local;
  std::unique_ptr<BucketStore> remote;
  std::unique_ptr<SqlCatalog> catalog;
};

class RunningScheduler final : public SchedulerServer {
 public:
  RunningScheduler(std::shared_ptr<const SharedResources> shared, Stores stores,
                   std::unique_ptr<Scheduler> scheduler,
                   std::unique_ptr<Jobs> jobs)
      : shared_(std::move(shared)),
        stores_(std::move(stores)),
        scheduler_(std::move(scheduler)),
        jobs_(std::move(jobs)) {
    stores_.blobs().SetReclaimer([this](const Tenant& tenant) {
      return scheduler_->sessions().EvictParked(tenant);
    });
  }

  ~RunningScheduler() override { StopWork(); }

  absl::Status Stop() override {
    StopWork();
    return scheduler_->Shutdown();
  }

  absl::Status Listen(const std::string& address) {
    ABSL_ASSIGN_OR_RETURN(
        server_,
        RpcServer::Start(
            {.listen = address,
             .exposure = shared_->options.exposure,
             .services = {&device_relay_, &blob_service_, &checkpoint_service_,
                          &cluster_service_, &job_service_, &scheduler_service_,
                          &trace_relay_},
             .listed = {v1::BlobService::service_full_name(),
                        v1::CheckpointService::service_full_name(),
                        v1::ClusterService::service_full_name(),
                        v1::DeviceService::service_full_name(),
                        v1::JobService::service_full_name(),
                        v1::TraceService::service_full_name()}},
            shared_->authenticator));
    device_relay_.AcceptStreams(server_->loop());
    ticker_.Start(
        std::min(absl::Milliseconds(250), scheduler_->heartbeat_period() / 2),
        [this] {
          scheduler_->Tick();
          reconciler_.Tick();
        });
    return absl::OkStatus();
  }

  void Depose() override {
    reconciler_.Stop(absl::ZeroDuration());
    jobs_->Stop();
  }

  const Address& address() const override { return server_->address(); }

  void Survey(internal::v1::Overview& overview) override {
    overview.set_leading(true);
    scheduler_->Survey(overview);
    jobs_->Survey(overview);
    const BlobUsage usage =
        stores_.remote ? stores_.remote->Usage() : stores_.local->Usage();
    overview.set_blob_capacity(shared_->options.blob_capacity);
    overview.set_blob_held_bytes(usage.held_bytes);
    auto& tenants = *overview.mutable_tenants();
    for (const auto& [tenant, bytes] : usage.bytes)
      tenants[tenant].mutable_use()->set_stored_bytes(bytes);
    for (const auto& [tenant, quota] : shared_->authenticator.Quotas())
      *tenants[tenant].mutable_quota() = quota;
  }

 private:
  // Must run before the server stops, since workers store checkpoints through
  // it.
  void StopWork() {
    constexpr absl::Duration kLastCheckpoints = absl::Seconds(20);
    jobs_->Stop();
    reconciler_.Stop(kLastCheckpoints);
  }

  const std::shared_ptr<const SharedResources> shared_;
  const Stores stores_;
  const std::unique_ptr<Scheduler> scheduler_;
  const std::unique_ptr<Jobs> jobs_;
  DirectoryProgramIndex programs_{shared_->data.programs(), stores_.blobs()};
  SessionReconciler reconciler_{
      *scheduler_, SessionReconciler::Moves::kInBackground, shared_->waivers};

  DeviceRelay device_relay_{shared_->authenticator, *scheduler_, reconciler_};
  BlobService blob_service_{shared_->authenticator, *stores_.local,
                            stores_.remote.get()};
  CheckpointService checkpoint_service_{shared_->authenticator,
                                        scheduler_->checkpoints(), reconciler_};
  ClusterService cluster_service_{shared_->authenticator, *scheduler_,
                                  reconciler_};
  JobService job_service_{shared_->authenticator, *jobs_};
  TraceRelay trace_relay_{shared_->authenticator, *scheduler_};
  SchedulerService scheduler_service_{shared_->authenticator,
                                      shared_->authorities, *scheduler_,
                                      stores_.blobs(), programs_};

  std::unique_ptr<RpcServer> server_;
  Ticker ticker_;
};

absl::StatusOr<std::unique_ptr<SchedulerServer>> Lead(
    const std::shared_ptr<const SharedResources>& shared,
    const std::string& address, absl::FunctionRef<void()> before_listening) {
  ABSL_ASSIGN_OR_RETURN(Stores stores, Stores::Open(*shared));
  ABSL_RETURN_IF_ERROR(shared->CheckBlobStore(/*settle=*/true));
  ABSL_ASSIGN_OR_RETURN(
      auto scheduler,
      Scheduler::Create(*stores.catalog, stores.blobs(),
                        {.quotas = shared->quotas(),
                         .worker_silence = shared->options.worker_silence}));
  ABSL_ASSIGN_OR_RETURN(auto jobs, Jobs::Create(*scheduler, *stores.catalog));
  auto server = std::make_unique<RunningScheduler>(
      shared, std::move(stores), std::move(scheduler), std::move(jobs));
  before_listening();
  ABSL_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace

absl::StatusOr<std::unique_ptr<SchedulerServer>> SchedulerServer::Start(
    const Options& options, Authenticator& authenticator) {
  InitializeRpc();
  ABSL_ASSIGN_OR_RETURN(DataDirectory data,
                        DataDirectory::Open(options.data_dir));
  const auto shared = std::make_shared<SharedResources>(
      options, std::move(data), authenticator);
  if (!options.exposure.tls.empty()) {
    // Check at startup, or a standby would fail only at failover.
    ABSL_RETURN_IF_ERROR(CheckCertificate(options.exposure).status());
    ABSL_ASSIGN_OR_RETURN(shared->authorities,
                          ReadAuthorities(options.exposure.authorities()));
  }
  if (!options.blobs.empty()) {
    ABSL_ASSIGN_OR_RETURN(const Drivers* drivers, Drivers::Load());
    ABSL_ASSIGN_OR_RETURN(shared->bucket, drivers->open_s3(options.blobs));
    // Check at startup, or a standby would fail only at failover.
    const absl::Status probe = shared->bucket->Get("probe", 0, 1).status();
    if (!absl::IsNotFound(probe)) ABSL_RETURN_IF_ERROR(probe);
  }
  if (options.catalog.empty()) return Lead(shared, options.listen, [] {});
  ABSL_ASSIGN_OR_RETURN(const Drivers* drivers, Drivers::Load());
  ABSL_ASSIGN_OR_RETURN(shared->database,
                        drivers->open_postgres(options.catalog));
  ABSL_RETURN_IF_ERROR(shared->CheckBlobStore(/*settle=*/false));
  return StartStandby(options, shared->database,
                      [shared](const Address& address,
                               absl::FunctionRef<void()> before_listening) {
                        return Lead(shared, address.ToString(),
                                    before_listening);
                      });
}

}  // namespace farshore
