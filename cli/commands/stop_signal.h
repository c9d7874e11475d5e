#ifndef FARSHORE_CLI_COMMANDS_STOP_SIGNAL_H_
#define FARSHORE_CLI_COMMANDS_STOP_SIGNAL_H_

#include <csignal>

#include "absl/time/time.h"

namespace farshore::cli {

// Takes SIGINT, SIGTERM and SIGHUP. Make it before any thread, so that all
// inherit that.
class StopSignal {
 public:
  StopSignal() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    // Under nohup it is ignored, and blocking it would make it count again.
    struct sigaction hangup{};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Whether one has come, now or earlier.
  bool WaitFor(absl::Duration timeout) {
    const timespec limit = absl::ToTimespec(timeout);
    if (came_ <= 0) came_ = sigtimedwait(&signals_, nullptr, &limit);
    return came_ > 0;
  }

  void Wait() {
    while (!WaitFor(absl::Hours(1))) {
    }
  }

  // Whether a SIGINT has come since the first signal, or the last such call.
  bool Insisted() {
    const timespec now{};
    return sigtimedwait(&signals_, nullptr, &now) == SIGINT;
  }

  // Ends the process as the signal that came would have.
  void Deliver() const {
    std::signal(came_, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
    std::raise(came_);
  }

 private:
  sigset_t signals_{};
  int came_ = 0;
};

}  // namespace farshore::cli

#endif  // FARSHORE_CLI_COMMANDS_STOP_SIGNAL_H_
