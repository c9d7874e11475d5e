#include "scheduler/catalog_queue.h"

#include <algorithm>
#include <utility>

#include "absl/log/absl_log.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "common/clock.h"
#include "common/status.h"
#include "common/threads/wait.h"
#include "protocol/limits.h"

namespace farshore {

namespace {

absl::Status NoAnswer() {
  return absl::UnavailableError(
      absl::StrCat("the catalog's database has not answered for ",
                   kCatalogTimeout, " or more"));
}

}  // namespace

CatalogQueue::CatalogQueue(Catalog& catalog, bool threaded)
    : catalog_(catalog) {
  if (threaded) thread_ = std::thread(&CatalogQueue::Serve, this);
}

CatalogQueue::~CatalogQueue() {
  mu_.lock();
  stopping_ = true;
  mu_.unlock();
  if (thread_.joinable()) thread_.join();
}

uint64_t CatalogQueue::Put(const std::string& row, Catalog::Survives survives,
                           Write write, std::shared_ptr<const void> keep) {
  const absl::MutexLock lock(mu_);
  // A row that is not queued is stored up to the latest version.
  PendingRow& pending =
      rows_.try_emplace(row, PendingRow{.stored_version = last_version_})
          .first->second;
  pending.write = std::move(write);
  pending.survives = std::max(pending.survives, survives);
  if (keep && (pending.kept.empty() || pending.kept.back() != keep))
    pending.kept.push_back(std::move(keep));
  return pending.version = ++last_version_;
}

bool CatalogQueue::Stored(const std::string& row, uint64_t version) const {
  const auto it = rows_.find(row);
  return it == rows_.end() || it->second.stored_version >= version;
}

bool CatalogQueue::IsStored(const std::string& row, uint64_t version) {
  const absl::MutexLock lock(mu_);
  return Stored(row, version);
}

absl::Status CatalogQueue::Flush(const std::optional<std::string>& row) {
  const absl::MutexLock lock(mu_);
  const auto queued = row ? rows_.find(*row) : rows_.end();
  const uint64_t version = queued == rows_.end() ? 0 : queued->second.version;
  const auto stored = [&]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return row ? Stored(*row, version) : rows_.empty();
  };
  const auto decided = [&, before = failures_]() ABSL_SHARED_LOCKS_REQUIRED(
                           mu_) { return stored() || failures_ > before; };
  while (!thread_.joinable() && !decided()) WriteFirstRow();
  ABSL_RETURN_IF_ERROR(Await(decided, row ? MonotonicNow() + kCatalogTimeout
                                          : absl::InfiniteFuture()));
  if (stored()) return absl::OkStatus();
  return latest_.ok() ? NoAnswer() : latest_;
}

absl::Status CatalogQueue::Run(std::function<void()> call) {
  const auto pending = std::make_shared<std::function<void()>>(std::move(call));
  const absl::MutexLock lock(mu_);
  calls_.push_back(pending);
  if (!thread_.joinable()) RunFirstCall();
  absl::Status ran = Await([&] { return *pending == nullptr; },
                           MonotonicNow() + kCatalogTimeout);
  if (!ran.ok()) calls_.remove(pending);
  return ran;
}

void CatalogQueue::AwaitCalls() {
  const auto idle = [this]()
                        ABSL_SHARED_LOCKS_REQUIRED(mu_) { return !in_call_; };
  const absl::MutexLock lock(mu_, absl::Condition(&idle));
}

absl::Status CatalogQueue::Await(absl::FunctionRef<bool()> done,
                                 absl::Time deadline) {
  while (!done()) {
    if (Hangs() || MonotonicNow() >= deadline) return NoAnswer();
    mu_.AwaitWithTimeout(absl::Condition(&done), kStopCheckPeriod);
  }
  return absl::OkStatus();
}

bool CatalogQueue::Hangs() const {
  return MonotonicNow() - busy_since_ > kCatalogTimeout;
}

absl::Status CatalogQueue::problem() {
  const absl::MutexLock lock(mu_);
  return Hangs() ? NoAnswer() : latest_;
}

absl::Status CatalogQueue::Commit(const std::string& row) {
  return InContext("the change takes effect, but is not stored yet",
                   Flush(row));
}

void CatalogQueue::LogOutages() {
  const absl::Status now = problem();
  const absl::MutexLock lock(mu_);
  if (std::exchange(logged_down_, !now.ok()) == !now.ok()) return;
  if (now.ok()) {
    ABSL_LOG(INFO) << "the catalog is back";
  } else {
    ABSL_LOG(WARNING) << "calls that have to write fail: " << now.message();
  }
}

size_t CatalogQueue::pending_writes() {
  const absl::MutexLock lock(mu_);
  return rows_.size();
}

void CatalogQueue::Serve() {
  constexpr absl::Duration kPingPeriod = absl::Seconds(1);
  constexpr absl::Duration kRetryPause = absl::Milliseconds(100);
  const auto has_work = [this]() ABSL_SHARED_LOCKS_REQUIRED(mu_) {
    return stopping_ || !calls_.empty() || (!rows_.empty() && latest_.ok());
  };
  const absl::MutexLock lock(mu_);
  while (!stopping_) {
    const bool woken = mu_.AwaitWithTimeout(
        absl::Condition(&has_work), latest_.ok() ? kPingPeriod : kRetryPause);
    if (!calls_.empty()) RunFirstCall();
    if (!rows_.empty()) {
      WriteFirstRow();
    } else if (!woken) {
      latest_ = InContext("the catalog",
                          Unlocked([this] { return catalog_.Ping(); }));
    }
  }
}

void CatalogQueue::RunFirstCall() {
  const PendingCall call = std::move(calls_.front());
  calls_.pop_front();
  in_call_ = true;
  Unlocked([&] {
    (*call)();
    return absl::OkStatus();
  }).IgnoreError();
  *call = nullptr;
  in_call_ = false;
}

void CatalogQueue::WriteFirstRow() {
  const PendingRow row = rows_.front().second;
  latest_ =
      InContext("the catalog",
                Unlocked([&] { return row.write(catalog_, row.survives); }));
  if (!latest_.ok()) {
    ++failures_;
  } else if (rows_.front().second.version == row.version) {
    rows_.pop_front();
  } else {
    // The row changed during the write. Requeue it last, so that a busy row
    // cannot starve the others.
    rows_.front().second.stored_version = row.version;
    rows_.insert(rows_.extract(rows_.begin()));
  }
}

absl::Status CatalogQueue::Unlocked(absl::FunctionRef<absl::Status()> io) {
  busy_since_ = MonotonicNow();
  mu_.unlock();
  absl::Status status = io();
  mu_.lock();
  busy_since_ = absl::InfiniteFuture();
  return status;
}

}  // namespace farshore
