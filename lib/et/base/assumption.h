#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace et {

// What a verdict rests on that the trace does not hold.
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
  kReplayersOwn,
  kReplayersGroups,
};

// How many calls rest on each, by the name of the operator or collective, or by their line.
using Assumptions = std::map<Assumption, std::map<std::string, std::int64_t>>;

void AddAssumptions(const Assumptions& more, Assumptions& all);

std::string_view ToString(Assumption assumption);

// "reductions that are not recorded are sums: all_reduce (6 calls)".
std::string ToText(Assumption assumption, const std::map<std::string, std::int64_t>& calls);

}  // namespace et
