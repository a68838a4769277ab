#include "et/trace/op_schema.h"

#include <algorithm>
#include <utility>

#include "et/base/text.h"

namespace et {
namespace {

constexpr std::size_t kNotFound = std::string_view::npos;

// The position of the first character in `wanted` that is outside all brackets and quotes.
std::size_t FindOutermost(std::string_view text, std::string_view wanted) {
  int depth = 0;
  char quote = '\0';
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char character = text[i];
    if (quote != '\0') {
      if (character == '\\') ++i;
      if (character == quote) quote = '\0';
    } else if (depth == 0 && wanted.find(character) != kNotFound) {
      return i;
    } else if (character == '"' || character == '\'') {
      quote = character;
    } else if (character == '(' || character == '[') {
      ++depth;
    } else if (character == ')' || character == ']') {
      --depth;
    }
  }
  return kNotFound;
}

// Parses what follows the base type: alias annotations, [] and ?.
bool ParseTypeSuffix(std::string_view suffix, bool takes_alias, Parameter& parameter) {
  while (!suffix.empty()) {
    std::size_t length = 1;
    if (suffix.front() == '(' || suffix.front() == '[') {
      const std::size_t close = FindOutermost(suffix.substr(1), ")]");
      if (close == kNotFound) return false;
      length = close + 2;
    }
    if (suffix.front() == '[') {
      ++parameter.list_depth;
      parameter.items_optional |= std::exchange(parameter.is_optional, false);
    } else if (suffix.front() == '?') {
      parameter.is_optional = true;
    } else if (suffix.front() != '(' && suffix.front() != '!') {
      return false;
    } else if (takes_alias) {
      parameter.is_alias = true;
      parameter.is_written |= Contains(suffix.substr(0, length), "!");
    }
    takes_alias = true;
    suffix.remove_prefix(length);
  }
  return true;
}

std::optional<Parameter> ParseParameter(std::string_view text) {
  text = Trim(text.substr(0, FindOutermost(text, "=")));
  const std::size_t space = FindOutermost(text, " ");
  const std::string_view type = text.substr(0, space);
  const std::size_t suffix = std::min(type.find_first_of("([?!"), type.size());
  Parameter parameter{.name = std::string(space == kNotFound ? "" : Trim(text.substr(space))),
                      .base_type = std::string(type.substr(0, suffix))};
  // For these types, and for a tuple (an empty base type), the first brackets hold types rather
  // than an alias annotation.
  const bool is_generic =
      IsOneOf(parameter.base_type, {"", "Dict", "Future", "RRef", "Await", "Union"});
  if (type.empty() || !ParseTypeSuffix(type.substr(suffix), !is_generic, parameter)) {
    return std::nullopt;
  }
  return parameter;
}

bool ParseParameters(std::string_view text, std::vector<Parameter>& parameters, bool& is_variadic) {
  bool keyword_only = false;
  // No real operator has this many, and the limit keeps look-up by name cheap.
  constexpr std::size_t kMostParameters = 1024;
  while (!Trim(text).empty()) {
    if (parameters.size() == kMostParameters) return false;
    const std::size_t comma = FindOutermost(text, ",");
    const std::string_view item = Trim(text.substr(0, comma));
    text = comma == kNotFound ? "" : text.substr(comma + 1);
    if (item == "*") {
      keyword_only = true;
    } else if (item == "...") {
      is_variadic = true;
    } else if (std::optional<Parameter> parameter = ParseParameter(item)) {
      parameter->is_keyword_only = keyword_only;
      parameters.push_back(*std::move(parameter));
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<std::size_t> OpSchema::IndexOf(std::string_view argument) const {
  const auto found = std::ranges::find(arguments, argument, &Parameter::name);
  if (found == arguments.end()) return std::nullopt;
  return found - arguments.begin();
}

std::optional<OpSchema> ParseOpSchema(std::string_view text) {
  const std::size_t open = text.find('(');
  if (open == kNotFound || open == 0) return std::nullopt;
  const std::string_view full_name = Trim(text.substr(0, open));
  const std::size_t dot = full_name.find('.');
  OpSchema schema{.name = std::string(full_name.substr(0, dot)),
                  .overload = std::string(dot == kNotFound ? "" : full_name.substr(dot + 1)),
                  .text = std::string(text)};

  const std::string_view rest = text.substr(open + 1);
  const std::size_t close = FindOutermost(rest, ")");
  if (close == kNotFound) return std::nullopt;
  std::string_view returns = Trim(rest.substr(close + 1));
  if (!returns.starts_with("->")) return std::nullopt;
  returns = Trim(returns.substr(2));
  if (returns.starts_with('(') && FindOutermost(returns.substr(1), ")") == returns.size() - 2) {
    returns = returns.substr(1, returns.size() - 2);
  }
  if (!ParseParameters(rest.substr(0, close), schema.arguments, schema.has_varargs) ||
      !ParseParameters(returns, schema.returns, schema.has_varreturns)) {
    return std::nullopt;
  }
  return schema;
}

}  // namespace et
