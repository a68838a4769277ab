#pragma once

#include <cerrno>
#include <system_error>

namespace et {

// While a job's system call is handled, an exception makes that call fail with its error.
[[noreturn]] inline void FailCall(int error) {
  throw std::system_error(error, std::generic_category());
}

inline void Require(bool has_succeeded) {
  if (!has_succeeded) FailCall(errno);
}

}  // namespace et
