// A Chakra file, through its checks to the plan of one rank.
#include <memory>
#include <string>

#include "et/builder/build_program.h"
#include "et/chakra/rank_file.h"
#include "et/plan/plan.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const et::Result<et::chakra::Groups> groups = et::chakra::Groups{{1, {0, 1}}, {2, {1, 2}}};
  const auto source = et::OpenText(std::string(et::AsText(data, size)));
  const et::chakra::RankFile file(et::chakra::Read(*source),
                                  {.rank = 0, .world_size = 3, .groups = &groups});
  const auto program = et::BuildProgram({file.ToTrace()});
  et::Require(program->is_whole || !program->findings.empty(), "a fault has a finding");
  et::Require(program->comms.findings.empty(), "every call is written as a sound record");
  et::AssumedCatalog catalog;
  const et::Result<et::Plan> plan = et::BuildPlan(program, {}, catalog);
  const auto calls =
      std::ranges::count_if(file.gates(), [](const auto& gate) { return gate.call >= 0; });
  et::Require(plan.ok() && std::ssize(plan->comms.collectives) == calls, "each call has one gate");
  return 0;
}
