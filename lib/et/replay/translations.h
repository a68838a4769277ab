#ifndef ET_REPLAY_TRANSLATIONS_H_
#define ET_REPLAY_TRANSLATIONS_H_

#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "et/trace/trace.h"
#include "et/trace/value.h"

namespace et {

// An operator that does the work of another device's. Its arguments are taken from the recorded
// node by name, and its results stand for the first of the node's.
struct Translation {
  std::string_view from;
  std::string_view to;
  std::map<std::string_view, std::string_view> renamed;  // Its argument, from the recorded one.
  std::map<std::string_view, Value> constants;
};

std::span<const Translation> CpuTranslations();   // For GPU traces on the CPU.
std::span<const Translation> CudaTranslations();  // For CPU traces on a GPU.

// Null if `name` has none.
const Translation* FindTranslation(std::span<const Translation> table, std::string_view name);

// LibTorch's CPU kernels for products of 16-bit floats are up to 50 times slower unless both
// factors are contiguous along the dimension that is summed. For such a product that was recorded
// on a GPU, this is the place of the first factor among the node's tensors; the second follows.
std::optional<std::size_t> FindHalfFactors(const Node& node);

}  // namespace et

#endif  // ET_REPLAY_TRANSLATIONS_H_
