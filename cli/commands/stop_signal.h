#ifndef FARSHORE_CLI_COMMANDS_STOP_SIGNAL_H_
#define FARSHORE_CLI_COMMANDS_STOP_SIGNAL_H_

#include <csignal>

#include "absl/time/time.h"

namespace farshore::cli {

// Blocks SIGINT, SIGTERM and SIGHUP, to receive them synchronously. Construct
// it before starting any thread, so that every thread inherits the mask.
class StopSignal {
 public:
  StopSignal() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    // nohup ignores SIGHUP, but a blocked signal is queued even if ignored.
    struct sigaction hangup{};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Waits up to `timeout`, and returns whether a stop signal has ever arrived.
  bool WaitFor(absl::Duration timeout) {
    const timespec limit = absl::ToTimespec(timeout);
    if (received_ <= 0) received_ = sigtimedwait(&signals_, nullptr, &limit);
    return received_ > 0;
  }

  void Wait() {
    while (!WaitFor(absl::Hours(1))) {
    }
  }

  // Whether a further SIGINT has arrived since the first signal, or since the
  // last call of this method.
  bool InterruptedAgain() {
    const timespec now{};
    return sigtimedwait(&signals_, nullptr, &now) == SIGINT;
  }

  // Ends the process by the default action of the signal that arrived.
  void Reraise() const {
    std::signal(received_, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
    std::raise(received_);
  }

 private:
  sigset_t signals_{};
  int received_ = 0;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_COMMANDS_STOP_SIGNAL_H_
