// A SLURM host list, and a launcher's variables as lines of NAME=VALUE.
#include "et/launch/identity.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text = et::AsText(data, size);
  const std::string host = et::FirstHost(text);
  et::Require(host.size() <= size && host.find(',') == std::string::npos, "it is one host");
  et::Environment environment;
  for (const std::string_view line : et::SplitAt('\n', text)) {
    const std::size_t equals = line.find('=');
    environment.emplace(line.substr(0, equals), line.substr(equals + 1));
  }
  const auto detected = et::DetectLauncher(environment);
  if (!detected.ok() || !*detected) return 0;
  const et::Identity& identity = **detected;
  et::Require(identity.rank >= 0 && identity.rank < identity.world_size, "the rank is in the job");
  et::Require(identity.store_port >= 0 && identity.store_port <= 0xFFFF, "the port is a port");
  return 0;
}
