#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>

#include "et/base/descriptor.h"

namespace et {

// A rank's trace and notes on disk. Any thread may write. When a write fails, or the files take
// more of the disk than is left, both are removed at once: the job's checkpoint matters more.
class RankOutput {
 public:
  enum File : std::uint8_t { kTrace, kNotes };

  // Opens the notes. With `restores`, an earlier recording comes back if these files are removed.
  RankOutput(std::filesystem::path trace, bool restores);

  void OpenTrace();  // Anew, if it was open.
  void Write(File file, std::string_view bytes);
  void ReplaceNotes(std::string_view bytes);  // In one step, so a kill leaves the old or the new.
  void GiveUp(const std::string& why);
  void Close();

  bool is_open() const { return is_open_; }
  std::string fault() const;

 private:
  Descriptor Create(const std::filesystem::path& path);
  void WriteTo(const Descriptor& descriptor, std::string_view bytes);
  bool HasItsName(File file) const;
  void Remove(const std::string& why);

  const std::array<std::filesystem::path, 2> paths_;
  const bool restores_;
  std::atomic<bool> is_open_ = true;
  mutable std::mutex lock_;
  std::array<Descriptor, 2> descriptors_;
  std::int64_t bytes_ = 0;
  std::string fault_;
};

// As a JSON string.
std::string Quoted(std::string_view text);

}  // namespace et
