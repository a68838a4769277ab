#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace et {

// A thread that ptrace has stopped in a system call. Each method throws std::system_error if the
// thread is gone or an address is bad. All that depends on the processor is in here.
class Tracee {
 public:
  static constexpr int kArguments = 6;
  static std::uint32_t Architecture();  // As seccomp names it.

  explicit Tracee(pid_t thread);

  pid_t thread() const { return thread_; }
  std::int64_t number() const;
  std::uint64_t argument(int index) const;
  std::int64_t result() const;  // When the call has ended.

  // These take effect with Store.
  void SetArgument(int index, std::uint64_t value);
  void SetResult(std::int64_t result);
  void Rewind();  // Taken from the start of a call and stored at its end, it makes the call again.
  void Store();

  // At the start of a call. The number -1 skips it.
  void StoreWithNumber(std::int64_t number);

  std::string Read(std::uint64_t address, std::size_t size) const;
  std::string ReadPath(std::uint64_t address) const;
  void Write(std::uint64_t address, std::string_view bytes) const;

  // The link in /proc to an open file, or with AT_FDCWD to the working folder.
  std::string LinkTo(int descriptor) const;

 private:
  pid_t thread_;
  user_regs_struct registers_ = {};
};

}  // namespace et
