#pragma once

#include <string_view>

namespace et {

// Whether `text` is a string option of one of PyTorch's operators, such as "tanh".
bool IsOptionWord(std::string_view text);

// Whether a string argument can be recorded without leaking user data: an option, an einsum
// equation, or a process group name that PyTorch generated.
bool IsPublicText(std::string_view op, std::string_view argument, std::string_view text);

}  // namespace et
