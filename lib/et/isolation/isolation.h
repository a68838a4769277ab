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
  std::filesystem::path scratch;  // An empty folder. Jobs that share it see each other's writes.
  // Folders that the job really writes to, if it names them by exactly these paths.
  std::vector<std::filesystem::path> shared;
  std::string socket;        // An abstract Unix socket that the job may reach.
  bool guards_files = true;  // Also keeps the job from signalling other processes.
  bool guards_network = true;
};

// Sets up the scratch folder; call it once. All paths must be absolute and free of symbolic links.
Status Prepare(const Isolation& isolation);

// Runs `job` in a new process and returns its exit status as a shell reports it. Processes that the
// job leaves running are killed when the caller exits, so call this in a dedicated process.
Result<int> RunIsolated(const Isolation& isolation, const std::function<int()>& job);

// The addresses that jobs have been refused so far, without duplicates.
std::vector<std::string> RefusedAddresses(const Isolation& isolation);

// Installs the seccomp filter and the Landlock rules, permanently, for the calling process and its
// descendants. A tracer must already be attached. Throws std::system_error on failure.
void ImposeKernelRules(const Isolation& isolation);

}  // namespace et
