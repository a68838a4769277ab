#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"

// The spellings of flags in all versions of PARAM, and which of those flags have no effect here.
namespace et {

// Returns `arguments` with each long flag spelled as in `known`. A flag that has no effect is
// dropped, and adds a line to `notices`. Fails for an unknown or unsupported flag. With
// `takes_prefixes`, a unique prefix of a flag is accepted, as in PARAM's et_replay.
Result<std::vector<std::string>> RespellFlags(std::span<const std::string> arguments,
                                              std::span<const std::string> known,
                                              bool takes_prefixes,
                                              std::vector<std::string>& notices);

// "3", "0,2", "0:3" or "all", as ranges with both ends included.
std::optional<std::vector<std::pair<int, int>>> ParseRankRanges(std::string_view text);

}  // namespace et
