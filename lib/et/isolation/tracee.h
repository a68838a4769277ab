#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace et {

// A thread that ptrace has stopped in a system call. Methods throw std::system_error if the thread
// is gone or an address is bad. All code that depends on the CPU's registers is in this class.
class Tracee {
 public:
  static constexpr int kArguments = 6;
  static std::uint32_t Architecture();  // The AUDIT_ARCH value that seccomp reports.

  explicit Tracee(pid_t thread);

  pid_t thread() const { return thread_; }
  std::int64_t number() const;
  std::uint64_t argument(int index) const;
  std::int64_t result() const;  // Valid once the call has ended.

  // These change a copy of the registers, which Store writes back.
  void SetArgument(int index, std::uint64_t value);
  void SetResult(std::int64_t result);
  void Rewind();  // Makes the call run again. Use on its entry registers, and Store at its exit.
  void Store();

  // Like Store, but also changes the call's number; -1 skips the call. Use only at a call's entry.
  void StoreWithNumber(std::int64_t number);

  std::string Read(std::uint64_t address, std::size_t size) const;
  std::string ReadPath(std::uint64_t address) const;
  void Write(std::uint64_t address, std::string_view bytes) const;

  // The /proc symlink to the open file `descriptor`, or to the working folder if it is AT_FDCWD.
  std::string LinkTo(int descriptor) const;

 private:
  pid_t thread_;
  user_regs_struct registers_ = {};
};

}  // namespace et
