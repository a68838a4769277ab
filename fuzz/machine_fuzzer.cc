// A machine file.
#include "et/cost/machine.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const et::Result<et::Machine> machine = et::ParseMachine(et::AsText(data, size));
  if (!machine.ok()) return 0;
  const std::string text = et::MachineJson(*machine);
  const et::Result<et::Machine> again = et::ParseMachine(text);
  et::Require(again.ok() && et::MachineJson(*again) == text, "a machine is read as it is written");
  return 0;
}
