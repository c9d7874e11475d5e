#ifndef FARSHORE_TORCH_CSRC_NUMBER_POOL_H_
#define FARSHORE_TORCH_CSRC_NUMBER_POOL_H_

#include <c10/util/Exception.h>

#include <cstdint>
#include <vector>

namespace farshore::extension {

// Hands out the numbers of a range, and reuses freed ones. Not thread-safe.
class NumberPool {
 public:
  NumberPool(const char* what, uint32_t first, uint32_t count)
      : what_(what), first_(first), count_(count) {}

  uint32_t Take() {
    if (spare_.empty()) {
      TORCH_CHECK(used_ < count_, "a farshore device holds at most ", count_,
                  " ", what_);
      return first_ + used_++;
    }
    const uint32_t number = spare_.back();
    spare_.pop_back();
    return number;
  }
  void GiveBack(uint32_t number) { spare_.push_back(number); }

 private:
  const char* what_;
  uint32_t first_;
  uint32_t count_;
  uint32_t used_ = 0;
  std::vector<uint32_t> spare_;
};

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_NUMBER_POOL_H_
