#ifndef FARSHORE_BENCH_COUNTER_H_
#define FARSHORE_BENCH_COUNTER_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/random/random.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "bench/sampling.h"
#include "client/cpp/session.h"

namespace farshore::bench {

inline void FillRandomly(std::vector<uint64_t>& words) {
  absl::InsecureBitGen random;
  std::ranges::generate(words, std::ref(random));
}

// A session with the benchmark's kernel, which checks that each read has the
// right count.
class Counter {
 public:
  explicit Counter(client::Session session) : session_(std::move(session)) {
    kernel_ = Compile(CounterKernelFor(session_.device().api()));
  }

  client::Session& session() { return session_; }

  void Launch(client::WorkSink& sink, int launches) const {
    for (int i = 0; i < launches; ++i) sink.Launch(kernel_, {}, {count_});
  }

  absl::Status ReadAfter(uint32_t added) {
    std::array<uint32_t, 1> count{};
    ABSL_RETURN_IF_ERROR(session_.Read(count_, count));
    expected_ += added;
    return count[0] == expected_ ? absl::OkStatus()
                                 : absl::DataLossError(absl::StrCat(
                                       "the device counted ", count[0], " of ",
                                       expected_, " launches"));
  }

  absl::Status LaunchAndRead(int launches) {
    Launch(session_, launches);
    return ReadAfter(launches);
  }

  absl::StatusOr<Samples> Time(absl::Duration budget, int launches) {
    return Sample(budget, [&] { return LaunchAndRead(launches); });
  }

  // Like Time, with a kernel that adds its argument, which each round changes.
  absl::StatusOr<Samples> TimeChanging(absl::Duration budget) {
    const client::Program add =
        Compile(AddingKernelFor(session_.device().api()));
    uint32_t step = 0;
    return Sample(budget, [&] {
      ++step;
      for (int i = 0; i < kLaunches; ++i) {
        session_.Launch(add, {}, {count_, step});
      }
      return ReadAfter(step * kLaunches);
    });
  }

  // Like Time, with each launch's program drawn at random from copies of it.
  absl::StatusOr<Samples> TimeUnrepeated(absl::Duration budget) {
    std::array<client::Program, 16> copies;
    for (client::Program& copy : copies) {
      copy = Compile(CounterKernelFor(session_.device().api()));
    }
    absl::InsecureBitGen random;
    return Sample(budget, [&] {
      for (int i = 0; i < kLaunches; ++i) {
        session_.Launch(copies[random() % copies.size()], {}, {count_});
      }
      return ReadAfter(kLaunches);
    });
  }

 private:
  client::Program Compile(const CounterKernel& kernel) {
    return session_.Compile({kernel.language, kernel.source, kernel.entry});
  }

  client::Session session_;
  client::Buffer count_ = session_.Allocate(sizeof(uint32_t));
  client::Program kernel_;
  uint32_t expected_ = 0;
};

}  // namespace farshore::bench

#endif  // FARSHORE_BENCH_COUNTER_H_
