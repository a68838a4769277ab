#include "et/base/assumption.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <utility>
#include <vector>

#include "et/base/text.h"

namespace et {
namespace {

struct AssumptionInfo {
  std::string_view name;
  std::string_view text;
};

constexpr auto kAssumptions = std::to_array<AssumptionInfo>({
    {"group", "the trace names no group for these calls, so the likeliest one was chosen"},
    {"reduction", "the trace names no reduction for these calls, so they are sums"},
    {"wait",
     "the job waits for these asynchronous calls before it uses their results, as DDP does"},
    {"in_flight", "these calls finished after the recording stopped"},
    {"generated_values", "generated indices and masks cause the same work as the real ones"},
    {"library_values", "a library's operators do the job's work on generated values"},
    {"inner_calls", "these operators do the job's work, though they call other kernels here"},
    {"time_share",
     "these operators do the job's work, though they take much more or less time here"},
    {"one_stream", "the job used one stream, since no Kineto trace or notes show others"},
    {"stream_waits", "with no events in the Kineto trace, streams wait where they share data"},
    {"unrepeatable", "results that differ from run to run do not depend on storage recycling"},
    {"equivalent", "PyTorch's own operators do the work of these fused kernels, at another speed"},
    {"inductor_kernels",
     "Inductor's Triton kernels ran with usual block sizes, and their regions have no other "
     "kernels"},
    {"unseen_work",
     "code that the gate cannot see inside is unchanged if its name and tensors are"},
    {"dry_run", "the job runs no kernel outside PyTorch's operators, which a dry run cannot see"},
    {"unknown_values",
     "the job takes the same branches with real values, though code called from these lines read "
     "values that the dry run did not compute"},
    {"untraced_ranks", "the ranks that wrote no trace compute what the traced ones do"},
    {"ended_early", "the real job ends where the script did, though --check-steps asked for more"},
    {"replayers_own",
     "what the replayer adds only makes or copies its data, or starts its ranks together"},
    {"replayers_groups", "where a trace does not name a call's group, the replayer used the job's"},
});

}  // namespace

void AddAssumptions(const Assumptions& more, Assumptions& all) {
  for (const auto& [assumption, calls] : more) {
    for (const auto& [name, count] : calls) all[assumption][name] += count;
  }
}

std::string_view ToString(Assumption assumption) {
  return kAssumptions.at(static_cast<std::size_t>(assumption)).name;
}

std::string ToText(Assumption assumption, const std::map<std::string, std::int64_t>& calls) {
  constexpr std::size_t kShown = 4;
  std::vector<std::pair<std::string, std::int64_t>> names(calls.begin(), calls.end());
  std::ranges::stable_sort(names, std::greater(), [](const auto& name) { return name.second; });
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < std::min(kShown, names.size()); ++i) {
    const auto& [name, count] = names[i];
    parts.push_back(count == 0 ? name : fmt::format("{} ({})", name, Counted(count, "call")));
  }
  if (names.size() > kShown) parts.push_back(fmt::format("and {} more", names.size() - kShown));
  const std::string_view text = kAssumptions.at(static_cast<std::size_t>(assumption)).text;
  if (assumption == Assumption::kDryRun) return std::string(text);  // It is of all operators.
  return fmt::format("{}: {}", text, fmt::join(parts, ", "));
}

}  // namespace et
