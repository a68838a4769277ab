// An operator's op_schema string.
#include "et/base/text.h"
#include "et/trace/op_schema.h"
#include "fuzzing.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text = et::AsText(data, size);
  const std::optional<et::OpSchema> schema = et::ParseOpSchema(text);
  if (!schema) return 0;
  et::Require(et::Contains(text, schema->FullName()), "the name is taken from the text");
  for (std::size_t i = 0; i < schema->arguments.size(); ++i) {
    const et::Parameter& argument = schema->arguments[i];
    et::Require(schema->IndexOf(argument.name).value_or(size) <= i, "an argument can be found");
    et::Require(argument.is_alias || !argument.is_written, "what is written is an alias");
  }
  return 0;
}
