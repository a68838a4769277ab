#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"

namespace et {

struct ExpectedFailure {
  Rule rule = Rule::kMissingRank;
  Place place;       // What is left out matches any.
  std::string text;  // Part of the message.
  std::string line;  // As the user wrote it.

  // Whether it names the finding itself, whatever was folded into that.
  bool Matches(const Finding& finding) const;
};

// `findings`, with the repeats that `entries` name and those that they do not as findings apart.
Findings SeparateExpected(const Findings& findings, std::span<const ExpectedFailure> entries);

bool IsListed(const Finding& finding, std::span<const ExpectedFailure> entries);

Result<std::vector<ExpectedFailure>> ReadExpectedFailures(const std::filesystem::path& file);

// One entry a line: `RULE-ID [rank=N] [node=N] [text]`. A # that starts a line or stands alone
// begins a comment.
Result<std::vector<ExpectedFailure>> ParseExpectedFailures(std::string_view text);

}  // namespace et
