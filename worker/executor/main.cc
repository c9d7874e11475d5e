// farshore-executor: the only program that loads a GPU driver for the worker.
//
//   probe API                        writes a ProbeResult to standard output
//   serve API INDEX [TORCH_MODULE]   serves one session on that device

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/initialize.h"
#include "absl/strings/numbers.h"
#include "common/os/file.h"
#include "common/text.h"
#include "farshore/internal/v1/executor.pb.h"
#include "worker/device/backends.h"
#include "worker/executor/executor.h"

namespace farshore {
namespace {

int Probe(v1::Api api) {
  const UniqueFd answer = TakeStandardOutput();
  internal::v1::ProbeResult result;
  if (const auto devices = DriverOf(api).list(); devices.ok()) {
    result.mutable_devices()->Add(devices->begin(), devices->end());
  } else {
    result.set_problem(CleanText(devices.status().message(), 4096));
  }
  return result.SerializeToFileDescriptor(answer.get()) ? 0 : 1;
}

// A CPU driver's kernel faults as a crash of this process. Stopping the crashed
// thread for a moment lets the others answer the batches that finished before,
// so that the worker blames the right one.
void DelayCrashes() {
  struct sigaction action{};
  action.sa_flags = SA_RESETHAND;
  action.sa_handler = [](int signal) {
    const timespec pause{.tv_nsec = 200'000'000};
    nanosleep(&pause, nullptr);
    raise(signal);
  };
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
    sigaction(signal, &action, nullptr);
  }
}

int Main(const std::vector<std::string_view>& args) {
  absl::InitializeLog();
  v1::Api api = v1::API_UNSPECIFIED;
  int index = 0;
  if (args.size() == 2 && args[0] == "probe" && v1::Api_Parse(args[1], &api)) {
    return Probe(api);
  }
  if (args.size() >= 3 && args[0] == "serve" && v1::Api_Parse(args[1], &api) &&
      absl::SimpleAtoi(args[2], &index)) {
    DelayCrashes();
    // Short sleeps on the device should not be stretched by 50 µs.
    prctl(PR_SET_TIMERSLACK, 1000);
    ServeWorker({api, index, std::string(args.size() > 3 ? args[3] : "")});
  }
  // Not std::cerr: this program would get its own copy of that, and libtorch,
  // which binds to its own dependencies first, one that was never constructed.
  std::fputs("farshore-executor is started by `farshore worker`, not by hand\n",
             stderr);
  return 2;
}

}  // namespace
}  // namespace farshore

// NOLINTNEXTLINE(bugprone-exception-escape): no variant here is ever valueless.
int main(int argc, char** argv) {
  return farshore::Main({argv + 1, argv + argc});
}
