#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "et/base/finding.h"
#include "et/record/rank_output.h"

namespace et {

// Writes a rank's notes file: JSON lines with what the trace cannot hold. Thread-safe. After an
// error it writes nothing more.
class NotesWriter {
 public:
  // With `keeps_latest`, the file is periodically rewritten to hold only the latest calls.
  NotesWriter(RankOutput& output, std::string_view header, bool keeps_latest);

  // These take one record, without a newline. Add may buffer the record. The others write it to the
  // file before they return, so that it survives if the process is killed.
  void Add(std::string_view record);
  void AddNow(std::string_view record);
  void AddCall(std::string_view record, const std::string& sequence);
  void Define(std::string_view record);  // For records that later ones refer to; never dropped.

  // Returns `,"place":N`, or "" for null. On a location's first use, writes the record defining N.
  std::string PlaceMember(const SourceLocation* location);
  std::size_t PlaceNumber(const SourceLocation* location);

  std::vector<const SourceLocation*> places() const;  // By their numbers.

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
  // Each sequence's last call (see CallNotes) is never dropped, as it holds the sequence's count.
  std::map<std::string, std::string> last_calls_;
};

}  // namespace et
