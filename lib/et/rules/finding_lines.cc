#include "et/rules/finding_lines.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "et/base/text.h"

namespace et {
namespace {

std::string PlaceText(const Finding& finding, const Job* job) {
  std::string origin;
  if (const std::optional<int> rank = finding.place.rank) {
    origin = fmt::format("rank {}: ", *rank);
    for (const RankDigest& digest : job != nullptr ? job->ranks : std::span<const RankDigest>()) {
      if (digest.comms.rank == *rank && finding.rule != Rule::kMissingRank) {
        origin = digest.file + ": ";
      }
    }
  }
  if (finding.place.node) origin += fmt::format("node {}: ", *finding.place.node);
  return origin;
}

}  // namespace

std::vector<std::string> FindingLines(const Findings& findings, const Job* job) {
  struct Entry {
    const Finding* first;
    std::int64_t count = 0;
    std::set<std::optional<int>> ranks;
  };
  std::vector<Entry> entries;
  std::map<std::tuple<Rule, std::string, std::vector<int>>, std::size_t> positions;
  for (const Finding& finding : findings) {
    // Errors are merged only if their messages are equal; other findings if their subjects are.
    const bool by_subject = finding.severity() != Severity::kError;
    const auto [position, is_new] = positions.try_emplace(
        {finding.rule, by_subject ? finding.subject : finding.message, finding.naming_entries},
        entries.size());
    if (is_new) entries.push_back({&finding});
    entries[position->second].count += finding.count;
    entries[position->second].ranks.insert(finding.place.rank);
  }
  std::ranges::stable_sort(entries, std::greater(),
                           [](const Entry& entry) { return entry.first->severity(); });
  std::vector<std::string> lines;
  for (const auto& [finding, count, ranks] : entries) {
    std::string line =
        fmt::format("{}{} {}: {}", PlaceText(*finding, job), ToString(finding->severity()),
                    Describe(finding->rule).id, finding->message);
    if (const std::string source = finding->source ? ToText(*finding->source) : "";
        !Contains(line, source)) {
      line += fmt::format(" [{}]", source);
    }
    if (count > 1) {
      line += fmt::format(" ({} times{})", count,
                          ranks.size() > 1 ? fmt::format(" on {} ranks", ranks.size()) : "");
    }
    lines.push_back(Printable(line));
  }
  return lines;
}

}  // namespace et
