#include "protocol/reply_log.h"

#include <utility>

#include "protocol/limits.h"

namespace farshore {

void ReplyLog::Keep(SharedReply reply) {
  const size_t bytes = reply->ByteSizeLong();
  entries_.push_back({std::move(reply), bytes});
  bytes_ += bytes;
  if (entries_.size() > kMaxKeptReplies) ForgetOldest();
  ShrinkTo(kMaxKeptReplyBytes);
}

void ReplyLog::ShrinkTo(size_t bytes) {
  while (bytes_ > bytes) ForgetOldest();
}

void ReplyLog::ForgetThrough(uint64_t sequence) {
  while (!entries_.empty() && entries_.front().reply->sequence() <= sequence) {
    ForgetOldest();
  }
}

SharedReply ReplyLog::Find(uint64_t sequence) const {
  if (entries_.empty()) return nullptr;
  const uint64_t index = sequence - entries_.front().reply->sequence();
  return index < entries_.size() ? entries_[index].reply : nullptr;
}

void ReplyLog::ForgetOldest() {
  bytes_ -= entries_.front().bytes;
  entries_.pop_front();
}

}  // namespace farshore
