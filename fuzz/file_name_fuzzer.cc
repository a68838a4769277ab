// The text as a file's name, as the first bytes of a file, and as a --groups file.
#include <string>

#include "et/base/limits.h"
#include "et/comm/given_groups.h"
#include "et/paths/content.h"
#include "et/paths/job_paths.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text = et::AsText(data, size);
  const std::optional<int> rank = et::RankInFileName(text);
  et::Require(!rank || (*rank >= 0 && *rank < et::kMaxRanks), "a rank is in range");
  et::Require(et::RankInFileName(std::string(text) + "rank-7.json") == 7, "the last rank counts");
  et::Require(!et::Describe(et::Identify(text)).empty(), "any content has a description");
  if (const auto given = et::ParseGivenGroups(text); given.ok()) {
    const et::CallLog only{.collectives = {{.node = 3}, {.node = 5}}};
    const et::Status fits = et::CheckGivenGroups(*given, {&only, 1}, 4);
    et::Require(fits.ok() || fits.error().fault == et::Fault::kUsage, "a misfit is bad usage");
  }
  return 0;
}
