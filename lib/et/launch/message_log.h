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
  std::string name;  // Unique among one sender's messages. It contains no slash or space.
};

// The messages that a rank waits for. Any one of them unblocks it.
using Awaited = std::vector<MessageName>;

// The folder through which the ranks of a dry run talk to each other and to their scheduler. It
// outlasts the processes, so a rank that is run again finds the messages that it was sent.
class MessageLog {
 public:
  // A flag on a rank, set by the rank or by the scheduler. Some carry a text.
  enum class Mark : std::uint8_t {
    kWaits,     // The rank is blocked. The text lists the awaited messages.
    kLacked,    // The rank continued without an awaited message.
    kEnded,     // The rank will send nothing more.
    kLeave,     // The rank must exit now, and will be run again later.
    kStuck,     // The messages that the rank waits for will never arrive.
    kLeftOut,   // The rank runs only if another waits for it.
    kPosition,  // The text is the number of steps that the rank has ended, a space, and its line.
    kExiting,   // The script has ended with no exception, and Python is shutting down.
  };

  // The scheduler posts this once all ranks have begun, or as many as fit. Until then none goes on
  // to its later steps, so that no rank begins by finding a checkpoint of those.
  static MessageName AllHaveBegun() { return {-1, "begun"}; }

  explicit MessageLog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Keeps an existing message: the sender may be a rerun, and others may have read the first copy.
  Status Post(const MessageName& message, std::string_view bytes) const;
  std::optional<std::string> Read(const MessageName& message) const;

  // Whether one of the messages has arrived, or all their senders have ended.
  bool IsSettled(const Awaited& awaited) const;

  Status Set(Mark mark, int rank, std::string_view text = "") const;
  std::optional<std::string> Get(Mark mark, int rank) const;
  void Clear(Mark mark, int rank) const;

  Status SetAwaited(int rank, const Awaited& awaited) const;
  Awaited GetAwaited(int rank) const;

  bool is_gone() const;  // The folder was removed, so the dry run is over.

 private:
  std::filesystem::path PathOf(const MessageName& message) const;
  std::filesystem::path PathOf(Mark mark, int rank) const;

  std::filesystem::path folder_;
};

}  // namespace et
