#include <fcntl.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <set>

#include "absl/status/status_macros.h"
#include "worker/process/confine/restrict.h"

namespace farshore::confine {
namespace {

// A denylist, since drivers are closed source and the calls they need change.
// clang-format off
constexpr std::array kDeniedCalls = {
    // Connections.
    SYS_accept, SYS_accept4, SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register,
    // Other processes.
    SYS_fork, SYS_vfork, SYS_tkill, SYS_ptrace, SYS_process_vm_readv, SYS_process_vm_writev,
    SYS_process_madvise, SYS_pidfd_open, SYS_pidfd_getfd, SYS_pidfd_send_signal, SYS_kcmp, SYS_migrate_pages,
    SYS_ioprio_set, SYS_perf_event_open, SYS_shmget, SYS_shmat, SYS_shmctl, SYS_msgget, SYS_msgsnd,
    SYS_msgrcv, SYS_msgctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl, SYS_mq_open, SYS_mq_unlink,
    SYS_add_key, SYS_request_key, SYS_keyctl,
    // What Landlock does not cover of files.
    SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_chown, SYS_fchown, SYS_lchown, SYS_fchownat, SYS_truncate,
    SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat, SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr,
    SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, SYS_open_by_handle_at, SYS_inotify_add_watch,
    SYS_fanotify_init,
    // A worker reads its helpers' folders, so they must not plant links there.
    SYS_symlink, SYS_symlinkat, SYS_link, SYS_linkat, SYS_mknod, SYS_mknodat,
    // The machine, in case the worker is root.
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount, SYS_fsopen, SYS_fspick,
    SYS_mount_setattr, SYS_unshare, SYS_setns, SYS_bpf, SYS_userfaultfd, SYS_init_module, SYS_finit_module,
    SYS_delete_module, SYS_kexec_load, SYS_kexec_file_load, SYS_reboot, SYS_swapon, SYS_swapoff, SYS_acct,
    SYS_quotactl, SYS_syslog, SYS_settimeofday, SYS_clock_settime, SYS_clock_adjtime, SYS_adjtimex,
    SYS_sethostname, SYS_setdomainname, SYS_iopl, SYS_ioperm, SYS_vhangup};
// clang-format on

// Calls with higher numbers are newer than kDeniedCalls.
constexpr int kLastKnownCall = SYS_mount_setattr;

// Compares the bits `mask` of an argument. The default mask skips the upper 32
// bits, which the kernel ignores for an int.
scmp_arg_cmp Is(unsigned argument, uint32_t value, uint32_t mask = UINT32_MAX) {
  return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}

class CallFilter {
 public:
  // `otherwise` is the action for a call that meets no rule.
  explicit CallFilter(uint32_t otherwise)
      : filter_(seccomp_init(otherwise), seccomp_release) {
    Note(seccomp_attr_set(filter_.get(), SCMP_FLTATR_ACT_BADARCH,
                          SCMP_ACT_ERRNO(ENOSYS)));
    // Compile the rules to a binary tree instead of a linear list.
    Note(seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));
  }

  // A rule holds if all of its `conditions` do.
  void Add(uint32_t action, int call,
           std::initializer_list<scmp_arg_cmp> conditions = {}) {
    named_.insert(call);
    Note(seccomp_rule_add_array(filter_.get(), action, call, conditions.size(),
                                conditions.begin()));
  }
  bool HasRuleFor(int call) const { return named_.contains(call); }

  absl::Status Install() {
    if (error_ == 0) Note(seccomp_load(filter_.get()));
    return absl::ErrnoToStatus(error_, "seccomp");
  }

 private:
  void Note(int result) {
    if (error_ == 0) error_ = -result;
  }

  std::unique_ptr<void, void (*)(void*)> filter_;
  std::set<int> named_;
  int error_ = 0;
};

absl::Status AllowKnownCalls() {
  CallFilter filter(SCMP_ACT_ERRNO(EPERM));
  // CUDA looks for a daemon, and ENOENT tells it that there is none.
  filter.Add(SCMP_ACT_ERRNO(ENOENT), SYS_connect);
  // Threads only. The C library falls back from clone3, whose flags a filter
  // cannot see.
  filter.Add(SCMP_ACT_ERRNO(ENOSYS), SYS_clone3);
  filter.Add(SCMP_ACT_ALLOW, SYS_clone, {Is(0, CLONE_THREAD, CLONE_THREAD)});
  // CUDA does not start without a Unix socket. Datagram sockets stay denied,
  // since they can send without connect().
  constexpr uint32_t kTypeBits = 0xf;
  for (const int call : {SYS_socket, SYS_socketpair}) {
    for (const uint32_t type : {SOCK_STREAM, SOCK_SEQPACKET}) {
      filter.Add(SCMP_ACT_ALLOW, call,
                 {Is(0, AF_UNIX), Is(1, type, kTypeBits)});
    }
  }
  for (const int call : {SYS_kill, SYS_tgkill, SYS_rt_sigqueueinfo,
                         SYS_rt_tgsigqueueinfo, SYS_prlimit64}) {
    filter.Add(SCMP_ACT_ALLOW, call, {Is(0, getpid())});
  }
  filter.Add(SCMP_ACT_ALLOW, SYS_prlimit64, {Is(0, 0)});
  for (int call = 0; call <= kLastKnownCall; ++call) {
    if (!filter.HasRuleFor(call) && std::ranges::count(kDeniedCalls, call) == 0)
      filter.Add(SCMP_ACT_ALLOW, call);
  }
  return filter.Install();
}

// A second filter, since one filter cannot allow a call for all but a few
// values of an argument. If both deny a call, the later filter's error wins.
absl::Status DenyExceptions() {
  CallFilter filter(SCMP_ACT_ALLOW);
  // These would make the kernel signal a process, or type into a terminal.
  for (const uint32_t command : {F_SETOWN, F_SETOWN_EX}) {
    filter.Add(SCMP_ACT_ERRNO(EPERM), SYS_fcntl, {Is(1, command)});
  }
  for (const uint32_t request :
       {FIOSETOWN, SIOCSPGRP, TIOCSTI, TIOCLINUX, TIOCSPGRP}) {
    filter.Add(SCMP_ACT_ERRNO(EPERM), SYS_ioctl, {Is(1, request)});
  }
  // The process has to end with its worker.
  filter.Add(SCMP_ACT_ERRNO(EPERM), SYS_prctl, {Is(0, PR_SET_PDEATHSIG)});
  // With this error, libraries fall back to older calls.
  for (int call = kLastKnownCall + 1; call < 512; ++call) {
    filter.Add(SCMP_ACT_ERRNO(ENOSYS), call);
  }
  return filter.Install();
}

}  // namespace

bool HasSeccomp() {
  // A kernel with seccomp filters tries to read the null program: EFAULT.
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, nullptr) != 0 &&
         errno == EFAULT;
}

absl::Status RestrictSystemCalls() {
  ABSL_RETURN_IF_ERROR(AllowKnownCalls());
  return DenyExceptions();
}

}  // namespace farshore::confine
