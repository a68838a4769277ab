#include "et/record/notes_writer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "et/base/files.h"

namespace et {
namespace {

constexpr std::size_t kBufferBytes = 64U << 10U;
constexpr std::size_t kLatestRecords = 4096;

bool WriteWhole(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

Descriptor OpenForNotes(const std::filesystem::path& file, int flags) {
  return Descriptor(open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
}

}  // namespace

std::string Quoted(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

NotesWriter::NotesWriter(std::filesystem::path file, std::string_view header, bool keeps_latest)
    : file_(std::move(file)), keeps_latest_(keeps_latest), descriptor_(OpenForNotes(file_, 0)) {
  // A file system without locks gives another error.
  if (descriptor_.is_open() && lockf(descriptor_.get(), F_TLOCK, 0) != 0 &&
      (errno == EAGAIN || errno == EACCES)) {
    fault_ = "another process is writing " + file_.string();
    is_open_ = false;
  } else if (!descriptor_.is_open() || (ftruncate(descriptor_.get(), 0) != 0 && errno != EINVAL)) {
    FailLocked(SystemReason());
  }
  Define(header);
  Flush();
}

void NotesWriter::Add(std::string_view record) {
  const std::scoped_lock lock(lock_);
  buffer_.append(record).push_back('\n');
  if (buffer_.size() >= kBufferBytes) Flush();
}

void NotesWriter::AddNow(std::string_view record) {
  const std::scoped_lock lock(lock_);
  buffer_.append(record).push_back('\n');
  Flush();
  if (keeps_latest_ && is_open_) KeepLatest(record);
}

void NotesWriter::AddCall(std::string_view record, const std::string& sequence) {
  if (keeps_latest_) {
    const std::scoped_lock lock(lock_);
    last_calls_[sequence] = record;
  }
  AddNow(record);
}

void NotesWriter::Define(std::string_view record) {
  const std::scoped_lock lock(lock_);
  buffer_.append(record).push_back('\n');
  if (keeps_latest_) definitions_.append(record).push_back('\n');
  Flush();
}

std::string NotesWriter::PlaceMember(const SourceLocation* location) {
  if (location == nullptr) return "";
  const std::scoped_lock lock(lock_);
  const auto [entry, is_new] = places_.try_emplace(location, places_.size());
  if (is_new) {
    const std::string record =
        fmt::format(R"({{"place":{},"module":{},"class":{},"file":{},"line":{}}})"
                    "\n",
                    entry->second, Quoted(location->module), Quoted(location->class_name),
                    Quoted(location->file), location->line);
    buffer_ += record;
    if (keeps_latest_) definitions_ += record;
  }
  return fmt::format(R"(,"place":{})", entry->second);
}

void NotesWriter::Flush() {
  if (is_open_ && !WriteWhole(descriptor_.get(), buffer_)) FailLocked(SystemReason());
  buffer_.clear();
}

// The new file takes the old one's place in one step, so a kill leaves one of them whole.
void NotesWriter::KeepLatest(std::string_view record) {
  latest_.emplace_back(record);
  if (latest_.size() < 4 * kLatestRecords) return;
  latest_.erase(latest_.begin(), latest_.end() - kLatestRecords);
  buffer_ = definitions_;
  for (const auto& [sequence, call] : last_calls_) buffer_.append(call).push_back('\n');
  for (const std::string& line : latest_) buffer_.append(line).push_back('\n');
  const std::filesystem::path draft = file_.parent_path() / ("." + file_.filename().string());
  descriptor_ = OpenForNotes(draft, O_TRUNC);
  Flush();
  if (is_open_ && rename(draft.c_str(), file_.c_str()) != 0) FailLocked(SystemReason());
  if (!is_open_) unlink(draft.c_str());
}

void NotesWriter::Fail(const std::string& why) {
  const std::scoped_lock lock(lock_);
  buffer_ += "{\"failed\":true}\n";
  Flush();
  FailLocked(why);
}

void NotesWriter::FailLocked(const std::string& why) {
  if (!is_open_.exchange(false)) return;
  fault_ = fmt::format("cannot write {}: {}", file_.string(), why);
  // Left behind, it would show a rank that stopped calling.
  if (keeps_latest_) unlink(file_.c_str());
}

void NotesWriter::Close() {
  const std::scoped_lock lock(lock_);
  Flush();
  is_open_ = false;
  descriptor_ = Descriptor();
}

std::string NotesWriter::fault() const {
  const std::scoped_lock lock(lock_);
  return fault_;
}

}  // namespace et
