#include "client/cpp/connections.h"

#include <utility>

namespace farshore::client {

namespace {

// How long a firewall that drops packets delays a client's first batch.
constexpr absl::Duration kProbeTime = absl::Milliseconds(750);
constexpr absl::Duration kRelaySpell = absl::Seconds(2);
constexpr size_t kMaxKeptWorkers = 256;

}  // namespace

bool WorkerEndpoint::Reachable() {
  const bool connected = AwaitConnected(
      *control(),
      absl::Now() + (unreachable_ ? absl::ZeroDuration() : kProbeTime));
  unreachable_ = !connected;
  return connected;
}

Connections::Connections(std::string address, Options options)
    : options_(options), scheduler_(std::move(address)) {}

std::shared_ptr<WorkerEndpoint> Connections::WorkerAt(
    const std::string& address) {
  const absl::MutexLock lock(mu_);
  if (workers_.size() >= kMaxKeptWorkers) {
    absl::erase_if(workers_, [](const auto& entry) {
      return entry.second.use_count() == 1;
    });
  }
  std::shared_ptr<WorkerEndpoint>& worker = workers_[address];
  if (!worker) worker = std::make_shared<WorkerEndpoint>(address);
  return worker;
}

Route::Route(std::shared_ptr<Connections> connections,
             const v1::OpenSessionResponse& session)
    : connections_(std::move(connections)),
      session_id_(session.session_id()),
      credential_(session.direct_credential()),
      worker_(options().path == Path::kRelay || session.direct_address().empty()
                  ? nullptr
                  : connections_->WorkerAt(session.direct_address())) {}

Endpoint& Route::Choose(grpc::ClientContext& context) {
  mu_.lock();
  const bool shunned = MonotonicNow() < relay_until_;
  mu_.unlock();
  if (!worker_ ||
      (options().path == Path::kAuto && (shunned || !worker_->Reachable()))) {
    return scheduler();
  }
  context.AddMetadata(kCredentialKey, credential_);
  return *worker_;
}

bool Route::ShouldRetry(const Endpoint& endpoint, const absl::Status& failure,
                        Backoff& backoff) {
  if (!IsDirect(endpoint) || options().path != Path::kAuto) {
    return backoff.WaitOut(failure);
  }
  // Whatever the error, the address may be another machine's view of the
  // worker.
  const absl::MutexLock lock(mu_);
  relay_until_ = MonotonicNow() + kRelaySpell;
  return true;
}

}  // namespace farshore::client
