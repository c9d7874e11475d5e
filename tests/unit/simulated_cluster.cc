#include "tests/unit/simulated_cluster.h"

#include <deque>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "protocol/errors.h"
#include "storage/blobs/contents.h"

namespace farshore {

namespace {

class SimulatedStream final : public SessionLink {
 public:
  SimulatedStream(SimulatedWorker& worker, internal::v1::SessionSpec spec,
                  SimulatedWorker::Network network)
      : worker_(worker), spec_(std::move(spec)), network_(std::move(network)) {}

  bool Write(const v1::SubmitRequest& batch) override {
    const uint64_t sequence = batch.sequence();
    const absl::StatusOr<uint64_t> state =
        network_()
            ? worker_.Run(spec_, batch.ops(0).copy_out().offset(), sequence)
            : absl::UnavailableError("");
    const bool arrives = state.ok() && network_();
    const absl::MutexLock lock(mu_);
    broken_ |= !arrives;
    if (broken_) return false;
    v1::SubmitResponse& reply = replies_.emplace_back();
    reply.set_sequence(sequence);
    reply.add_results()->set_data(absl::StrCat(*state));
    return true;
  }

  bool Read(v1::SubmitResponse& reply) override {
    const auto ready = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
      return broken_ || !replies_.empty();
    };
    const absl::MutexLock lock(mu_, absl::Condition(&ready));
    if (broken_) return false;
    reply = std::move(replies_.front());
    replies_.pop_front();
    return true;
  }

  void Cancel() override {
    const absl::MutexLock lock(mu_);
    broken_ = true;
  }

  // The scheduler has the replica discarded at its next report.
  absl::Status Close() override { return absl::OkStatus(); }

  // Bulk copies are left to the tests on real processes.
  absl::Status Upload(uint64_t, uint64_t, const absl::Cord&) override {
    return absl::UnimplementedError("");
  }
  absl::Status Download(uint64_t, uint64_t, std::optional<uint64_t>,
                        RangeSink) override {
    return absl::UnimplementedError("");
  }
  absl::Status FinishDownload(uint64_t) override {
    return absl::UnimplementedError("");
  }

 private:
  SimulatedWorker& worker_;
  const internal::v1::SessionSpec spec_;
  const SimulatedWorker::Network network_;
  absl::Mutex mu_;
  bool broken_ ABSL_GUARDED_BY(mu_) = false;
  std::deque<v1::SubmitResponse> replies_ ABSL_GUARDED_BY(mu_);
};

}  // namespace

absl::Status SimulatedWorker::OverNetwork(
    absl::FunctionRef<absl::Status()> call) {
  if (!network_() || Refuses()) {
    return absl::UnavailableError("the request was lost");
  }
  absl::Status status = call();
  return network_() ? status : absl::UnavailableError("the answer was lost");
}

SimulatedWorker::SimulatedReplica* SimulatedWorker::Find(const std::string& id,
                                                         uint64_t epoch) {
  const auto it = replicas_.find(id);
  return it != replicas_.end() && it->second.spec.epoch() == epoch ? &it->second
                                                                   : nullptr;
}

