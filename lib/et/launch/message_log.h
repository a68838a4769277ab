#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "et/base/result.h"

namespace et {

struct MessageName {
  int sender = 0;
  std::string name;  // Unique among the sender's. It has no slash and no space.
};

// Any one of these would let a rank go on.
using Awaited = std::vector<MessageName>;

// The folder through which the ranks of a dry run talk to each other and to their scheduler. It
// outlasts a rank, so that one which is run again finds what it was sent.
class MessageLog {
 public:
  // What one process says of a rank.
  enum class Mark : std::uint8_t {
    kWaits,   // With what it waits for.
    kLacked,  // It went on without a message, whose sender this gives.
    kEnded,   // It will send nothing more.
    kLeave,   // It is to end now, and be run again later.
    kStuck,   // What it waits for can never come.
  };

  explicit MessageLog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // A rank that is run again keeps its first message, which others may have read.
  Status Post(const MessageName& message, std::string_view bytes) const;
  std::optional<std::string> Read(const MessageName& message) const;

  // Whether one of the messages is there, or none of their senders is left.
  bool IsSettled(const Awaited& awaited) const;

  Status Set(Mark mark, int rank, std::string_view text = "") const;
  std::optional<std::string> Get(Mark mark, int rank) const;
  void Clear(Mark mark, int rank) const;

  Status SetAwaited(int rank, const Awaited& awaited) const;
  Awaited GetAwaited(int rank) const;

  bool is_gone() const;  // The dry run is over.

 private:
  std::filesystem::path PathOf(const MessageName& message) const;
  std::filesystem::path PathOf(Mark mark, int rank) const;

  std::filesystem::path folder_;
};

}  // namespace et
