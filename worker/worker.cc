#include "worker/worker.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/text.h"
#include "common/threads/polling.h"
#include "protocol/end_reasons.h"
#include "protocol/errors.h"
#include "worker/process/confine/restrict.h"
#include "worker/torch/environment.h"

namespace farshore {
namespace {

// How late a timeout may be noticed.
constexpr absl::Duration kSupervisionPeriod = absl::Milliseconds(50);
// The period while nothing runs, since each wake-up costs an idle worker CPU.
constexpr absl::Duration kIdlePeriod = absl::Milliseconds(500);
// A busy session polls on two cores. Half are left for the rest of the machine.
constexpr int kCoresPerPollingSession = 4;

}  // namespace

absl::StatusOr<std::unique_ptr<Worker>> Worker::Create(
    Options options, ClusterAccess cluster, std::function<void()> on_change) {
  // A worker that was killed leaves its executors' scratch folders.
  if (std::error_code ignored; options.helpers.confine)
    std::filesystem::remove_all(options.helpers.driver_cache, ignored);
  ABSL_RETURN_IF_ERROR(CreateDirectories(options.helpers.driver_cache));
  if (!options.torch.empty()) {
    ABSL_ASSIGN_OR_RETURN(options.helpers.torch, PrepareTorch(options.torch));
  }
  const Helpers helpers(options.helpers);
  for (const std::filesystem::path& secret : options.secrets) {
    ABSL_RETURN_IF_ERROR(helpers.CheckHidden(secret));
  }
  if (options.helpers.confine) {
    ABSL_LOG_IF(WARNING, confine::LandlockVersion() == 0)
        << "this kernel has no Landlock, so executors can open this user's "
           "files";
    ABSL_LOG_IF(WARNING, !confine::HasSeccomp())
        << "this kernel has no seccomp, so executors can reach the network";
  }
  ABSL_ASSIGN_OR_RETURN(const Inventory inventory, Inventory::Take(helpers));
  ABSL_ASSIGN_OR_RETURN(std::vector<LocalDevice> devices,
                        inventory.Select(options.devices));
  for (const std::string& why : inventory.unusable) ABSL_LOG(WARNING) << why;
  ABSL_LOG_IF(WARNING, devices[0].info.api() == v1::API_CUDA &&
                           inventory.compilers.nvrtc().empty())
      << "CUDA source and tensors do not work here, since "
      << inventory.compilers.nvrtc_problem();
  ABSL_LOG_IF(WARNING, options.devices.empty() && devices[0].info.cpu())
      << "no GPU was found, so kernels run on the CPU, through Vulkan's "
         "lavapipe driver; `farshore doctor` says why";
  if (const auto& torch = options.helpers.torch; !options.torch.empty()) {
    OfferTorch(torch, devices);
    ABSL_LOG_IF(WARNING, !torch.cuda() || devices[0].info.api() != v1::API_CUDA)
        << "PyTorch " << torch.version()
        << " runs on the CPU, in sessions on Vulkan devices, since "
        << (torch.cuda() ? "this worker has no CUDA device"
                         : "it is not a build for CUDA");
  }

  auto worker = absl::WrapUnique(new Worker(
      std::move(options), cluster, std::move(on_change), inventory.compilers));
  const Options& settings = worker->options_;
  for (LocalDevice& device : devices) {
    device.info.set_id(absl::StrCat(settings.id, "/", device.info.id()));
    device.info.set_worker(settings.id);
    device.info.mutable_labels()->insert(settings.labels.begin(),
                                         settings.labels.end());
    DeviceLock& device_lock =
        worker->device_locks_
            .try_emplace(device.info.uuid(), settings.exclusive_limit)
            .first->second;
    // A warm executor would take a context that a session may need.
    const uint32_t warm =
        device.info.limits().has_max_sessions() ? 0 : settings.warm_executors;
    worker->slots_
        .emplace_back(std::move(device), device_lock, worker->helpers_, warm)
        .Refill();
  }
  worker->supervisor_.Start(kSupervisionPeriod,
                            [self = worker.get()] { self->Supervise(); });
  return worker;
}

Worker::Worker(Options options, ClusterAccess cluster,
               std::function<void()> on_change,
               const internal::v1::CompilerInfo& compilers)
    : options_(std::move(options)),
      on_change_(std::move(on_change)),
      helpers_(options_.helpers),
      blobs_(cluster.blobs, closed_),
      origin_(cluster.blobs.origin(), closed_),
      compiler_(helpers_, options_.compilations),
      programs_(compiler_, cluster.blobs, cluster.programs, compilers),
      exports_(options_.export_memory),
      tensorflow_(helpers_),
      resources_{.blobs = blobs_,
                 .origin = origin_,
                 .programs = programs_,
                 .exports = exports_,
                 .peers = cluster.peers,
                 .tensorflow = tensorflow_,
                 .closing = closed_} {}

Worker::~Worker() { CloseAll(); }

std::vector<v1::Device> Worker::devices() const {
  std::vector<v1::Device> infos;
  for (const DeviceSlot& slot : slots_) infos.push_back(slot.device.info);
  return infos;
}

absl::Status Worker::StartSession(const internal::v1::SessionSpec& spec,
                                  const internal::v1::Checkpoint* checkpoint) {
  const std::string& id = spec.session_id();
  const auto slot =
      std::ranges::find(slots_, spec.device(),
                        [](const DeviceSlot& s) { return s.device.info.id(); });
  if (slot == slots_.end()) {
    return absl::NotFoundError(
        absl::StrCat("this worker has no device ", Quoted(spec.device())));
  }
  {
    const auto settled = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      return !starting_.contains(id);
    };
    const absl::MutexLock lock(mu_, absl::Condition(&settled));
    starting_.insert(id);
  }
  absl::Status started = StartReplica(*slot, spec, checkpoint);
  const absl::MutexLock lock(mu_);
  starting_.erase(id);
  return started;
}

