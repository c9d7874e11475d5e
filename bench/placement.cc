#include "bench/placement.h"

#include <memory>

#include "absl/strings/str_cat.h"
#include "common/os/file.h"
#include "common/units.h"
#include "scheduler/scheduler.h"
#include "storage/blobs/directory_store.h"
#include "storage/catalog/sqlite_catalog.h"

namespace farshore::bench {

namespace {

class SimulatedWorker final : public WorkerLink {
 public:
  absl::Status StartSession(const internal::v1::StartSessionRequest&) override {
    return absl::OkStatus();
  }

  // No session moves here.
  absl::StatusOr<internal::v1::Checkpoint> SaveSession(
      const internal::v1::SaveSessionRequest&) override {
    return absl::UnimplementedError("");
  }
  absl::Status SetSequenceState(
      const internal::v1::SetSequenceStateRequest&) override {
    return absl::UnimplementedError("");
  }
  std::unique_ptr<SessionLink> Attach(
      const internal::v1::SessionSpec&) override {
    return nullptr;
  }
};

// One GPU, through both APIs.
internal::v1::RegisterRequest Registration(int index) {
  internal::v1::RegisterRequest request;
  request.set_max_sessions(32);
  v1::Worker& worker = *request.mutable_worker();
  worker.set_id(absl::StrCat("worker-", index));
  worker.set_address(absl::StrCat(worker.id(), ":1"));
  for (const v1::Api api : {v1::API_CUDA, v1::API_VULKAN}) {
    v1::Device& device = *worker.add_devices();
    device.set_id(absl::StrCat(worker.id(), "/", v1::Api_Name(api)));
    device.set_worker(worker.id());
    device.set_api(api);
    device.set_name("Simulated GPU");
    device.set_memory(80 * kGiB);
  }
  return request;
}

}  // namespace

absl::StatusOr<Samples> Placements(int workers) {
  constexpr int kSessionsPerWorker = 10;
  constexpr size_t kSamples = 1000;
  ABSL_ASSIGN_OR_RETURN(const TemporaryDirectory data,
                        TemporaryDirectory::Create());
  ABSL_ASSIGN_OR_RETURN(const auto catalog,
                        OpenSqliteCatalog(data.path() / "catalog"));
  ABSL_ASSIGN_OR_RETURN(const auto blobs,
                        DirectoryStore::Open({.path = data.path() / "blobs"}));
  ABSL_ASSIGN_OR_RETURN(const auto scheduler,
                        Scheduler::Create(*catalog, *blobs, {}));
  for (int i = 0; i < workers; ++i) {
    scheduler->workers().Register(Registration(i),
                                  std::make_shared<SimulatedWorker>());
  }

  v1::OpenSessionRequest request;
  request.mutable_device()->set_api(v1::API_CUDA);
  request.mutable_device()->set_name("gpu");
  request.set_memory(kGiB);
  std::string latest;
  const auto open = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        const v1::OpenSessionResponse opened,
        scheduler->opener().Open(kDefaultTenant, request, NeverStop));
    latest = opened.session_id();
    return absl::OkStatus();
  };
  for (int i = 0; i < workers * kSessionsPerWorker; ++i) {
    ABSL_RETURN_IF_ERROR(open());
  }
  Samples samples(kSamples);
  for (double& seconds : samples) {
    ABSL_ASSIGN_OR_RETURN(seconds, SecondsFor(open));
    scheduler->sessions().End(latest, "it was closed");
  }
  return samples;
}

}  // namespace farshore::bench
