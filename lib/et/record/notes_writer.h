#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "et/base/source_location.h"
#include "et/record/rank_output.h"

namespace et {

// The notes file. Any thread may write to it. After a fault it writes nothing more.
class NotesWriter {
 public:
  // With `keeps_latest`, the file is now and then replaced by one that has only the latest calls.
  NotesWriter(RankOutput& output, std::string_view header, bool keeps_latest);

  // Each takes one record, without its line end.
  void Add(std::string_view record);  // It may wait in a buffer.
  // These are in the file when they return, and so outlast a kill.
  void AddNow(std::string_view record);
  void AddCall(std::string_view record, const std::string& sequence);
  void Define(std::string_view record);  // Later records refer to it.

  // The members "place":N of a record, defined at its first use; nothing for null.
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
  std::map<std::string, std::string> last_calls_;  // By sequence, so that each keeps its count.
};

}  // namespace et
