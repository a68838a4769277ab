#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "et/base/descriptor.h"
#include "et/base/result.h"
#include "et/base/signals.h"
#include "et/launch/identity.h"
#include "et/launch/progress.h"

namespace et {

// The main function of a forked process. It returns the exit status, and must not throw.
using ChildBody = std::function<int(const Environment&)>;

// Kills a process and all its descendants.
void KillFamily(pid_t process);

std::int64_t HeldBytesOfFamily(pid_t process);  // Resident anonymous memory.

// A child process that dies when this object is destroyed or the thread that started it exits. It
// talks to its parent through memfd files, so nothing is left on disk however either of them ends.
class Child {
 public:
  // If `identity` is given, the child is a rank: it can call Supervision::Find, and read `request`
  // through the result. If `body` is given, the forked child runs it instead of `command`, and the
  // caller must have no other threads.
  static Result<std::unique_ptr<Child>> Start(const std::vector<std::string>& command,
                                              Environment environment,
                                              const std::optional<Identity>& identity,
                                              const Descriptor& request = Descriptor(),
                                              const ChildBody& body = nullptr);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void Poll();  // Updates is_running() and is_stopped(), without blocking.
  void Wait();
  void Kill() { KillAndReap(/*with_descendants=*/false); }
  void KillWithDescendants() { KillAndReap(/*with_descendants=*/true); }

  bool is_running() const { return !status_; }
  bool is_stopped() const { return is_stopped_; }
  std::optional<int> signal() const;  // The signal that ended it, unless Kill sent it.
  bool succeeded() const { return status_ == 0; }
  int shell_status() const { return ShellStatus(status_.value_or(0)); }
  std::int64_t HeldBytes() const;  // Resident anonymous memory.
  std::int64_t HeldBytesWithDescendants() const;
  const Progress& progress() const { return *progress_; }
  std::string Output() const;  // Standard output and error together.
  std::string Results() const;

 private:
  Child() = default;
  void KillAndReap(bool with_descendants);

  pid_t pid_ = 0;
  std::optional<int> status_;
  bool is_stopped_ = false;
  bool was_killed_ = false;
  Descriptor output_;
  Descriptor results_;
  Progress* progress_ = nullptr;
};

// Replaces this process with `command` by exec, so open files stay open. Returns only on failure.
Error ExecuteInstead(std::vector<std::string> command, const Environment& environment);

// A rank's link to its parent. It exists only if Child::Start was given an identity for the rank.
struct Supervision {
  static std::optional<Supervision> Find(const Environment& environment);

  std::string Request() const;
  Status Send(std::string_view results) const;

  Identity identity;
  Progress* progress = nullptr;
  int results_file = -1;
  int request_file = -1;
};

}  // namespace et