absl::Status SimulatedWorker::StartSession(
    const internal::v1::StartSessionRequest& request) {
  return OverNetwork([&]() -> absl::Status {
    const Contents contents(blobs_, request.spec().tenant());
    // Its `answered` stands for the memory.
    internal::v1::Progress memory;
    internal::v1::Progress progress;
    ABSL_RETURN_IF_ERROR(contents.Parse(request.checkpoint().memory(), memory));
    ABSL_RETURN_IF_ERROR(
        contents.Parse(request.checkpoint().progress(), progress));
    const absl::MutexLock lock(mu_);
    SimulatedReplica& replica = replicas_[request.spec().session_id()];
    if (replica.spec.epoch() < request.spec().epoch()) {
      replica = {request.spec(), memory.answered(), progress.answered()};
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<internal::v1::Checkpoint> SimulatedWorker::SaveSession(
    const internal::v1::SaveSessionRequest& request) {
  internal::v1::Checkpoint checkpoint;
  checkpoint.set_format(1);
  ABSL_RETURN_IF_ERROR(OverNetwork([&]() -> absl::Status {
    const absl::MutexLock lock(mu_);
    SimulatedReplica* replica =
        Find(request.replica().session_id(), request.replica().epoch());
    if (!replica) return absl::NotFoundError("no such replica");
    replica->frozen_for = std::max(replica->frozen_for, request.move());
    const auto store = [&](uint64_t number) {
      internal::v1::Progress holder;
      holder.set_answered(number);
      return Contents(blobs_, replica->spec.tenant())
          .Put(holder.SerializeAsCord());
    };
    ABSL_ASSIGN_OR_RETURN(*checkpoint.mutable_memory(), store(replica->state));
    ABSL_ASSIGN_OR_RETURN(*checkpoint.mutable_progress(),
                          store(replica->answered));
    return absl::OkStatus();
  }));
  return checkpoint;
}

absl::Status SimulatedWorker::SetSequenceState(
    const internal::v1::SetSequenceStateRequest& request) {
  return OverNetwork([&] {
    const absl::MutexLock lock(mu_);
    const SimulatedReplica* replica =
        Find(request.replica().session_id(), request.replica().epoch());
    if (!replica) return absl::NotFoundError("no such replica");
    return replica->answered == request.state().answered()
               ? absl::OkStatus()
               : absl::DataLossError("the replay left batches out");
  });
}

std::unique_ptr<SessionLink> SimulatedWorker::Attach(
    const internal::v1::SessionSpec& spec) {
  return std::make_unique<SimulatedStream>(*this, spec, network_);
}

bool SimulatedWorker::Refuses() {
  const absl::MutexLock lock(mu_);
  return dead_;
}

internal::v1::RegisterRequest SimulatedWorker::Registration() {
  internal::v1::RegisterRequest request;
  request.set_max_sessions(3);
  request.mutable_worker()->set_id(id_);
  request.mutable_worker()->set_address(id_);
  v1::Device& device = *request.mutable_worker()->add_devices();
  device.set_id(id_ + "/0");
  device.set_worker(id_);
  const absl::MutexLock lock(mu_);
  for (const auto& [id, replica] : replicas_)
    *request.add_sessions() = replica.spec;
  return request;
}

internal::v1::HeartbeatRequest SimulatedWorker::Report() {
  internal::v1::HeartbeatRequest report;
  report.set_worker(id_);
  const absl::MutexLock lock(mu_);
  for (const v1::Session& ended : std::exchange(unreported_ends_, {}))
    *report.add_sessions() = ended;
  for (const auto& [id, replica] : replicas_) {
    v1::Session& state = *report.add_sessions();
    state.set_session_id(id);
    state.set_epoch(replica.spec.epoch());
    if (replica.frozen_for == 0) continue;
    internal::v1::Freeze& freeze = *report.add_frozen();
    freeze.mutable_replica()->set_session_id(id);
    freeze.mutable_replica()->set_epoch(replica.spec.epoch());
    freeze.set_move(replica.frozen_for);
  }
  return report;
}

void SimulatedWorker::Reported(const internal::v1::HeartbeatResponse& answer) {
  const absl::MutexLock lock(mu_);
  for (const internal::v1::Discard& discard : answer.discard()) {
    const internal::v1::ReplicaId& id = discard.replica();
    if (!Find(id.session_id(), id.epoch())) continue;
    replicas_.erase(id.session_id());
    if (discard.end_reason().empty()) continue;
    v1::Session& ended = unreported_ends_.emplace_back();
    ended.set_session_id(id.session_id());
    ended.set_epoch(id.epoch());
    ended.set_end_reason(discard.end_reason());
  }
  for (const internal::v1::Freeze& freeze : answer.thaw()) {
    SimulatedReplica* replica =
        Find(freeze.replica().session_id(), freeze.replica().epoch());
    if (replica && replica->frozen_for == freeze.move())
      replica->frozen_for = 0;
  }
}

absl::StatusOr<uint64_t> SimulatedWorker::Run(
    const internal::v1::SessionSpec& spec, uint64_t input, uint64_t sequence) {
  const absl::MutexLock lock(mu_);
  SimulatedReplica* replica = Find(spec.session_id(), spec.epoch());
  if (!replica || replica->frozen_for != 0) return Moved();
  if (sequence != 0) replica->answered = sequence;
  return replica->state = Mixed(replica->state, input);
}

bool SimulatedWorker::Serves(const internal::v1::SessionSpec& spec) {
  const absl::MutexLock lock(mu_);
  const SimulatedReplica* replica = Find(spec.session_id(), spec.epoch());
  return replica && replica->frozen_for == 0;
}

size_t SimulatedWorker::replicas() {
  const absl::MutexLock lock(mu_);
  return replicas_.size();
}

void SimulatedWorker::Kill() {
  const absl::MutexLock lock(mu_);
  dead_ = true;
  replicas_.clear();
}

}  // namespace farshore
