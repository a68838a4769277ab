#include "et/conformance/decide.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {
namespace {

constexpr std::string_view kBlank = " \t\r";

// Removes the text up to and including the first separator, and returns the part before it.
std::string_view Take(std::string_view& text, std::string_view separators) {
  const std::string_view taken = text.substr(0, text.find_first_of(separators));
  text = Trim(text.substr(std::min(taken.size() + 1, text.size())));
  return taken;
}

Result<ExpectedFailure> ParseEntry(std::string_view line) {
  ExpectedFailure entry{.line = std::string(line)};
  const std::string_view id = Take(line, kBlank);
  const std::optional<Rule> rule = FindRule(id);
  if (!rule) {
    return UsageError(fmt::format("\"{}\" is not a rule id; see --list-rules", Printable(id)));
  }
  entry.rule = *rule;
  while (line.starts_with("rank=") || line.starts_with("node=")) {
    const bool is_rank = Take(line, "=") == "rank";
    const std::string_view digits = Take(line, kBlank);
    if (is_rank) entry.place.rank = ParseInteger<int>(digits);
    if (!is_rank) entry.place.node = ParseInteger<NodeId>(digits);
    if (is_rank ? !entry.place.rank : !entry.place.node) {
      return UsageError(fmt::format("\"{}\" is not a number", Printable(digits)));
    }
  }
  entry.text = line;
  return entry;
}

}  // namespace

bool ExpectedFailure::Matches(const Finding& finding) const {
  const auto is_at = [&](const Place& other) {
    return (!place.rank || place.rank == other.rank) && (!place.node || place.node == other.node);
  };
  return finding.rule == rule && Contains(finding.message, text) &&
         (is_at(finding.place) || std::ranges::any_of(finding.involves, is_at));
}

bool IsListed(const Finding& finding, std::span<const ExpectedFailure> entries) {
  return std::ranges::any_of(entries,
                             [&](const ExpectedFailure& entry) { return entry.Matches(finding); });
}

Findings SeparateExpected(const Findings& findings, std::span<const ExpectedFailure> entries) {
  Findings separated;
  for (const Finding& finding : findings) {
    if (std::ranges::count(entries, finding.rule, &ExpectedFailure::rule) == 0) {
      separated.Add(finding);
      continue;
    }
    Finding one = finding;
    one.repeats.clear();
    // Findings::Add folds the repeats that match the same entries back together.
    const auto add = [&](const std::string& message, const Place& place,
                         std::span<const Place> involves, std::int64_t count) {
      one.message = message;
      one.place = place;
      one.involves.assign(involves.begin(), involves.end());
      one.count = count;
      one.naming_entries.clear();
      for (std::size_t i = 0; i < entries.size(); ++i) {
        if (entries[i].Matches(one)) one.naming_entries.push_back(static_cast<int>(i));
      }
      separated.Add(one);
    };
    add(finding.message, finding.place, finding.involves, 1);
    std::int64_t left = finding.count - 1;
    for (const Repeats& repeats : finding.repeats) {
      for (const std::vector<Place>& places : repeats.places) {
        add(repeats.message, places.front(), std::span(places).subspan(1), 1);
      }
      left -= std::ssize(repeats.places);
    }
    if (left > 0) {
      add("and more findings of this rule, too many to tell apart", {.rank = finding.place.rank},
          {}, left);
    }
  }
  return separated;
}

Result<std::vector<ExpectedFailure>> ReadExpectedFailures(const std::filesystem::path& file) {
  const Result<std::string> text = ReadTextFile(file);
  if (!text.ok()) return text.error();
  Result<std::vector<ExpectedFailure>> entries = ParseExpectedFailures(*text);
  return entries.ok() ? entries : UsageError(file.string() + ": " + entries.error().message);
}

Result<std::vector<ExpectedFailure>> ParseExpectedFailures(std::string_view text) {
  std::vector<ExpectedFailure> entries;
  const std::string_view line_end = Contains(text, "\n") ? "\n" : "\r";
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view whole = Take(text, line_end);
    const std::string_view line =
        Trim(whole.substr(0, std::min(whole.find(" # "), whole.find("\t# "))));
    if (line.empty() || line.starts_with('#')) continue;
    Result<ExpectedFailure> entry = ParseEntry(line);
    if (!entry.ok()) {
      return UsageError(fmt::format("line {}: {}", number, entry.error().message));
    }
    entries.push_back(*std::move(entry));
  }
  return entries;
}

}  // namespace et
