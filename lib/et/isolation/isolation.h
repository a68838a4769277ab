#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "et/base/result.h"

namespace et {

// Keeps a job from changing files and from reaching other programs, with no privileges. It guards
// against what ordinary programs do, and is no sandbox for hostile ones.
//
// A seccomp filter stops the job at each system call that names a file or an address, and a ptrace
// parent redirects or refuses it. An overlay mount would cost less, but needs a user namespace,
// which containers forbid, and cannot rename a folder.
struct Isolation {
  std::filesystem::path
      scratch;  // An empty folder. The jobs that share it see each other's writes.
  std::vector<std::filesystem::path> shared;  // Written for real, if named by these very paths.
  std::string socket;                         // An abstract Unix socket that the job may reach.
  bool guards_files = true;                   // And other processes, from the job's signals.
  bool guards_network = true;
};

// Call this once. All its paths must be absolute and free of links.
Status Prepare(const Isolation& isolation);

// Runs `job` in a new process and returns its status as a shell gives it. Whatever the job left
// running is killed when the caller ends, so the caller should be a process made for this.
Result<int> RunIsolated(const Isolation& isolation, const std::function<int()>& job);

// The addresses that jobs were kept from so far, each once.
std::vector<std::string> RefusedAddresses(const Isolation& isolation);

}  // namespace et
