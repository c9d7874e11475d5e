#ifndef FARSHORE_WORKER_SESSION_CHECK_HANDLE_TABLE_H_
#define FARSHORE_WORKER_SESSION_CHECK_HANDLE_TABLE_H_

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "protocol/op_table.h"

namespace farshore {

// A range of an allocation.
struct Region {
  uint64_t allocation = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
};

// Defined in graph_checker.h.
struct GraphShape;

struct GraphEntry {
  size_t ops = 0;
  std::shared_ptr<const GraphShape> shape;
};

// Defined in held_tensor.h.
struct HeldTensor;

struct TensorEntry {
  std::shared_ptr<const HeldTensor> held;
  uint64_t references = 1;
};

// Maps a session's handles to their objects, as of the last checked batch. A
// batch is checked before earlier batches have run, so changes can be rolled
// back until they are committed. Not thread-safe.
class HandleTable {
 public:
  // An operation's place in the session. `batch` rises with each batch.
  struct Position {
    uint64_t batch = 0;
    int op = 0;
    friend auto operator<=>(const Position&, const Position&) = default;
  };

  // What the checks have to know of an object. Most kinds need nothing.
  using Object = std::variant<std::monostate, Region, GraphEntry, TensorEntry>;

  absl::Status Add(Position at, ObjectId id, Object object = {});
  absl::Status Remove(Position at, ObjectId id);

  bool Has(ObjectId id) const { return objects_.contains(id); }
  // The pointer is good until the next change.
  absl::StatusOr<const Object*> Find(ObjectId id) const;
  size_t Count(ObjectKind kind) const {
    return counts_[static_cast<size_t>(kind)];
  }
  // Sorted by kind, and then by number.
  std::vector<ObjectId> Ids() const;

  uint64_t NewAllocation() { return ++allocations_; }

  // Takes back the changes made at `from` and later.
  void RollBack(Position from);
  // Makes the changes of `batch` and earlier batches final.
  void Commit(uint64_t batch);

 private:
  struct Change {
    Position at;
    ObjectId id;
    std::optional<Object> before;
  };

  // Returns the previous object, if any.
  std::optional<Object> Set(ObjectId id, std::optional<Object> object);

  absl::flat_hash_map<ObjectId, Object> objects_;
  std::array<size_t, kObjectKinds.size()> counts_{};
  size_t graph_ops_ = 0;
  uint64_t allocations_ = 0;
  std::deque<Change> changes_;
};

}  // namespace farshore

#endif  // FARSHORE_WORKER_SESSION_CHECK_HANDLE_TABLE_H_
