#include "worker/device_gate.h"

#include "common/clock.h"

namespace farshore {

void DeviceGate::Leave::operator()(DeviceGate* gate) const {
  const absl::MutexLock lock(gate->mu_);
  --gate->inside_;
  gate->exclusive_ = false;
}

DeviceGate::Pass DeviceGate::TryEnter() {
  const absl::MutexLock lock(mu_);
  return exclusive_ || !waiting_.empty() ? nullptr : Admit(Access::kShared);
}

absl::StatusOr<DeviceGate::Pass> DeviceGate::Enter(Access access,
                                                   StopCheck stopped) {
  const absl::MutexLock lock(mu_);
  const auto place = waiting_.insert(waiting_.end(), access);
  const auto my_turn = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return place == waiting_.begin() &&
           (access == Access::kExclusive ? inside_ == 0 : !exclusive_);
  };
  absl::Status waited = AwaitUnlessStopped(mu_, my_turn, stopped);
  waiting_.erase(place);
  if (!waited.ok()) return waited;
  return Admit(access);
}

DeviceGate::Pass DeviceGate::EnterForContext() {
  const absl::Time deadline = MonotonicNow() + absl::Seconds(1);
  return Enter(Access::kShared, [&] { return MonotonicNow() > deadline; })
      .value_or(nullptr);
}

DeviceGate::Pass DeviceGate::Admit(Access access) {
  ++inside_;
  exclusive_ = access == Access::kExclusive;
  return Pass(this);
}

}  // namespace farshore
