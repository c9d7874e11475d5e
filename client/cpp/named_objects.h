#ifndef FARSHORE_CLIENT_CPP_NAMED_OBJECTS_H_
#define FARSHORE_CLIENT_CPP_NAMED_OBJECTS_H_

#include <map>
#include <set>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "client/cpp/handles.h"
#include "client/cpp/tensors.h"
#include "farshore/v1/checkpoint_service.pb.h"

namespace farshore::client {

// A range as a row-major array, which is how other clients then see it.
struct TypedRange {
  Range range;
  TensorType type;
};

// The objects that whoever resumes a checkpoint can ask for, by name.
using NamedObjects =
    std::map<std::string,
             std::variant<const Buffer*, const Program*, const Graph*,
                          const Tensor*, const Model*, Range, TypedRange>>;

// Adds `objects`, which have to be `session`'s, to a request.
absl::Status AddNamedObjects(const NamedObjects& objects,
                             const OpQueue* session,
                             v1::SaveCheckpointRequest& request);

// Hands out each name of the checkpoint that a session was opened from, once.
class TakenNames {
 public:
  // Both fail unless `name` is an object of `kind` that has not been taken yet.
  absl::StatusOr<v1::NamedObject> Find(const v1::Checkpoint& checkpoint,
                                       const std::string& name,
                                       v1::NamedObject::NumberCase kind) const;
  absl::StatusOr<v1::NamedObject> Take(const v1::Checkpoint& checkpoint,
                                       const std::string& name,
                                       v1::NamedObject::NumberCase kind);

 private:
  std::set<std::string> taken_;
};

}  // namespace farshore::client

#endif  // FARSHORE_CLIENT_CPP_NAMED_OBJECTS_H_
