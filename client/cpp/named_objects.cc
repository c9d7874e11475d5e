#include "client/cpp/named_objects.h"

#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"
#include "common/text.h"

namespace farshore::client {

namespace {

// The result has the number 0 unless `object` belongs to `session`.
v1::NamedObject NamedObjectFor(const NamedObjects::mapped_type& object,
                               const OpQueue* session) {
  v1::NamedObject named;
  const auto number = [&](const Handle* handle) {
    return handle ? handle->ref().NumberIn(session) : 0;
  };
  const auto set_range = [&](const Range& range) {
    named.set_buffer(range.buffer.NumberIn(session));
    named.set_offset(range.offset);
    named.set_size(range.size);
  };
  std::visit(
      absl::Overload{
          [&](const Buffer* buffer) { set_range(buffer ? *buffer : Range()); },
          [&](const Range& range) { set_range(range); },
          [&](const TypedRange& array) {
            set_range(array.range);
            named.set_dtype(array.type.dtype);
            named.mutable_shape()->Add(array.type.shape.begin(),
                                       array.type.shape.end());
          },
          [&](const Tensor* tensor) { named.set_tensor(number(tensor)); },
          [&](const Model* model) { named.set_model(number(model)); },
          [&](const Program* program) { named.set_program(number(program)); },
          [&](const Graph* graph) { named.set_graph(number(graph)); }},
      object);
  return named;
}

}  // namespace

absl::Status AddNamedObjects(const NamedObjects& objects,
                             const OpQueue* session,
                             v1::SaveCheckpointRequest& request) {
  for (const auto& [key, object] : objects) {
    const v1::NamedObject& named = (*request.mutable_objects())[key] =
        NamedObjectFor(object, session);
    if ((named.buffer() | named.program() | named.graph() | named.tensor() |
         named.model()) == 0) {
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(key), " is no object of this session"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::NamedObject> TakenNames::Find(
    const v1::Checkpoint& checkpoint, const std::string& name,
    v1::NamedObject::NumberCase kind) const {
  const auto& objects = checkpoint.objects();
  const auto it = objects.find(name);
  if (it == objects.end() || it->second.number_case() != kind ||
      taken_.contains(name)) {
    return absl::NotFoundError(
        absl::StrCat("the session's checkpoint has no such object as ",
                     Quoted(name), ", or it was taken"));
  }
  return it->second;
}

absl::StatusOr<v1::NamedObject> TakenNames::Take(
    const v1::Checkpoint& checkpoint, const std::string& name,
    v1::NamedObject::NumberCase kind) {
  absl::StatusOr<v1::NamedObject> named = Find(checkpoint, name, kind);
  if (named.ok()) taken_.insert(name);
  return named;
}

}  // namespace farshore::client