absl::Status Worker::StartReplica(DeviceSlot& slot,
                                  const internal::v1::SessionSpec& spec,
                                  const internal::v1::Checkpoint* checkpoint) {
  const std::string& id = spec.session_id();
  if (const auto earlier = FindSession(id)) {
    if (earlier->spec().epoch() == spec.epoch()) return absl::OkStatus();
    if (earlier->spec().epoch() > spec.epoch()) return Moved();
    earlier->Retire();
    earlier->AwaitReleased();
  }
  const bool pytorch = !spec.request().device().pytorch().empty();
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<ExecutorProcess> executor,
                        (pytorch ? slot.torch_pool : slot.pool).Take());
  std::shared_ptr<WorkerSession> session;
  {
    const absl::MutexLock lock(mu_);
    if (closed_) return absl::UnavailableError("it is shutting down");
    ended_.erase(id);
    session = sessions_[id] = std::make_shared<WorkerSession>(
        SessionOptions{.spec = spec,
                       .device = slot.device.info,
                       .device_lock = slot.device_lock,
                       .activity = slot.activity,
                       .resources = resources_,
                       .host_memory = options_.executor_memory,
                       .clear_memory = options_.clear_memory,
                       .find_graphs = options_.find_graphs,
                       .on_change = on_change_,
                       .on_wake = [this] { supervisor_.Poke(); }},
        std::move(executor));
  }
  supervisor_.Poke();
  absl::Status restored =
      checkpoint ? session->Restore(*checkpoint) : absl::OkStatus();
  if (!restored.ok()) {
    session->Close(
        absl::StrCat("its checkpoint was not restored: ", restored.message()));
    session->AwaitReleased();
  }
  return restored;
}

std::shared_ptr<WorkerSession> Worker::FindReplica(
    const internal::v1::ReplicaId& replica) {
  std::shared_ptr<WorkerSession> session = FindSession(replica.session_id());
  return session && session->spec().epoch() == replica.epoch() ? session
                                                               : nullptr;
}

std::shared_ptr<WorkerSession> Worker::FindSession(const std::string& id) {
  const absl::ReaderMutexLock lock(mu_);
  if (const auto it = sessions_.find(id); it != sessions_.end()) {
    return it->second;
  }
  const auto it = ended_.find(id);
  return it == ended_.end() ? nullptr : it->second;
}

std::vector<std::shared_ptr<WorkerSession>> Worker::TrackedSessions() {
  const absl::ReaderMutexLock lock(mu_);
  std::vector<std::shared_ptr<WorkerSession>> sessions;
  sessions.reserve(sessions_.size());
  for (const auto& [id, session] : sessions_) sessions.push_back(session);
  return sessions;
}

void Worker::CloseAll(std::string_view why) {
  {
    const absl::MutexLock lock(mu_);
    closed_ = true;
  }
  const auto sessions = TrackedSessions();
  for (const auto& session : sessions) session->Close(why);
  for (const auto& session : sessions) session->AwaitReleased();
}

bool Worker::HasSessions() {
  const absl::ReaderMutexLock lock(mu_);
  return !starting_.empty() ||
         std::ranges::any_of(sessions_, [](const auto& entry) {
           return !entry.second->released_at();
         });
}

