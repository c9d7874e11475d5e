#include "common/os/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <functional>
#include <thread>

#include "absl/base/no_destructor.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"

namespace farshore {
namespace {

constexpr absl::Duration kStopGrace = absl::Seconds(10);

// The kernel sends a child its death signal when the *thread* that started it
// ends, so all children are started by one thread that lasts as long as the
// process.
class ParentThread {
 public:
  ParentThread() {
    std::thread([this] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      for (;;) {
        const absl::MutexLock lock(mu_, absl::Condition(&busy_));
        task_();
        busy_ = false;
      }
    }).detach();
  }

  void Run(std::function<void()> task) {
    const absl::MutexLock turn(turn_);
    const absl::MutexLock lock(mu_);
    task_ = std::move(task);
    busy_ = true;
    mu_.Await(absl::Condition(+[](bool* busy) { return !*busy; }, &busy_));
  }

 private:
  absl::Mutex turn_ ABSL_ACQUIRED_BEFORE(mu_);
  absl::Mutex mu_;
  std::function<void()> task_ ABSL_GUARDED_BY(mu_);
  bool busy_ = false;
};

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

// What a child needs between vfork and exec, where it must not allocate.
struct ChildPlan {
  std::vector<char*> argv;
  std::vector<char*> envp;
  // Numbered above the target range, so that no dup2 overwrites a later source.
  std::vector<UniqueFd> descriptors;
  int death_signal;
  pid_t parent;
  volatile int error = 0;
};

[[noreturn]] void BecomeChild(ChildPlan& plan) {
  prctl(PR_SET_PDEATHSIG, plan.death_signal);
  if (getppid() != plan.parent) _exit(1);
  // In its own process group the child misses Ctrl-C, so the parent can shut
  // things down in order.
  setpgid(0, 0);
  int target = 0;
  for (const UniqueFd& fd : plan.descriptors) dup2(fd.get(), target++);
  syscall(SYS_close_range, target, ~0U, 0);
  // A background process group that writes to the terminal may get SIGTTOU,
  // which must not stop the child.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGTTOU);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  execve(plan.argv[0], plan.argv.data(), plan.envp.data());
  plan.error = errno;
  _exit(127);
}

pid_t Spawn(ChildPlan& plan) {
  // posix_spawn cannot set a death signal.
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) BecomeChild(plan);
  if (pid < 0) plan.error = errno;
  return pid;
}

}  // namespace

std::string ExitStatus::ToString() const {
  if (signal == 0) return absl::StrCat("exited with status ", code);
  return absl::StrCat("was ended by signal ", signal, " (", sigdescr_np(signal),
                      ")");
}

std::vector<std::string> Subprocess::CurrentEnvironment() {
  std::vector<std::string> environment;
  for (char** entry = environ; *entry; ++entry) {
    environment.emplace_back(*entry);
  }
  return environment;
}

absl::StatusOr<std::unique_ptr<Subprocess>> Subprocess::Start(
    const Options& options) {
  std::vector<std::string> arguments = options.arguments;
  arguments.insert(arguments.begin(), options.program);
  std::vector<std::string> environment = options.environment;
  ChildPlan plan{.argv = NullTerminated(arguments),
                 .envp = NullTerminated(environment),
                 .death_signal = options.stop_signal,
                 .parent = getpid()};
  for (int fd : options.descriptors) {
    plan.descriptors.emplace_back(fcntl(
        fd, F_DUPFD_CLOEXEC, static_cast<int>(options.descriptors.size())));
    if (!plan.descriptors.back()) {
      return absl::ErrnoToStatus(errno,
                                 "cannot pass a descriptor to a new process");
    }
  }

  static absl::NoDestructor<ParentThread> parent;
  pid_t pid = -1;
  parent->Run([&] { pid = Spawn(plan); });
  std::unique_ptr<Subprocess> child;
  if (pid > 0) {
    child = absl::WrapUnique(new Subprocess(pid, options.stop_signal));
    if (!child->pidfd_) plan.error = errno;
  }
  if (plan.error != 0) {
    return absl::ErrnoToStatus(
        plan.error, absl::StrCat("cannot start ", options.program.native()));
  }
  return child;
}

Subprocess::Subprocess(pid_t pid, int stop_signal)
    : pid_(pid),
      stop_signal_(stop_signal),
      pidfd_(static_cast<int>(syscall(SYS_pidfd_open, pid, 0))) {}

Subprocess::~Subprocess() {
  Signal(stop_signal_);
  if (pidfd_ && WaitFor(kStopGrace)) return;
  Signal(SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

void Subprocess::Signal(int signal) {
  const absl::MutexLock lock(mu_);
  if (!exit_) kill(pid_, signal);
}

std::optional<ExitStatus> Subprocess::WaitFor(absl::Duration timeout) {
  pollfd ended{.fd = pidfd_.get(), .events = POLLIN};
  const timespec limit = absl::ToTimespec(timeout);
  if (TEMP_FAILURE_RETRY(ppoll(&ended, 1, &limit, nullptr)) <= 0) {
    return std::nullopt;
  }
  const absl::MutexLock lock(mu_);
  if (!exit_) {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    exit_ = WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                                : ExitStatus{.code = WEXITSTATUS(status)};
  }
  return exit_;
}

ExitStatus Subprocess::Wait() {
  for (;;) {
    if (const std::optional<ExitStatus> exit = WaitFor(absl::Hours(1))) {
      return *exit;
    }
  }
}

uint64_t Subprocess::ResidentBytes() const { return ResidentBytesOf(pid_); }

uint64_t ResidentBytesOf(pid_t pid) {
  uint64_t total = 0;
  uint64_t resident = 0;
  std::ifstream(absl::StrCat("/proc/", pid, "/statm")) >> total >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace farshore
