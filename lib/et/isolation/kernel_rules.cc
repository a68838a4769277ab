#include "et/isolation/isolation.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>

#include "et/base/descriptor.h"
#include "et/isolation/file_calls.h"
#include "et/isolation/system_errors.h"

namespace et {
namespace {

// System call numbers from 424 on are the same on every architecture, and old headers lack them.
constexpr int kPidfdSendSignal = 424;
constexpr int kIoUringSetup = 425;
constexpr int kFirstMountCall = 428;
constexpr int kLastMountCall = 433;
constexpr int kOpenat2 = 437;
constexpr int kMountSetattr = 442;
constexpr int kLandlockCreateRuleset = 444;
constexpr int kLandlockAddRule = 445;
constexpr int kLandlockRestrictSelf = 446;
constexpr int kFirstUnknownCall = 463;

// The seccomp action that fails a call as not implemented. Programs have a fallback for that error.
constexpr std::uint32_t kAbsent = SECCOMP_RET_ERRNO | ENOSYS;

class Filter {
 public:
  Filter() {
    Load(offsetof(seccomp_data, arch));
    Jump(BPF_JEQ, Tracee::Architecture(), 1, 0);
    Return(kAbsent);
    Load(offsetof(seccomp_data, nr));
    Jump(BPF_JGE, kFirstUnknownCall, 0, 1);
    Return(kAbsent);
  }

  void On(std::int64_t call, std::uint32_t action) {
    Jump(BPF_JEQ, call, 0, 1);
    Return(action);
  }

  // Takes `action` only if the low 32 bits of the argument pass `test` against `value`.
  void On(std::int64_t call, int argument, int test, std::uint32_t value, std::uint32_t action) {
    Jump(BPF_JEQ, call, 0, 4);
    Load(offsetof(seccomp_data, args) + (argument * sizeof(std::uint64_t)));
    Jump(test, value, 0, 1);
    Return(action);
    Load(offsetof(seccomp_data, nr));
  }

  void Install() {
    Return(SECCOMP_RET_ALLOW);
    const sock_fprog program = {static_cast<std::uint16_t>(code_.size()), code_.data()};
    Require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  }

 private:
  void Load(std::uint32_t offset) { code_.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset}); }
  void Return(std::uint32_t action) { code_.push_back({BPF_RET | BPF_K, 0, 0, action}); }
  void Jump(int test, std::uint32_t value, std::uint8_t if_true, std::uint8_t if_false) {
    code_.push_back({static_cast<std::uint16_t>(BPF_JMP | test), if_true, if_false, value});
  }

  std::vector<sock_filter> code_;
};

void FilterFileCalls(Filter& filter) {
  // libc implements fstat as these calls with AT_EMPTY_PATH. fstat is frequent, so it isn't traced.
  filter.On(SYS_newfstatat, 3, BPF_JSET, AT_EMPTY_PATH, SECCOMP_RET_ALLOW);
  filter.On(SYS_statx, 2, BPF_JSET, AT_EMPTY_PATH, SECCOMP_RET_ALLOW);
  for (const FileCall& call : FileCalls()) filter.On(call.number, SECCOMP_RET_TRACE);
  for (const int call : {SYS_getcwd, SYS_kill}) filter.On(call, SECCOMP_RET_TRACE);
  for (const int call :
       {kOpenat2, kPidfdSendSignal, kMountSetattr, SYS_open_by_handle_at, SYS_mount, SYS_umount2,
        SYS_chroot, SYS_pivot_root, SYS_setns, SYS_swapon, SYS_acct}) {
    filter.On(call, kAbsent);
  }
  for (int call = kFirstMountCall; call <= kLastMountCall; ++call) filter.On(call, kAbsent);
  for (const std::uint32_t chattr : {FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR}) {
    filter.On(SYS_ioctl, 1, BPF_JEQ, chattr, SECCOMP_RET_ERRNO | EPERM);
  }
}

// If the kernel has Landlock, uses it as a second guard: any write that the tracer misses fails.
void ForbidWritesElsewhere(const Isolation& isolation) {
  constexpr std::uint64_t kWriteFile = 1U << 1U;
  constexpr std::uint64_t kMakeRemoveAndMove = 0x3ff0;
  constexpr std::uint64_t kTruncate = 1U << 14U;
  // Landlock version 1 would forbid every move between folders.
  const std::int64_t version = syscall(kLandlockCreateRuleset, nullptr, 0, 1);
  if (version < 2) return;
  const std::uint64_t writes = kWriteFile | (version > 2 ? kTruncate : 0);
  const std::uint64_t all = writes | kMakeRemoveAndMove;
  const Descriptor rules(static_cast<int>(syscall(kLandlockCreateRuleset, &all, sizeof all, 0)));
  const auto allow = [&](const std::filesystem::path& path, std::uint64_t access) {
    const Descriptor folder(open(path.c_str(), O_PATH | O_CLOEXEC));
    const struct [[gnu::packed]] {
      std::uint64_t access;
      std::int32_t folder;
    } beneath = {access, folder.get()};
    Require(syscall(kLandlockAddRule, rules.get(), 1, &beneath, 0) == 0);
  };
  allow(isolation.scratch, all);
  for (const std::filesystem::path& folder : isolation.shared) allow(folder, all);
  for (const char* const folder : {"/dev", "/proc"}) allow(folder, writes);
  Require(syscall(kLandlockRestrictSelf, rules.get(), 0) == 0);
}

}  // namespace

void ImposeKernelRules(const Isolation& isolation) {
  Require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  Filter filter;
  if (isolation.guards_files) {
    ForbidWritesElsewhere(isolation);
    FilterFileCalls(filter);
  }
  filter.On(kIoUringSetup, kAbsent);
  filter.On(SYS_sendto, 5, BPF_JEQ, 0, SECCOMP_RET_ALLOW);  // A send with no address.
  for (const int call :
       {SYS_bind, SYS_listen, SYS_connect, SYS_sendto, SYS_sendmsg, SYS_sendmmsg}) {
    filter.On(call, SECCOMP_RET_TRACE);
  }
  filter.Install();
}

}  // namespace et
