#include "et/ops/option_words.h"

#include "et/base/text.h"

namespace et {

bool IsOptionWord(std::string_view text) {
  constexpr std::string_view kWords =
      "none tanh relu gelu rand randn floor trunc left right ij xy "
      "sum prod product mean avg amax amin min max add multiply band bor bxor "
      "constant reflect replicate circular same valid linear lower higher midpoint nearest "
      "forward backward ortho fro nuc L U reduced complete r "
      "gels gelsy gelsd gelss gesvd gesvdj gesvda";
  return text.empty() || MatchesAny(kWords, text);
}

bool IsPublicText(std::string_view op, std::string_view argument, std::string_view text) {
  const bool is_groups_name = argument == "group_name" &&
                              text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return IsOptionWord(text) || is_groups_name || op == "aten::einsum";
}

}  // namespace et
