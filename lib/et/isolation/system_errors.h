#pragma once

#include <cerrno>
#include <system_error>

namespace et {

// Throws `error`. If the tracer is handling a job's system call, that call then fails with `error`.
[[noreturn]] inline void FailCall(int error) {
  throw std::system_error(error, std::generic_category());
}

inline void Require(bool has_succeeded) {
  if (!has_succeeded) FailCall(errno);
}

}  // namespace et
