#ifndef FARSHORE_WORKER_TENSORFLOW_EFFECTS_H_
#define FARSHORE_WORKER_TENSORFLOW_EFFECTS_H_

// What running a node may do, apart from computing its outputs. "Hidden state"
// is whatever a run can change and the model's saver does not save.

#include <cstdint>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "farshore/internal/v1/tensorflow.pb.h"
#include "worker/tensorflow/graph_audit.h"

namespace farshore::model {

// A set of the following bits. Checkpoints store them.
using Effects = uint32_t;

// Advances a seeded random generator, whose position only its kernel knows.
inline constexpr Effects kAdvancesGenerator = 1;
// Uses a variable or a mutable table that the saver leaves out.
inline constexpr Effects kUsesUnsavedResource = 2;
// Changes some variable or table.
inline constexpr Effects kWrites = 4;
// Reads the clock, or draws unseeded random numbers.
inline constexpr Effects kNondeterministic = 8;

// Returns the hidden state that a run with `effects` may change, as the bits
// kAdvancesGenerator and kUsesUnsavedResource.
constexpr Effects HiddenStateChangedBy(Effects effects) {
  return effects &
         (kAdvancesGenerator | (effects & kWrites ? kUsesUnsavedResource : 0));
}

// Whether an operation has a random generator in its kernel.
bool IsRandom(const internal::v1::TfOperation& operation);

// The effects of a node for whose operation IsRandom is true.
Effects EffectsOfRandom(const internal::v1::TfNode& node);

// The effects of each node that has any, including those of the nodes that it
// depends on and the functions that they call. May overestimate. The names
// point into `model`.
absl::flat_hash_map<std::string_view, Effects> EffectsOfNodes(
    const internal::v1::TfMetaGraph& model, const Names& random_ops);

}  // namespace farshore::model

#endif  // FARSHORE_WORKER_TENSORFLOW_EFFECTS_H_
