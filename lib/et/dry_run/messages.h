#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "et/launch/message_log.h"

namespace et::dry_run {

// What one rank gives to one call.
struct Message {
  std::uint64_t key = 0;  // The call's MatchKey.
  bool is_unknown = false;
  std::vector<std::string> parts;  // One for each member, or one for all.

  const std::string& PartFor(int position) const {
    return parts.at(parts.size() == 1 ? 0 : position);
  }
};

// One rank's end of the log. Each of these throws if the log cannot be written.
class Messages {
 public:
  Messages(int rank, const std::filesystem::path& log) : rank_(rank), log_(log) {}

  int rank() const { return rank_; }
  void Send(const std::string& name, const Message& message) const;
  std::optional<Message> Read(const MessageName& name) const;

  // Returns when one of the messages is there or none will come; false if the ranks wait for each
  // other. Ends the process if the scheduler needs its memory.
  bool Await(const Awaited& awaited) const;

  // So that the scheduler can explain a failure that follows.
  void NoteLackOf(int sender) const;

 private:
  int rank_;
  MessageLog log_;
};

}  // namespace et::dry_run