std::vector<std::string> Worker::IrreplaceableSessions() {
  std::vector<std::string> ids;
  for (const auto& session : TrackedSessions()) {
    const v1::Session state = session->Describe();
    if (state.end_reason().empty() && !state.recoverable() &&
        session->spec().job_id().empty()) {
      ids.push_back(state.session_id());
    }
  }
  return ids;
}

std::vector<std::string> Worker::ClosedRecoverableSessions() {
  std::vector<std::shared_ptr<WorkerSession>> sessions = TrackedSessions();
  {
    const absl::ReaderMutexLock lock(mu_);
    for (const auto& [id, session] : ended_) sessions.push_back(session);
  }
  std::vector<std::string> ids;
  for (const auto& session : sessions) {
    const v1::Session state = session->Describe();
    if (state.recoverable() && state.end_reason() == kClosedByClient) {
      ids.push_back(state.session_id());
    }
  }
  return ids;
}

std::vector<internal::v1::SessionSpec> Worker::Sessions() {
  std::vector<internal::v1::SessionSpec> specs;
  for (const auto& session : TrackedSessions())
    specs.push_back(session->spec());
  return specs;
}

internal::v1::HeartbeatRequest Worker::Report() {
  internal::v1::HeartbeatRequest report;
  report.set_worker(options_.id);
  report.set_compilations(compiler_.compilations());
  for (DeviceSlot& slot : slots_) {
    (*report.mutable_activity())[slot.device.info.id()] = slot.activity.Read();
  }
  for (const auto& session : TrackedSessions()) {
    *report.add_sessions() = session->Describe(/*only_if_released=*/true);
    internal::v1::ReplicaId replica;
    replica.set_session_id(session->spec().session_id());
    replica.set_epoch(session->spec().epoch());
    if (session->silent()) *report.add_silent() = replica;
    if (const uint64_t move = session->frozen_for(); move != 0) {
      internal::v1::Freeze& freeze = *report.add_frozen();
      *freeze.mutable_replica() = replica;
      freeze.set_move(move);
    }
  }
  return report;
}

void Worker::Reported(const internal::v1::HeartbeatRequest& report,
                      const internal::v1::HeartbeatResponse& answer) {
  for (const internal::v1::Discard& discard : answer.discard()) {
    const auto session = FindReplica(discard.replica());
    if (!session) continue;
    discard.end_reason().empty() ? session->Retire()
                                 : session->Close(discard.end_reason());
  }
  for (const auto& session : TrackedSessions()) session->NoteSchedulerAnswer();
  for (const internal::v1::ReplicaId& replica : answer.renew()) {
    if (const auto session = FindReplica(replica)) session->RenewLease();
  }
  for (const internal::v1::Freeze& freeze : answer.thaw()) {
    if (const auto session = FindReplica(freeze.replica())) {
      session->Thaw(freeze.move());
    }
  }
  const absl::MutexLock lock(mu_);
  for (const v1::Session& state : report.sessions()) {
    const auto it = sessions_.find(state.session_id());
    if (state.end_reason().empty() || it == sessions_.end() ||
        it->second->spec().epoch() != state.epoch()) {
      continue;
    }
    it->second->AwaitReleased();
    ended_[it->first] = std::move(it->second);
    sessions_.erase(it);
  }
}

void Worker::Supervise() {
  const absl::Time now = MonotonicNow();
  const auto sessions = TrackedSessions();
  const auto busy = std::ranges::count_if(sessions, [&](const auto& session) {
    return now - session->last_active() < 2 * kSupervisionPeriod;
  });
  static const int kMaxPolling =
      std::max(1, UsableCores() / kCoresPerPollingSession);
  for (const auto& session : sessions) {
    session->Supervise(now, PollingAllowed() && busy <= kMaxPolling);
  }
  bool idle = true;
  for (const auto& session : sessions)
    idle &= session->EnterIdle(now - kIdlePeriod);
  for (DeviceSlot& slot : slots_) idle &= slot.Refill();
  supervisor_.SetPeriod(idle ? kIdlePeriod : kSupervisionPeriod);
  exports_.DropExpired(now);

  const absl::MutexLock lock(mu_);
  while (!ended_.empty() &&
         (ended_.size() > kMaxEndedSessions ||
          now - ended_.front().second->released_at().value_or(now) >
              kEndedSessionLifetime)) {
    ended_.pop_front();
  }
}

}  // namespace farshore
