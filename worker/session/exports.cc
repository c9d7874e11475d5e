#include "worker/session/exports.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/clock.h"
#include "common/hash/random.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

// Charging a minimum size for each snapshot also bounds their number.
uint64_t Cost(uint64_t size) { return std::max(size, 64 * kKiB); }

}  // namespace

absl::StatusOr<Ticket> Ticket::Parse(std::string_view text) {
  const std::vector<std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('.', 3));
  Ticket ticket{.session_id = std::string(parts[0])};
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &ticket.size)) {
    return Failure(v1::ERROR_REASON_INVALID_REQUEST,
                   "the ticket is not one that an export returned");
  }
  return ticket;
}

std::string Ticket::Issue() const {
  return absl::StrCat(session_id, ".", size, ".", NewSecret());
}

bool Exports::HasRoomFor(uint64_t size) {
  const absl::MutexLock lock(mu_);
  return Cost(size) <= capacity_ - used_;
}

absl::Status Exports::Add(const Tenant& tenant, const std::string& ticket,
                          absl::FunctionRef<absl::Status(ByteSink)> fill) {
  ABSL_ASSIGN_OR_RETURN(const Ticket parsed, Ticket::Parse(ticket));
  const uint64_t size = parsed.size;
  if (!HasRoomFor(size)) {
    DropIf([](const Snapshot& snapshot) { return snapshot.imported; });
  }
  {
    const absl::MutexLock lock(mu_);
    if (Cost(size) > capacity_ - used_) {
      return WithReason(absl::ResourceExhaustedError(absl::StrCat(
                            "no room for an export of ", FormatBytes(size),
                            ": the worker keeps up to ", FormatBytes(capacity_),
                            " of those that wait to be imported")),
                        v1::ERROR_REASON_LIMIT_EXCEEDED);
    }
    used_ += Cost(size);
  }
  absl::Cord data;
  absl::Status filled = fill([&](const absl::Cord& piece) {
    // A copy, since the piece borrows a staging slot.
    data.Append(std::string(piece));
    return absl::OkStatus();
  });
  const absl::MutexLock lock(mu_);
  if (!filled.ok()) {
    used_ -= Cost(size);
    return filled;
  }
  snapshots_[ticket] = {tenant, parsed.session_id,
                        MonotonicNow() + kExportLifetime, std::move(data)};
  return absl::OkStatus();
}

std::map<std::string, absl::Cord> Exports::OfSession(
    const std::string& session_id) {
  std::map<std::string, absl::Cord> waiting;
  const absl::MutexLock lock(mu_);
  for (const auto& [ticket, snapshot] : snapshots_) {
    if (snapshot.session_id == session_id && !snapshot.imported) {
      waiting[ticket] = snapshot.data;
    }
  }
  return waiting;
}

bool Exports::Has(const std::string& ticket) {
  const absl::MutexLock lock(mu_);
  return snapshots_.contains(ticket);
}

absl::Status Exports::Pull(const Tenant& tenant, const std::string& ticket,
                           bool keep, ByteSink sink) {
  absl::Cord data;
  {
    const absl::MutexLock lock(mu_);
    const auto it = snapshots_.find(ticket);
    if (it == snapshots_.end() || it->second.tenant != tenant ||
        (it->second.imported && !keep)) {
      return absl::NotFoundError(
          "there is no such export: it was imported already, it expired, or "
          "its session ended");
    }
    data = it->second.data;
  }
  for (uint64_t offset = 0; offset < data.size(); offset += kPieceBytes) {
    ABSL_RETURN_IF_ERROR(sink(data.Subcord(offset, kPieceBytes)));
  }
  const absl::MutexLock lock(mu_);
  const auto it = snapshots_.find(ticket);
  if (it == snapshots_.end()) return absl::OkStatus();
  it->second.imported = true;
  if (!keep) {
    snapshots_.erase(it);
    used_ -= Cost(data.size());
  }
  return absl::OkStatus();
}

void Exports::DropSession(const std::string& session_id) {
  DropIf([&](const Snapshot& snapshot) {
    return snapshot.session_id == session_id;
  });
}

void Exports::DropExpired(absl::Time now) {
  DropIf([&](const Snapshot& snapshot) { return snapshot.expiry < now; });
}

void Exports::DropIf(absl::FunctionRef<bool(const Snapshot&)> drop) {
  const absl::MutexLock lock(mu_);
  uint64_t freed = 0;
  absl::erase_if(snapshots_, [&](const auto& entry) {
    if (!drop(entry.second)) return false;
    freed += Cost(entry.second.data.size());
    return true;
  });
  used_ -= freed;
}

}  // namespace farshore
