#include "worker/session/check/handle_table.h"

#include <algorithm>
#include <string_view>

#include "absl/status/status_macros.h"
#include "protocol/errors.h"
#include "protocol/limits.h"

namespace farshore {
namespace {

size_t GraphOps(const HandleTable::Object& object) {
  const auto* graph = std::get_if<GraphEntry>(&object);
  return graph ? graph->ops : 0;
}

absl::Status TooMany(size_t limit, std::string_view what) {
  return WithReason(
      absl::ResourceExhaustedError(absl::StrCat(
          "a session holds at most ", limit, " ", what, "s; free some")),
      v1::ERROR_REASON_LIMIT_EXCEEDED);
}

}  // namespace

absl::Status HandleTable::Add(Position at, ObjectId id, Object object) {
  const ObjectKindTraits& kind = TraitsOf(id.first);
  if (id.second == 0) {
    return Failure(v1::ERROR_REASON_INVALID_REQUEST, "the new ", kind.name,
                   " has no number; numbers start at 1");
  }
  if (Has(id)) {
    return Failure(v1::ERROR_REASON_HANDLE_IN_USE, kind.name, " ", id.second,
                   " exists already; free it, or use another number");
  }
  if (Count(id.first) >= kind.limit) return TooMany(kind.limit, kind.name);
  if (graph_ops_ + GraphOps(object) > kMaxGraphOps) {
    return TooMany(kMaxGraphOps, "recorded operation");
  }
  changes_.push_back({at, id, Set(id, std::move(object))});
  return absl::OkStatus();
}

absl::Status HandleTable::Remove(Position at, ObjectId id) {
  ABSL_RETURN_IF_ERROR(Find(id).status());
  changes_.push_back({at, id, Set(id, std::nullopt)});
  return absl::OkStatus();
}

absl::StatusOr<const HandleTable::Object*> HandleTable::Find(
    ObjectId id) const {
  const auto it = objects_.find(id);
  if (it != objects_.end()) return &it->second;
  return Failure(v1::ERROR_REASON_UNKNOWN_HANDLE, "there is no ",
                 TraitsOf(id.first).name, " ", id.second,
                 ": it was never made, or it was ",
                 id.first == ObjectKind::kTensor ? "released" : "freed");
}

std::vector<ObjectId> HandleTable::Ids() const {
  std::vector<ObjectId> ids;
  ids.reserve(objects_.size());
  for (const auto& [id, object] : objects_) ids.push_back(id);
  std::ranges::sort(ids);
  return ids;
}

void HandleTable::RollBack(Position from) {
  for (; !changes_.empty() && changes_.back().at >= from; changes_.pop_back()) {
    Set(changes_.back().id, std::move(changes_.back().before));
  }
}

void HandleTable::Commit(uint64_t batch) {
  while (!changes_.empty() && changes_.front().at.batch <= batch) {
    changes_.pop_front();
  }
}

std::optional<HandleTable::Object> HandleTable::Set(
    ObjectId id, std::optional<Object> object) {
  size_t& count = counts_[static_cast<size_t>(id.first)];
  std::optional<Object> before;
  if (auto node = objects_.extract(id)) {
    before = std::move(node.mapped());
    --count;
    graph_ops_ -= GraphOps(*before);
  }
  if (object) {
    ++count;
    graph_ops_ += GraphOps(*object);
    objects_.emplace(id, *std::move(object));
  }
  return before;
}

}  // namespace farshore
