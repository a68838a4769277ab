#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"

// How PARAM's flags, past and present, are spelled and which of them mean nothing here.
namespace et {

// `arguments` with each long flag spelled as in `known`, and without those that have no effect,
// for each of which a line is added to `notices`. Fails for a flag that is unknown or cannot be
// honoured. `takes_prefixes` is for et_replay, whose flags PARAM let users shorten.
Result<std::vector<std::string>> RespellFlags(std::span<const std::string> arguments,
                                              std::span<const std::string> known,
                                              bool takes_prefixes,
                                              std::vector<std::string>& notices);

// "3", "0,2", "0:3" or "all", as ranges with both ends included.
std::optional<std::vector<std::pair<int, int>>> ParseRankRanges(std::string_view text);

}  // namespace et
