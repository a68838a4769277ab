#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "et/base/numbers.h"
#include "et/calls/call_records.h"

namespace et {

// Holds calls until a recorded wait is matched to them. A wait names its call by sequence number,
// but each process group counts separately, so many calls may share a number.
class UnwaitedCalls {
 public:
  void Add(std::int64_t sequence, const Collective& call, std::size_t index) {
    const bool is_transfer = IsTransfer(call.kind);
    Entry& entry = entries_.emplace_back(index);
    entry.previous_in_group =
        std::exchange(latest_[{sequence, is_transfer, NumberOf(call.group)}], &entry);
    entry.previous = std::exchange(latest_[{sequence, is_transfer, kAnyGroup}], &entry);
  }

  // Removes and returns the calls with the sequence number and group of `wait`, latest first. Most
  // waits name no group; then the group of the latest call with that sequence number is used.
  std::vector<std::size_t> Take(const ParamComms& wait, std::span<const RecordedCall> calls) {
    const auto may_match = [&](bool transfer) { return wait.is_transfer != !transfer; };
    const RecordedGroup* group = &wait.call.collective.group;
    if (group->name.empty()) {
      std::optional<std::size_t> latest;
      for (const bool transfer : {false, true}) {
        if (may_match(transfer)) latest = std::max(latest, Latest(wait.sequence, transfer));
      }
      if (!latest) return {};
      group = &calls[*latest].collective.group;
    }
    std::vector<std::size_t> taken;
    for (const bool transfer : {false, true}) {
      if (!may_match(transfer)) continue;
      Entry* entry = std::exchange(latest_[{wait.sequence, transfer, NumberOf(*group)}], nullptr);
      for (; entry != nullptr; entry = entry->previous_in_group) {
        taken.push_back(entry->call);
        entry->is_taken = true;
      }
    }
    std::ranges::sort(taken, std::greater());
    taken.erase(std::ranges::unique(taken).begin(), taken.end());
    return taken;
  }

 private:
  static constexpr int kAnyGroup = -1;

  struct Entry {
    std::size_t call = 0;
    Entry* previous = nullptr;  // The previous call with the same sequence number.
    Entry* previous_in_group = nullptr;
    bool is_taken = false;
  };
  // A sequence number, whether it counts sends and receives, and a group's number.
  using Key = std::tuple<std::int64_t, bool, int>;
  struct KeyHash {
    std::size_t operator()(const Key& key) const noexcept {
      return Mix((2 * std::get<int>(key)) + (std::get<bool>(key) ? 1 : 0),
                 std::get<std::int64_t>(key));
    }
  };

  std::optional<std::size_t> Latest(std::int64_t sequence, bool transfer) {
    Entry*& entry = latest_[{sequence, transfer, kAnyGroup}];
    while (entry != nullptr && entry->is_taken) entry = entry->previous;
    return entry != nullptr ? std::optional(entry->call) : std::nullopt;
  }

  int NumberOf(const RecordedGroup& group) {
    return numbers_[group.address].try_emplace(group.name, numbered_++).first->second;
  }

  std::map<std::int64_t, std::unordered_map<std::string, int>> numbers_;  // By address and name.
  int numbered_ = 0;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::deque<Entry> entries_{&memory_};
  std::pmr::unordered_map<Key, Entry*, KeyHash> latest_{&memory_};
};

}  // namespace et
