#include "et/launch/memory.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace fs = std::filesystem;
namespace {

// Returns the number that follows the word `key` in `file`, or with no key the file's first word.
std::optional<std::int64_t> ReadNumber(const fs::path& file, std::string_view key = {}) {
  std::ifstream in(file);
  std::string word;
  while (!key.empty() && in >> word && word != key) {
  }
  return in >> word ? ParseInteger<std::int64_t>(word) : std::nullopt;
}

// Returns the bytes left under a cgroup's limit. Only anonymous memory counts as used, because the
// page cache can be evicted.
std::int64_t RoomInGroup(const fs::path& group) {
  auto limit = ReadNumber(group / "memory.max");
  auto used = ReadNumber(group / "memory.stat", "anon");
  if (!limit) {  // cgroup v1.
    limit = ReadNumber(group / "memory.limit_in_bytes");
    used = ReadNumber(group / "memory.stat", "total_rss");
  }
  return limit ? *limit - used.value_or(0) : kSaturated;
}

}  // namespace

std::int64_t AvailableMemory(const fs::path& root) {
  std::int64_t available = SaturatingMultiply(
      ReadNumber(root / "proc/meminfo", "MemAvailable:").value_or(kSaturated), 1024);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_version_1 = Contains(line, ":memory:");
    if (!is_version_1 && !line.starts_with("0::")) continue;
    fs::path group = root / (is_version_1 ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
    available = std::min(available, RoomInGroup(group));
    for (const fs::path& part :
         fs::path(line.substr(line.find(':', line.find(':') + 1) + 1)).relative_path()) {
      available = std::min(available, RoomInGroup(group /= part));
    }
  }
  return available;
}

std::int64_t SpareMemory() {
  const std::int64_t available = AvailableMemory();
  return available - std::min(available / 32, std::int64_t{512} << 20);
}

std::int64_t AnonymousBytes(int process) {
  return ReadNumber(fmt::format("/proc/{}/status", process), "RssAnon:").value_or(0) * 1024;
}

std::int64_t PeakResidentBytes() {
  return ReadNumber("/proc/self/status", "VmHWM:").value_or(0) * 1024;
}

std::optional<Finding> CheckMemory(std::span<const Cost> costs, std::int64_t available) {
  std::int64_t needed = 0;
  std::int64_t recycled = 0;
  for (const Cost& cost : costs) {
    needed = SaturatingAdd(needed, SaturatingAdd(cost.peak_bytes, kProcessBytes));
    recycled = SaturatingAdd(recycled, SaturatingAdd(cost.recycled_peak_bytes, kProcessBytes));
  }
  if (needed <= available) return std::nullopt;
  std::string message =
      fmt::format("the replay needs {} for {}, but {} is available", FormatBytes(needed),
                  Counted(std::ssize(costs), "rank"), FormatBytes(available));
  if (recycled < needed) {
    message += fmt::format("; with --recycle-storages it needs {}", FormatBytes(recycled));
  }
  return Finding{.rule = Rule::kTooLittleMemory, .message = message};
}

}  // namespace et
