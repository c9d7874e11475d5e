#include "csrc/definitions.h"

#include <utility>

namespace farshore::extension {
namespace {

// See TorchDefine.definition.
constexpr size_t kMaxDefinitions = 8192;

}  // namespace

std::shared_ptr<Definition> DefinitionCache::Find(
    std::string_view signature) const {
  const auto found = by_signature_.find(signature);
  if (found == by_signature_.end()) return nullptr;
  found->second->recently_used = true;
  return found->second;
}

void DefinitionCache::Use(const std::shared_ptr<Definition>& definition) {
  if (definition->number != 0) {
    definition->recently_used = true;
    return;
  }
  if (slots_.size() < kMaxDefinitions) {
    hand_ = slots_.size();
    slots_.emplace_back();
  } else {
    do {
      hand_ = (hand_ + 1) % slots_.size();
    } while (slots_[hand_] &&
             std::exchange(slots_[hand_]->recently_used, false));
    if (const std::shared_ptr<Definition> victim = slots_[hand_])
      Remove(*victim);
  }
  slots_[hand_] = definition;
  definition->number = hand_ + 1;
  if (!definition->signature.empty()) {
    by_signature_.emplace(definition->signature, definition);
  }
}

void DefinitionCache::Remove(Definition& definition) {
  // Two threads may have made definitions of one signature.
  if (const auto found = by_signature_.find(definition.signature);
      found != by_signature_.end() && found->second.get() == &definition) {
    by_signature_.erase(found);
  }
  definition.sent = false;
  slots_[std::exchange(definition.number, 0) - 1] = nullptr;
}

}  // namespace farshore::extension
