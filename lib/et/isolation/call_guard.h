#pragma once

#include <string>
#include <vector>

#include "et/isolation/file_calls.h"
#include "et/isolation/isolation.h"
#include "et/isolation/own_sockets.h"
#include "et/isolation/scratch_files.h"
#include "et/isolation/tracee.h"

namespace et {

// How the tracer changes a system call. By default the call runs unchanged.
struct CallChange {
  struct Replacement {
    int argument = 0;
    std::string bytes;      // The data that the argument will point to.
    bool has_size = false;  // If set, the next argument is changed to the size of `bytes`.
  };

  std::vector<Replacement> replacements;
  bool is_skipped = false;  // The call does not run, and returns 0.
};

// Decides what happens to each system call that the seccomp filter stops.
class CallGuard {
 public:
  explicit CallGuard(const Isolation& isolation);

  // Returns how to change `call`. To refuse it, throws std::system_error with the errno to return.
  CallChange Judge(const Tracee& call);

  // After getcwd returns, strips the scratch tree's prefix from the path that it wrote to `buffer`.
  void HideScratchInResult(Tracee& call, std::uint64_t buffer) const;

 private:
  bool IsShared(std::string_view path) const;
  bool IsRealFile(const std::string& link) const;
  CallChange JudgeFileCall(const Tracee& call, const FileCall& form);
  CallChange JudgeAddress(const Tracee& call, int argument);
  std::string RedirectAddress(const Tracee& call, const std::string& address);

  const Isolation& isolation_;
  ScratchFiles files_;
  OwnSockets sockets_;
};

}  // namespace et
