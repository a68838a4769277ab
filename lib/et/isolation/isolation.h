#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "et/base/result.h"

namespace et {

// Settings that keep a job from changing real files and from reaching other programs. No privileges
// are needed. This guards against what ordinary programs do; it is not a sandbox for hostile ones.
//
// A seccomp filter stops the job at each system call that names a file or an address, and a ptrace
// parent redirects or refuses the call. An overlay mount would be faster, but it cannot rename a
// folder, and it needs a user namespace, which containers forbid.
struct Isolation {
  std::filesystem::path scratch;  // An empty folder. Jobs that share it see each other's writes.
  // Writes to these folders are not redirected, if the job names them by exactly these paths.
  std::vector<std::filesystem::path> shared;
  std::string socket;        // An abstract Unix socket that the job may reach.
  bool guards_files = true;  // Also keeps the job from signalling other processes.
  bool guards_network = true;
};

// Sets up the scratch folder; call it once. The paths in `isolation` must be absolute and resolved.
Status Prepare(const Isolation& isolation);

// Runs `job` in a new process and returns its exit status as a shell reports it. Processes that the
// job leaves running are killed when the caller exits, so call this in a dedicated process.
Result<int> RunIsolated(const Isolation& isolation, const std::function<int()>& job);

// The addresses that jobs with this scratch folder were stopped from reaching, without duplicates.
std::vector<std::string> RefusedAddresses(const Isolation& isolation);

// Installs the seccomp filter and the Landlock rules, permanently, for the calling process and its
// descendants. A tracer must already be attached. Throws std::system_error on failure.
void ImposeKernelRules(const Isolation& isolation);

}  // namespace et
