#include "worker/device/cuda/captured_stream.h"

#include <utility>

#include "absl/log/absl_check.h"
#include "absl/strings/match.h"

namespace farshore {

CapturedStream::CapturedStream(FILE*& stream, size_t limit,
                               std::string_view marker)
    : stream_(stream), original_(stream), limit_(limit), marker_(marker) {
  const auto write = [](void* self, const char* text, size_t size) {
    static_cast<CapturedStream*>(self)->Write({text, size});
    return static_cast<ssize_t>(size);
  };
  replacement_ = fopencookie(this, "w", {.write = write});
  ABSL_PCHECK(replacement_ != nullptr);
  if (!marker.empty()) setlinebuf(replacement_);
  stream = replacement_;
}

CapturedStream::~CapturedStream() {
  stream_ = original_;
  std::fclose(replacement_);
}

void CapturedStream::Write(std::string_view text) {
  if (!absl::StrContains(text, marker_)) {
    std::fwrite(text.data(), 1, text.size(), original_);
    return;
  }
  const absl::MutexLock lock(mu_);
  kept_.text += text.substr(0, limit_ - kept_.text.size());
  kept_.size += text.size();
}

PrintedText CapturedStream::Take() {
  std::fflush(replacement_);
  const absl::MutexLock lock(mu_);
  return std::exchange(kept_, {});
}

}  // namespace farshore
