#pragma once

#include <string_view>

namespace et {

// Whether a string is one of those by which PyTorch's operators choose an option, such as "tanh".
bool IsOptionWord(std::string_view text);

// Whether this string argument of an operator holds nothing of the user's own: an option, an
// equation, or a group's name as PyTorch makes them.
bool IsPublicText(std::string_view op, std::string_view argument, std::string_view text);

}  // namespace et
