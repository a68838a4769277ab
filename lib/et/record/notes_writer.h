#ifndef ET_RECORD_NOTES_WRITER_H_
#define ET_RECORD_NOTES_WRITER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "et/base/result.h"
#include "et/base/source_location.h"
#include "et/launch/descriptor.h"

namespace et {

// The notes file. Any thread may write to it. After a fault it writes nothing more.
class NotesWriter {
 public:
  // With `keeps_latest`, the file is now and then replaced by one that has only the latest calls.
  NotesWriter(std::filesystem::path file, std::string_view header, bool keeps_latest);

  // Each takes one record, without its line end.
  void Add(std::string_view record);  // It may wait in a buffer.
  // These are in the file when they return, and so outlast a kill.
  void AddNow(std::string_view record);
  void AddCall(std::string_view record, const std::string& sequence);
  void Define(std::string_view record);  // Later records refer to it.

  // The members "place":N of a record, defined at its first use; nothing for null.
  std::string PlaceMember(const SourceLocation* location);

  void Fail(const std::string& why);
  void Close();
  bool is_open() const { return is_open_; }
  std::string fault() const;

 private:
  void Flush();
  void KeepLatest(std::string_view record);
  void FailLocked(const std::string& why);

  const std::filesystem::path file_;
  const bool keeps_latest_;
  std::atomic<bool> is_open_ = true;
  mutable std::mutex lock_;
  Descriptor descriptor_;
  std::string buffer_;
  std::string fault_;
  std::unordered_map<const SourceLocation*, std::size_t> places_;
  std::string definitions_;
  std::deque<std::string> latest_;
  std::map<std::string, std::string> last_calls_;  // By sequence, so that each keeps its count.
};

// As a JSON string.
std::string Quoted(std::string_view text);

}  // namespace et

#endif  // ET_RECORD_NOTES_WRITER_H_
