#ifndef FARSHORE_TORCH_CSRC_OP_LOG_H_
#define FARSHORE_TORCH_CSRC_OP_LOG_H_

#include <cstdint>
#include <deque>
#include <string>

#include "csrc/wire.h"

namespace farshore::extension {

// Operations that Python has yet to take, as parts of a SubmitRequest. Not
// thread-safe.
class OpLog {
 public:
  // What fits in one batch.
  struct Chunk {
    int64_t id = 0;
    int64_t ops = 0;
    std::string bytes;
  };

  // Appends an Op whose field `kind` has what `body` writes to its argument.
  // Pass `size` if that is large.
  template <typename Body>
  void Append(int kind, const Body& body, size_t size = 0) {
    if (open_.ops >= kMaxOps || open_.bytes.size() + size > kMaxBytes) Seal();
    Writer out(open_.bytes);
    out.Message(field::kBatchOps,
                [&] { out.Message(kind, [&] { body(out); }); });
    ++open_.ops;
  }

  bool has_full_chunk() const { return !sealed_.empty(); }

  // Returns the same chunk until it is released, so that Ctrl-C in Python can
  // neither lose nor repeat one. Null if there is none.
  const Chunk* Peek() {
    if (sealed_.empty()) Seal();
    return sealed_.empty() ? nullptr : &sealed_.front();
  }
  void Release(int64_t id) {
    if (!sealed_.empty() && sealed_.front().id == id) sealed_.pop_front();
  }

 private:
  // A worker passes a longer batch through another thread.
  static constexpr int64_t kMaxOps = 2000;
  static constexpr size_t kMaxBytes = 1 << 20;

  void Seal() {
    if (open_.ops == 0) return;
    const int64_t next = open_.id + 1;
    sealed_.push_back(std::move(open_));
    open_ = {.id = next};
  }

  Chunk open_{.id = 1};
  std::deque<Chunk> sealed_;
};

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_OP_LOG_H_
