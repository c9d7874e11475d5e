#ifndef FARSHORE_PROTOCOL_REPLY_LOG_H_
#define FARSHORE_PROTOCOL_REPLY_LOG_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include "farshore/v1/batch.pb.h"

namespace farshore {

using SharedReply = std::shared_ptr<const v1::SubmitResponse>;

// The latest replies of a session, for answering resends. Past its limits it
// forgets the oldest. Not thread-safe.
class ReplyLog {
 public:
  // Replies come in sequence, without gaps.
  void Keep(SharedReply reply);
  void ForgetThrough(uint64_t sequence);
  void ShrinkTo(size_t bytes);
  // Returns null if that batch's reply is not kept.
  SharedReply Find(uint64_t sequence) const;
  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    SharedReply reply;
    size_t bytes;
  };

  void ForgetOldest();

  std::deque<Entry> entries_;
  size_t bytes_ = 0;
};

}  // namespace farshore

#endif  // FARSHORE_PROTOCOL_REPLY_LOG_H_
