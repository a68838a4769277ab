#include "et/dry_run/messages.h"

#include <c10/util/Exception.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <thread>

namespace et::dry_run {
namespace {

using Mark = MessageLog::Mark;

void Require(const Status& status) { TORCH_CHECK(status.ok(), status.error().message); }

}  // namespace

std::string Messages::NextName(const std::string& sequence, bool advances) {
  const std::scoped_lock lock(lock_);
  std::int64_t& turn = turns_[sequence];
  return fmt::format("{}.{}", sequence, advances ? turn++ : turn);
}

void Messages::Send(const std::string& name, const Message& message) const {
  std::ostringstream out;
  out << message.key << ' ' << message.is_unknown;
  for (const std::string& part : message.parts) out << ' ' << part.size() << ':' << part;
  Require(log_.Post({rank_, name}, out.view()));
}

std::optional<Message> Messages::Read(const MessageName& name) const {
  const std::optional<std::string> bytes = log_.Read(name);
  if (!bytes) return std::nullopt;
  std::istringstream in(*bytes);
  Message message;
  in >> message.key >> message.is_unknown;
  for (std::streamsize size = 0; in >> size && in.ignore();) {
    in.read(message.parts.emplace_back(size, '\0').data(), size);
  }
  return message;
}

bool Messages::Await(const Awaited& awaited) const {
  if (log_.IsSettled(awaited)) return true;
  Require(log_.SetAwaited(rank_, awaited));
  constexpr std::chrono::milliseconds kLongestPause(100);
  std::chrono::milliseconds pause(1);
  while (!log_.IsSettled(awaited) && !log_.Get(Mark::kStuck, rank_)) {
    if (log_.Get(Mark::kLeave, rank_) || log_.is_gone()) _exit(1);
    std::this_thread::sleep_for(pause = std::min(2 * pause, kLongestPause));
  }
  log_.Clear(Mark::kWaits, rank_);
  return !log_.Get(Mark::kStuck, rank_);
}

bool Messages::IsLeftOut(int sender) {
  const std::scoped_lock lock(lock_);
  const auto [entry, is_new] = are_left_out_.try_emplace(sender);
  if (is_new) entry->second = sender != rank_ && log_.Get(Mark::kLeftOut, sender);
  return entry->second;
}

void Messages::NoteMissingMessage() const { Require(log_.Set(Mark::kLacked, rank_)); }

void Messages::ReportPosition(int steps, const std::string& place) const {
  std::ignore = log_.Set(Mark::kPosition, rank_, fmt::format("{} {}", steps, place));
}

}  // namespace et::dry_run
