#include "scheduler/workers/worker_registry.h"

#include <algorithm>

#include "protocol/limits.h"

namespace farshore {

void WorkerRecord::UpdatePlacement() const {
  for (const auto& piece : hardware) piece->closed = info.draining() || suspect;
}

v1::Worker WorkerRecord::Describe() const {
  v1::Worker described = info;
  for (const auto& piece : hardware) {
    described.set_sessions(described.sessions() + piece->sessions);
  }
  return described;
}

WorkerRegistry::WorkerRegistry(Clock clock, absl::Duration silence,
                               CatalogQueue& catalog,
                               const Catalog::Snapshot& snapshot)
    : clock_(std::move(clock)),
      silence_(silence),
      catalog_(catalog),
      settled_at_(snapshot.generation > 1 ? clock_() + silence : clock_()) {
  for (const std::string& id : snapshot.draining_workers)
    were_draining_[id] = clock_();
}

WorkerRecord* WorkerRegistry::Find(const std::string& id) {
  const auto it = workers_.find(id);
  return it == workers_.end() ? nullptr : &it->second;
}

const WorkerRecord* WorkerRegistry::AtAddress(
    const std::string& address) const {
  if (address.empty()) return nullptr;
  for (const auto& [id, worker] : workers_) {
    if (worker.info.address() == address) return &worker;
  }
  return nullptr;
}

std::vector<DeviceOffer> WorkerRegistry::Offers() const {
  absl::flat_hash_map<const Hardware*, decltype(DeviceOffer::siblings)>
      siblings;
  for (const auto& [device, hardware] : placement_.candidates()) {
    siblings[hardware.get()].push_back(device);
  }
  std::vector<DeviceOffer> offers;
  for (const auto& [device, hardware] : placement_.candidates()) {
    const bool awaited = placement_.IsClaimed(*hardware);
    offers.push_back({.device = device,
                      .hardware = siblings[hardware.get()].front()->id(),
                      .siblings = siblings[hardware.get()],
                      .sessions = hardware->sessions,
                      .max_sessions = hardware->max_sessions,
                      .closed = hardware->closed,
                      .awaited = awaited,
                      .full = awaited || hardware->exclusive ||
                              hardware->sessions >= hardware->max_sessions});
  }
  return offers;
}

void WorkerRegistry::Add(const internal::v1::RegisterRequest& request,
                         std::shared_ptr<WorkerLink> link,
                         RevocationCheck revoked) {
  const v1::Worker& info = request.worker();
  WorkerRecord& worker = workers_[info.id()] = {
      .info = info,
      .link = std::move(link),
      .revoked = std::move(revoked),
      .hardware =
          placement_.AddWorker({info.devices().begin(), info.devices().end()},
                               request.max_sessions()),
      .last_heard = clock_(),
      .replicas = static_cast<size_t>(request.sessions_size())};
  if (were_draining_.erase(info.id()) > 0) worker.info.set_draining(true);
  worker.UpdatePlacement();
}

void WorkerRegistry::Remove(const std::string& id) {
  const WorkerRecord& worker = workers_.at(id);
  if (worker.info.draining()) were_draining_[id] = clock_();
  worker.link->Abandon();
  placement_.RemoveWorker(id);
  workers_.erase(id);
}

void WorkerRegistry::SetDraining(WorkerRecord& worker, bool draining) {
  if (worker.info.draining() == draining) return;
  StoreDraining(worker.info.id(), draining);
  worker.info.set_draining(draining);
  worker.UpdatePlacement();
}

void WorkerRegistry::StoreDraining(const std::string& id, bool draining) {
  catalog_.Put(RowOf(id), Catalog::Survives::kPowerCut,
               [id, draining](Catalog& catalog, auto) {
                 return catalog.SetDraining(id, draining);
               });
}

void WorkerRegistry::Suspect(const std::string& id) {
  if (WorkerRecord* worker = Find(id)) {
    worker->suspect = true;
    worker->UpdatePlacement();
  }
}

std::vector<std::pair<std::string, std::string>> WorkerRegistry::FindDead(
    absl::Duration stall) {
  const absl::Time now = clock_();
  if (now - stall < settled_at_) settled_at_ += stall;
  absl::erase_if(were_draining_, [&](const auto& entry) {
    const bool old = now - entry.second > kMaxDuration;
    if (old) StoreDraining(entry.first, false);
    return old;
  });

  std::vector<std::pair<std::string, std::string>> dead;
  for (auto& [id, worker] : workers_) {
    worker.last_heard = std::min(now, worker.last_heard + stall);
    if (worker.revoked && worker.revoked()) {
      dead.emplace_back(id, "its token was revoked");
    } else if (now - worker.last_heard > silence_) {
      dead.emplace_back(id, absl::StrCat("it was silent for ", silence_));
    } else if (!worker.link->Refuses()) {
      worker.refused = false;
    } else if (std::exchange(worker.refused, true)) {
      dead.emplace_back(id,
                        "its connection broke, and it refuses new connections");
    }
  }
  return dead;
}

}  // namespace farshore
