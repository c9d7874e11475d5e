#ifndef FARSHORE_WORKER_TENSORFLOW_GRAPH_AUDIT_H_
#define FARSHORE_WORKER_TENSORFLOW_GRAPH_AUDIT_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "farshore/internal/v1/tensorflow.pb.h"

namespace farshore::model {

using Names = absl::flat_hash_set<std::string_view>;
using Edges =
    absl::flat_hash_map<std::string_view, std::vector<std::string_view>>;

// The node of "node", "node:1" or "^node".
std::string_view NodeIn(std::string_view tensor);

// A node's own operation or function first, and then those that its attributes
// name.
std::vector<std::string_view> CalleesOf(const internal::v1::TfNode& node);

// From each node to those that have it as an input.
Edges UsersOf(
    const google::protobuf::RepeatedPtrField<internal::v1::TfNode>& nodes);

// `roots`, and all the nodes that they depend on.
Names NeededBy(
    const google::protobuf::RepeatedPtrField<internal::v1::TfNode>& nodes,
    std::vector<std::string_view> roots);

// Checks that a graph and its functions have no `refused` operation, with two
// exceptions: guarded asset readers, and the saver's operations, whose paths
// must start with the path that the saver is given. Returns the names of the
// nodes that depend on that path. The names point into `model`.
absl::StatusOr<Names> AuditGraph(const internal::v1::TfMetaGraph& model,
                                 const Names& refused);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_GRAPH_AUDIT_H_
