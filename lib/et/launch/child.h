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

// What a forked process does with its variables. It returns its exit status, and must not throw.
using ChildBody = std::function<int(const Environment&)>;

// Kills a process and all that descend from it.
void KillFamily(pid_t process);

// A process that cannot outlive this object, nor the thread that started it. It talks to its
// parent through memory files, so that nothing is left on disk however either of them ends.
class Child {
 public:
  // With an identity, the process finds its Supervision, and there the file `request`. With a
  // body it runs that in place of the command, which only a caller with no other thread may ask.
  static Result<std::unique_ptr<Child>> Start(const std::vector<std::string>& command,
                                              Environment environment,
                                              const std::optional<Identity>& identity,
                                              const Descriptor& request = Descriptor(),
                                              const ChildBody& body = nullptr);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  void Poll();  // Notes whether it has ended, stopped or continued.
  void Wait();
  void Kill();
  void KillWithDescendants();

  bool is_running() const { return !status_; }
  bool is_stopped() const { return is_stopped_; }
  std::optional<int> signal() const;  // The one that ended it, unless Kill sent it.
  bool succeeded() const { return status_ == 0; }
  int shell_status() const { return ShellStatus(status_.value_or(0)); }
  std::int64_t HeldBytes() const;
  std::int64_t HeldBytesWithDescendants() const;
  const Progress& progress() const { return *progress_; }
  std::string Output() const;  // Standard output and error together.
  std::string Results() const;

 private:
  Child() = default;

  pid_t pid_ = 0;
  std::optional<int> status_;
  bool is_stopped_ = false;
  bool was_killed_ = false;
  Descriptor output_;
  Descriptor results_;
  Progress* progress_ = nullptr;
};

// Replaces this process, whose open files stay open. Returns only if it cannot.
Error ExecuteInstead(std::vector<std::string> command, const Environment& environment);

// The child's end of that link.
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
