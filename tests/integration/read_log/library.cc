// Preloaded into a program, this appends "PID FILE" to $ET_READ_LOG whenever the program has read a
// file to its end.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

// NOLINTNEXTLINE(readability-*): it replaces the C library's function.
extern "C" ssize_t read(int file, void* buffer, std::size_t size) {
  const ssize_t count = syscall(SYS_read, file, buffer, size);
  const char* const log_path = std::getenv("ET_READ_LOG");  // NOLINT(concurrency-mt-unsafe)
  struct stat facts = {};
  if (count <= 0 || log_path == nullptr || fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode) ||
      lseek(file, 0, SEEK_CUR) != facts.st_size) {
    return count;
  }
  const std::string line =
      std::to_string(getpid()) + " " +
      std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file)).string() + "\n";
  const int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (write(log, line.data(), line.size()) < 0) std::abort();
  close(log);
  return count;
}
