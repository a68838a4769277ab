#include "et/launch/child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "et/base/files.h"
#include "et/launch/memory.h"

#ifdef ET_COVERAGE
extern "C" void __gcov_dump();  // NOLINT
#endif

namespace et {
namespace {

constexpr std::string_view kLinkVariable = "ET_SUPERVISOR_LINK";

void* MapProgress(int file) {
  return mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

std::string ReadAll(int file) {
  std::string bytes(std::max<off_t>(lseek(file, 0, SEEK_END), 0), '\0');
  bytes.resize(std::max<ssize_t>(pread(file, bytes.data(), bytes.size(), 0), 0));
  return bytes;
}

Error CannotStart(const std::vector<std::string>& command) {
  return MachineError(fmt::format("cannot start {}: {}", command.front(), SystemReason()));
}

std::vector<char*> Pointers(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> Assignments(const Environment& environment) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) {
    variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

// BecomeChild and Execute run between fork and exec, so they may only make system calls.
void BecomeChild(pid_t parent, bool is_rank, int output, const std::vector<int>& inherited) {
  // A child that is a launcher gets SIGTERM, so that it can stop its own ranks.
  prctl(PR_SET_PDEATHSIG, is_rank ? SIGKILL : SIGTERM);
  if (getppid() != parent) _exit(1);
  if (is_rank) {  // Should memory run out, the kernel kills a rank before anything else.
    const Descriptor score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
    WriteAll(score.get(), "1000");
  }
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  for (const int descriptor : inherited) fcntl(descriptor, F_SETFD, 0);
}

[[noreturn]] void Execute(const std::vector<char*>& arguments,
                          const std::vector<char*>& variables) {
  execvpe(arguments.front(), arguments.data(), variables.data());
  _exit(WriteAll(STDERR_FILENO, "the program could not be started\n") ? 127 : 126);
}

// Returns `process` and its descendants. Calls `visit` on each one before listing its children.
std::vector<pid_t> FamilyOf(pid_t process, const std::function<void(pid_t)>& visit) {
  std::vector<pid_t> family = {process};
  for (std::size_t i = 0; i < family.size(); ++i) {
    visit(family[i]);
    std::error_code error;  // A process may end meanwhile.
    for (std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", family[i]), error);
         thread != std::filesystem::end(thread); thread.increment(error)) {
      std::ifstream children(thread->path() / "children");
      for (pid_t child = 0; children >> child;) family.push_back(child);
    }
  }
  return family;
}

}  // namespace

void KillFamily(pid_t process) {
  // Each process is stopped first, so that it cannot start more children.
  for (const pid_t member : FamilyOf(process, [](pid_t each) { kill(each, SIGSTOP); })) {
    kill(member, SIGKILL);
  }
}

std::int64_t HeldBytesOfFamily(pid_t process) {
  std::int64_t bytes = 0;
  FamilyOf(process, [&](pid_t member) { bytes += AnonymousBytes(member); });
  return bytes;
}

Result<std::unique_ptr<Child>> Child::Start(const std::vector<std::string>& command,
                                            Environment environment,
                                            const std::optional<Identity>& identity,
                                            const Descriptor& request, const ChildBody& body) {
  std::unique_ptr<Child> child(new Child());
  child->output_ = Descriptor(memfd_create("output", MFD_CLOEXEC));
  child->results_ = Descriptor(memfd_create("results", MFD_CLOEXEC));
  const Descriptor progress_file(memfd_create("progress", MFD_CLOEXEC));
  if (!child->output_.is_open() || !child->results_.is_open() ||
      ftruncate(progress_file.get(), sizeof(Progress)) != 0) {
    return CannotStart(command);
  }
  void* const shared = MapProgress(progress_file.get());
  if (shared == MAP_FAILED) return CannotStart(command);
  child->progress_ = new (shared) Progress();
  child->progress_->Begin("starting");

  std::vector<int> inherited;
  if (identity) {
    child->progress_->set_rank(identity->rank);
    inherited = {progress_file.get(), child->results_.get(), identity->store_socket.value_or(-1),
                 request.get()};
    environment[std::string(kLinkVariable)] =
        fmt::format("{} {} {} {}", identity->rank, identity->world_size, identity->store_port,
                    fmt::join(inherited, " "));
  }
  std::vector<std::string> arguments = command;
  std::vector<std::string> variables = Assignments(environment);
  const std::vector<char*> argument_pointers = Pointers(arguments);
  const std::vector<char*> variable_pointers = Pointers(variables);
  const pid_t parent = getpid();
  child->pid_ = fork();
  if (child->pid_ < 0) return CannotStart(command);
  if (child->pid_ == 0) {
    BecomeChild(parent, identity.has_value(), child->output_.get(), inherited);
    if (body) {
      const int status = body(environment);
#ifdef ET_COVERAGE
      __gcov_dump();
#endif
      _exit(status);
    }
    Execute(argument_pointers, variable_pointers);
  }
  return child;
}

Child::~Child() {
  if (pid_ > 0) Kill();
  if (progress_ != nullptr) munmap(progress_, sizeof(Progress));
}

void Child::Poll() {
  int status = 0;
  if (status_ || waitpid(pid_, &status, WNOHANG | WUNTRACED | WCONTINUED) != pid_) return;
  is_stopped_ = WIFSTOPPED(status);
  if (WIFEXITED(status) || WIFSIGNALED(status)) status_ = status;
}

void Child::Wait() {
  for (Poll(); is_running(); Poll()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

void Child::KillAndReap(bool with_descendants) {
  Poll();
  if (status_) return;
  was_killed_ = true;
  if (with_descendants) {
    KillFamily(pid_);
  } else {
    kill(pid_, SIGKILL);
  }
  waitpid(pid_, &status_.emplace(-1), 0);
}

std::optional<int> Child::signal() const {
  if (!status_ || was_killed_ || !WIFSIGNALED(*status_)) return std::nullopt;
  return WTERMSIG(*status_);
}

std::int64_t Child::HeldBytes() const { return is_running() ? AnonymousBytes(pid_) : 0; }

std::int64_t Child::HeldBytesWithDescendants() const {
  return is_running() ? HeldBytesOfFamily(pid_) : 0;
}

std::string Child::Output() const { return ReadAll(output_.get()); }
std::string Child::Results() const { return ReadAll(results_.get()); }

Error ExecuteInstead(std::vector<std::string> command, const Environment& environment) {
  std::vector<std::string> variables = Assignments(environment);
  execvpe(command.front().c_str(), Pointers(command).data(), Pointers(variables).data());
  return CannotStart(command);
}

std::optional<Supervision> Supervision::Find(const Environment& environment) {
  const auto link = environment.find(kLinkVariable);
  if (link == environment.end()) return std::nullopt;
  Supervision supervision;
  Identity& identity = supervision.identity;
  int progress_file = -1;
  int socket = -1;
  std::istringstream(link->second) >> identity.rank >> identity.world_size >> identity.store_port >>
      progress_file >> supervision.results_file >> socket >> supervision.request_file;
  void* const shared = MapProgress(progress_file);
  if (shared == MAP_FAILED) return std::nullopt;
  supervision.progress = static_cast<Progress*>(shared);
  identity.local_size = identity.world_size;
  identity.local_rank = identity.rank;
  if (socket >= 0) identity.store_socket = socket;
  return supervision;
}

std::string Supervision::Request() const { return ReadAll(request_file); }

Status Supervision::Send(std::string_view results) const {
  if (write(results_file, results.data(), results.size()) == std::ssize(results)) return Ok();
  return MachineError("cannot hand back the results: " + SystemReason());
}

}  // namespace et
