#ifndef FARSHORE_TORCH_CSRC_DEFINITIONS_H_
#define FARSHORE_TORCH_CSRC_DEFINITIONS_H_

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "csrc/layout.h"

namespace farshore::extension {

// What an operator gives for one signature.
struct Outcome {
  // A return that is not one of the arguments.
  struct Return {
    // Set for anything but a tensor or a list of tensors.
    std::optional<c10::IValue> value;
    // Set for a list.
    std::optional<size_t> count;
  };

  std::vector<Return> returns;
  // The layouts of the tensors among `returns`, in order.
  std::vector<Layout> tensors;
  // The `out` tensors that have to be resized first, by their place among the
  // call's tensors.
  std::vector<std::pair<size_t, Layout>> resized;
};

// An operation or a graph, as the worker stores it under a number.
struct Definition {
  // What finds an operation in the cache. Empty for a graph.
  std::string signature;
  // A serialised TorchOperation or TorchGraph.
  std::string body;
  Outcome outcome;
  // Roughly how long it keeps the device busy, in launches.
  uint64_t weight = 1;

  // The cache owns these. `number` is 0 while the definition is not in it.
  uint32_t number = 0;
  bool sent = false;
  bool recently_used = false;
};

// Gives definitions the worker's numbers, and takes them back from those that
// are least used, by the clock algorithm. Not thread-safe.
class DefinitionCache {
 public:
  std::shared_ptr<Definition> Find(std::string_view signature) const;
  // Makes sure that `definition` has a number.
  void Use(const std::shared_ptr<Definition>& definition);
  void Remove(Definition& definition);
  // Find gives none of the present definitions after this.
  void ForgetSignatures() { by_signature_.clear(); }

 private:
  // By number, less 1.
  std::vector<std::shared_ptr<Definition>> slots_;
  size_t hand_ = 0;
  std::unordered_map<std::string_view, std::shared_ptr<Definition>>
      by_signature_;
};

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_DEFINITIONS_H_
