#ifndef ET_PROGRAM_UNWAITED_CALLS_H_
#define ET_PROGRAM_UNWAITED_CALLS_H_

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "et/program/param_comms.h"

namespace et {

// The calls that no recorded wait has named yet. Groups count separately, so any number of calls
// may have one sequence number.
class UnwaitedCalls {
 public:
  void Add(std::int64_t sequence, const Collective& call, std::size_t index) {
    const bool is_transfer = IsTransfer(call.kind);
    by_group_.emplace(sequence, is_transfer, call.group.name, call.group.address, index);
    by_age_.emplace(sequence, is_transfer, index);
  }

  // Most waits name no group, and then that of the latest call with the number is meant. Returns
  // that group's calls with the number, the latest first.
  std::vector<std::size_t> Take(const ParamComms& wait, std::span<const RecordedCall> calls) {
    const auto is_meant = [&](bool transfer) { return wait.is_transfer != !transfer; };
    const RecordedGroup* group = &wait.call.collective.group;
    if (group->name.empty()) {
      std::optional<std::size_t> latest;
      for (const bool transfer : {false, true}) {
        if (is_meant(transfer)) latest = std::max(latest, Latest(wait.sequence, transfer));
      }
      if (!latest) return {};
      group = &calls[*latest].collective.group;
    }
    std::vector<std::size_t> taken;
    for (const bool transfer : {false, true}) {
      if (!is_meant(transfer)) continue;
      auto entry = by_group_.lower_bound({wait.sequence, transfer, group->name, group->address, 0});
      const auto end =
          by_group_.upper_bound({wait.sequence, transfer, group->name, group->address, kLast});
      for (; entry != end; entry = by_group_.erase(entry)) {
        taken.push_back(std::get<std::size_t>(*entry));
        by_age_.erase({wait.sequence, transfer, taken.back()});
      }
    }
    std::ranges::sort(taken, std::greater());
    return taken;
  }

 private:
  static constexpr std::size_t kLast = std::numeric_limits<std::size_t>::max();

  std::optional<std::size_t> Latest(std::int64_t sequence, bool transfer) const {
    const auto after = by_age_.upper_bound({sequence, transfer, kLast});
    if (after == by_age_.lower_bound({sequence, transfer, 0})) return std::nullopt;
    return std::get<std::size_t>(*std::prev(after));
  }

  // Both start with the sequence number and whether it counts transfers, and end with the call.
  std::set<std::tuple<std::int64_t, bool, std::string, std::int64_t, std::size_t>> by_group_;
  std::set<std::tuple<std::int64_t, bool, std::size_t>> by_age_;
};

}  // namespace et

#endif  // ET_PROGRAM_UNWAITED_CALLS_H_
