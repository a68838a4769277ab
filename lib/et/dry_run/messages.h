#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "et/launch/message_log.h"

namespace et::dry_run {

// The data that one rank sends in one c10d call.
struct Message {
  std::uint64_t key = 0;  // The call's MatchKey.
  bool is_unknown = false;
  std::vector<std::string> parts;  // One for each member, or one for all.

  const std::string& PartFor(int position) const {
    return parts.at(parts.size() == 1 ? 0 : position);
  }
};

// One rank's access to the MessageLog. A method throws if it cannot write to the log.
class Messages {
 public:
  Messages(int rank, const std::filesystem::path& log) : rank_(rank), log_(log) {}

  int rank() const { return rank_; }
  // The name of the next message in `sequence`. With `advances`, the name is used up.
  std::string NextName(const std::string& sequence, bool advances = true);
  void Send(const std::string& name, const Message& message) const;
  std::optional<Message> Read(const MessageName& name) const;

  // Blocks until one of the messages has arrived or all their senders have ended. Returns false on
  // a deadlock. Exits the process if the scheduler needs its memory, or the dry run is over.
  bool Await(const Awaited& awaited) const;

  // Records that a message from `sender` never came, so the scheduler can explain a later failure.
  void NoteMissingSender(int sender) const;

 private:
  int rank_;
  MessageLog log_;
  std::mutex lock_;
  std::map<std::string, std::int64_t> turns_;  // The number of messages so far, by sequence.
};

}  // namespace et::dry_run
