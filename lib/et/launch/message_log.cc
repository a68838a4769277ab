#include "et/launch/message_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "et/base/files.h"

namespace et {
namespace {

bool IsThere(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored);
}

std::optional<std::string> ReadIfThere(const std::filesystem::path& file) {
  Result<std::string> bytes = ReadFile(file);
  return bytes.ok() ? std::optional(*std::move(bytes)) : std::nullopt;
}

// Writes the file atomically. Unlike WriteAtomically it does not fsync, since the log is temporary.
Status Publish(const std::filesystem::path& file, std::string_view bytes) {
  const std::filesystem::path draft = file.string() + ".draft";
  std::ofstream out(draft, std::ios::binary);
  out << bytes;
  out.close();
  if (out && rename(draft.c_str(), file.c_str()) == 0) return Ok();
  return MachineError(fmt::format("cannot write {}: {}", file.string(), SystemReason()));
}

}  // namespace

std::filesystem::path MessageLog::PathOf(const MessageName& message) const {
  return folder_ / fmt::format("from-{}.{}", message.sender, message.name);
}

std::filesystem::path MessageLog::PathOf(Mark mark, int rank) const {
  return folder_ / fmt::format("mark-{}.{}", static_cast<int>(mark), rank);
}

Status MessageLog::Post(const MessageName& message, std::string_view bytes) const {
  return IsThere(PathOf(message)) ? Ok() : Publish(PathOf(message), bytes);
}

std::optional<std::string> MessageLog::Read(const MessageName& message) const {
  return ReadIfThere(PathOf(message));
}

bool MessageLog::IsSettled(const Awaited& awaited) const {
  const auto has_come = [&](const MessageName& message) { return IsThere(PathOf(message)); };
  const auto has_ended = [&](const MessageName& message) {
    return IsThere(PathOf(Mark::kEnded, message.sender));
  };
  return std::ranges::all_of(awaited, has_ended) || std::ranges::any_of(awaited, has_come);
}

Status MessageLog::Set(Mark mark, int rank, std::string_view text) const {
  return Publish(PathOf(mark, rank), text);
}

std::optional<std::string> MessageLog::Get(Mark mark, int rank) const {
  return ReadIfThere(PathOf(mark, rank));
}

void MessageLog::Clear(Mark mark, int rank) const {
  std::error_code ignored;
  std::filesystem::remove(PathOf(mark, rank), ignored);
}

Status MessageLog::SetAwaited(int rank, const Awaited& awaited) const {
  std::string text;
  for (const auto& [sender, name] : awaited) text += fmt::format("{} {}\n", sender, name);
  return Set(Mark::kWaits, rank, text);
}

Awaited MessageLog::GetAwaited(int rank) const {
  Awaited awaited;
  std::istringstream lines(Get(Mark::kWaits, rank).value_or(""));
  for (MessageName each; lines >> each.sender >> each.name;) awaited.push_back(each);
  return awaited;
}

bool MessageLog::is_gone() const { return !IsThere(folder_); }

}  // namespace et
