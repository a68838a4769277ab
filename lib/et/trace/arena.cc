#include "et/trace/arena.h"

#include <bit>

namespace et {

std::size_t TraceArena::LayoutHash::operator()(const TensorLayout& layout) const {
  // This runs for every tensor in the file, so it uses only one multiplication per field.
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15U;
  std::uint64_t hash = 0;
  const auto add = [&](std::uint64_t field) { hash = (std::rotl(hash, 23) ^ field) * kOdd; };
  add(layout.numel);
  add(layout.item_size);
  for (const std::int64_t size : layout.shape) add(size);
  if (layout.strides) {
    for (const std::int64_t stride : *layout.strides) add(stride);
  }
  for (const char character : layout.device) add(character);
  add(layout.dtype == DType::kUnknown ? std::hash<std::string>()(layout.type_name)
                                      : static_cast<std::uint64_t>(layout.dtype));
  return hash;
}

std::string_view TraceArena::Intern(std::string_view text) {
  if (const auto found = texts_.find(text); found != texts_.end()) return *found;
  const std::span<char> copy = CopyArray<char>(text);
  return *texts_.emplace(copy.data(), copy.size()).first;
}

const TensorLayout* TraceArena::Intern(const TensorLayout& layout) {
  const auto found = layouts_.find(layout);
  return found != layouts_.end() ? &*found : &*layouts_.insert(layout).first;
}

const OpSchema* TraceArena::InternSchema(std::string_view text) {
  auto found = schemas_.find(text);
  if (found == schemas_.end()) {
    found = schemas_.emplace(Intern(text), ParseOpSchema(text)).first;
  }
  const std::optional<OpSchema>& schema = found->second;
  return schema ? &*schema : nullptr;
}

}  // namespace et
