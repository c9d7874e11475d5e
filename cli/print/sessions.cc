#include "cli/print/sessions.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/print/output.h"
#include "common/clock.h"
#include "common/text.h"
#include "protocol/session_spec.h"

namespace farshore::cli {

namespace {

std::string AgeOf(const v1::Session& session, absl::Time now) {
  if (!session.has_create_time()) return "unknown";
  const absl::Duration age = std::max(
      now - FromTimestamp(session.create_time()), absl::ZeroDuration());
  if (age < absl::Seconds(1)) return "0s";
  return absl::FormatDuration(absl::Trunc(
      age, age < absl::Hours(1) ? absl::Seconds(1) : absl::Minutes(1)));
}

std::string BytesOrNone(uint64_t bytes) {
  return bytes > 0 ? FormatBytes(bytes) : "none";
}

std::string KindOf(const v1::Session& session) {
  std::vector<std::string> kinds;
  if (session.exclusive()) kinds.emplace_back("exclusive");
  if (session.recoverable()) kinds.emplace_back("recoverable");
  if (session.pinned()) kinds.emplace_back("pinned");
  return kinds.empty() ? "plain" : absl::StrJoin(kinds, ", ");
}

// What a session is for, what it waits for, and why it holds up others.
std::string NoteOn(const v1::Session& session) {
  std::vector<std::string> notes;
  if (!session.job_id().empty())
    notes.push_back("runs job " + session.job_id());
  if (!session.waiting_for().empty()) {
    notes.push_back("waits for " + session.waiting_for());
  }
  if (session.has_holding_device()) {
    notes.push_back(absl::StrFormat(
        "has held the device for %.1f s",
        absl::ToDoubleSeconds(FromProto(session.holding_device()))));
  } else if (!session.pinned_reason().empty()) {
    notes.push_back("pinned, since " + session.pinned_reason());
  }
  return absl::StrJoin(notes, "; ");
}

}  // namespace

std::string DescribeOwner(const v1::Owner& owner) {
  const std::string& host =
      owner.host().empty() ? owner.address() : owner.host();
  if (owner.token_id().empty()) return host.empty() ? "unknown" : host;
  return absl::StrCat(owner.token_note().empty() ? "token " + owner.token_id()
                                                 : owner.token_note(),
                      " on ", host);
}

void PrintSessions(v1::ListSessionsResponse listed) {
  std::ranges::stable_sort(
      listed.mutable_sessions()->pointer_begin(),
      listed.mutable_sessions()->pointer_end(), std::greater<>(),
      [](const v1::Session* session) { return MemoryTaken(*session); });
  std::vector<std::vector<std::string>> rows = {
      {"SESSION", "TENANT", "OWNER", "AGE", "DEVICE", "RESERVED", "IN USE",
       "BUDGET", "BATCHES", "KIND", "NOTE"}};
  for (const v1::Session& session : listed.sessions()) {
    rows.push_back({session.session_id(), session.tenant(),
                    DescribeOwner(session.owner()),
                    AgeOf(session, FromTimestamp(listed.list_time())),
                    session.device().empty() ? "none" : session.device(),
                    BytesOrNone(session.memory_reserved()),
                    FormatBytes(session.memory_used()),
                    BytesOrNone(session.memory_budget()),
                    absl::StrCat(session.next_sequence() - 1), KindOf(session),
                    NoteOn(session)});
  }
  PrintTable(rows);
}

}  // namespace farshore::cli
