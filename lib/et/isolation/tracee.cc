#include "et/isolation/tracee.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <array>
#include <climits>

#include "et/isolation/system_errors.h"

namespace et {
namespace {

#ifdef __x86_64__
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
auto& NumberIn(auto& regs) { return regs.orig_rax; }
auto& ResultIn(auto& regs) { return regs.rax; }
auto& ArgumentIn(auto& regs, int index) {
  return *std::array{&regs.rdi, &regs.rsi, &regs.rdx, &regs.r10, &regs.r8, &regs.r9}.at(index);
}
void StepBack(user_regs_struct& regs) {
  regs.rip -= 2;
  regs.rax = regs.orig_rax;
}
void SetNumber(pid_t /*thread*/, user_regs_struct& regs, int number) { regs.orig_rax = number; }
#else
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
auto& NumberIn(auto& regs) { return regs.regs[8]; }
auto& ResultIn(auto& regs) { return regs.regs[0]; }
auto& ArgumentIn(auto& regs, int index) { return regs.regs[index]; }
void StepBack(user_regs_struct& regs) { regs.pc -= 4; }
void SetNumber(pid_t thread, user_regs_struct& /*regs*/, int number) {
  iovec place = {&number, sizeof number};
  Require(ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &place) == 0);
}
#endif

iovec Remote(std::uint64_t address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

std::uint32_t Tracee::Architecture() { return kArchitecture; }

Tracee::Tracee(pid_t thread) : thread_(thread) {
  iovec place = {&registers_, sizeof registers_};
  Require(ptrace(PTRACE_GETREGSET, thread_, NT_PRSTATUS, &place) == 0);
}

std::int64_t Tracee::number() const { return static_cast<std::int64_t>(NumberIn(registers_)); }
std::uint64_t Tracee::argument(int index) const { return ArgumentIn(registers_, index); }
std::int64_t Tracee::result() const { return static_cast<std::int64_t>(ResultIn(registers_)); }

void Tracee::SetArgument(int index, std::uint64_t value) { ArgumentIn(registers_, index) = value; }
void Tracee::SetResult(std::int64_t result) { ResultIn(registers_) = result; }
void Tracee::Rewind() { StepBack(registers_); }

void Tracee::Store() {
  iovec place = {&registers_, sizeof registers_};
  Require(ptrace(PTRACE_SETREGSET, thread_, NT_PRSTATUS, &place) == 0);
}

void Tracee::StoreWithNumber(std::int64_t number) {
  SetNumber(thread_, registers_, static_cast<int>(number));
  Store();
}

std::string Tracee::Read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  const iovec local = {bytes.data(), size};
  const iovec remote = Remote(address, size);
  if (process_vm_readv(thread_, &local, 1, &remote, 1, 0) != std::ssize(bytes)) FailCall(EFAULT);
  return bytes;
}

std::string Tracee::ReadPath(std::uint64_t address) const {
  constexpr std::size_t kPiece = 512;  // An aligned read never crosses into an unmapped page.
  std::string path;
  while (path.size() < PATH_MAX) {
    const std::uint64_t at = address + path.size();
    path += Read(at, kPiece - (at % kPiece));
    if (const std::size_t end = path.find('\0'); end != std::string::npos) return path.erase(end);
  }
  FailCall(ENAMETOOLONG);
}

void Tracee::Write(std::uint64_t address, std::string_view bytes) const {
  std::string copy(bytes);
  const iovec local = {copy.data(), copy.size()};
  const iovec remote = Remote(address, copy.size());
  if (process_vm_writev(thread_, &local, 1, &remote, 1, 0) != std::ssize(copy)) FailCall(EFAULT);
}

std::string Tracee::LinkTo(int descriptor) const {
  return descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread_)
                                : fmt::format("/proc/{}/fd/{}", thread_, descriptor);
}

}  // namespace et
