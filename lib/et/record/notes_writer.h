#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "et/base/finding.h"
#include "et/record/rank_output.h"

namespace et {

// Writes a rank's notes file. Thread-safe. After a fault it writes nothing more.
class NotesWriter {
 public:
  // With `keeps_latest`, the file is periodically rewritten to hold only the latest calls.
  NotesWriter(RankOutput& output, std::string_view header, bool keeps_latest);

  // Each takes one record, without a newline. Add may buffer it. The others write it to the file
  // before they return, so that it survives a kill.
  void Add(std::string_view record);
  void AddNow(std::string_view record);
  void AddCall(std::string_view record, const std::string& sequence);
  void Define(std::string_view record);  // Later records refer to it, so it is never dropped.

  // The JSON member `,"place":N`, or nothing for null. Writes the place's record at its first use.
  std::string PlaceMember(const SourceLocation* location);

  void Fail(const std::string& why);
  bool is_open() const { return !has_failed_ && output_.is_open(); }
  std::string fault() const;

 private:
  void Flush();
  void KeepLatest(std::string_view record);

  RankOutput& output_;
  const bool keeps_latest_;
  std::atomic<bool> has_failed_ = false;
  mutable std::mutex lock_;
  std::string buffer_;
  std::string fault_;
  std::unordered_map<const SourceLocation*, std::size_t> places_;
  std::string definitions_;
  std::deque<std::string> latest_;
  // The last call of each sequence is never dropped, because it holds the sequence's count.
  std::map<std::string, std::string> last_calls_;
};

}  // namespace et
