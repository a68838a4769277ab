#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace et {

// Something that a verdict assumes because the trace does not record it.
enum class Assumption : std::uint8_t {
  kGroup,
  kReduction,
  kWait,
  kInFlight,
  kGeneratedValues,
  kLibraryValues,
  kInnerCalls,
  kTimeShare,
  kOneStream,
  kStreamWaits,
  kUnrepeatable,
  kEquivalent,
  kInductorKernels,
  kUnseenWork,
  kDryRun,
  kUnknownValues,
  kUntracedRanks,
  kEndedEarly,
  kReplayersOwn,
  kReplayersGroups,
};

// For each assumption, the number of calls that depend on it. The inner key is the name of the
// operator or collective, or the source line of the calls.
using Assumptions = std::map<Assumption, std::map<std::string, std::int64_t>>;

void AddAssumptions(const Assumptions& more, Assumptions& all);

std::string_view ToString(Assumption assumption);

// Returns text such as "reductions that are not recorded are sums: all_reduce (6 calls)".
std::string ToText(Assumption assumption, const std::map<std::string, std::int64_t>& calls);

}  // namespace et
