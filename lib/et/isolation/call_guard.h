#pragma once

#include <string>
#include <vector>

#include "et/isolation/file_calls.h"
#include "et/isolation/isolation.h"
#include "et/isolation/own_sockets.h"
#include "et/isolation/scratch_files.h"
#include "et/isolation/tracee.h"

namespace et {

// What to do with a system call. By default it runs as it is.
struct CallChange {
  struct Replacement {
    int argument = 0;
    std::string bytes;      // What it is to point to.
    bool has_size = false;  // In the next argument.
  };

  std::vector<Replacement> replacements;
  bool is_skipped = false;  // It then succeeds.
};

// Decides on each call that the kernel's rules stop.
class CallGuard {
 public:
  explicit CallGuard(const Isolation& isolation);

  // Throws std::system_error with the error that the call should fail with.
  CallChange Judge(const Tracee& call);

  // After getcwd has ended.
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
