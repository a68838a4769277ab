#ifndef ET_REPLAY_TRANSLATIONS_H_
#define ET_REPLAY_TRANSLATIONS_H_

#include <map>
#include <span>
#include <string_view>

#include "et/trace/value.h"

namespace et {

// A CPU operator that does the work of a GPU one. Its arguments are taken from the recorded node
// by name, and its results stand for the first of the node's.
struct Translation {
  std::string_view from;
  std::string_view to;
  std::map<std::string_view, std::string_view> renamed;  // Its argument, from the recorded one.
  std::map<std::string_view, Value> constants;
};

std::span<const Translation> CpuTranslations();

// Null if `name` has none.
const Translation* FindCpuTranslation(std::string_view name);

}  // namespace et

#endif  // ET_REPLAY_TRANSLATIONS_H_
