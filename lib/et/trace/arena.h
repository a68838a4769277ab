#pragma once

#include <algorithm>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "et/trace/op_schema.h"
#include "et/trace/value.h"

namespace et {

// Owns the memory of a Trace. A trace repeats a few names, schemas and layouts millions of times,
// so each is stored once. Returned pointers and views stay valid as long as the arena.
class TraceArena {
 public:
  template <typename T>
  std::span<T> NewArray(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    if (count == 0) return {};
    auto* items = static_cast<T*>(memory_.allocate(count * sizeof(T), alignof(T)));
    std::uninitialized_default_construct_n(items, count);
    return {items, count};
  }

  template <typename T>
  std::span<T> CopyArray(std::span<const T> items) {
    const std::span<T> copies = NewArray<T>(items.size());
    std::ranges::copy(items, copies.begin());
    return copies;
  }
  template <typename T>
  T* Copy(const T& item) {
    return CopyArray<T>({&item, 1}).data();
  }

  std::string_view Intern(std::string_view text);
  const TensorLayout* Intern(const TensorLayout& layout);
  // Null if `text` is not a valid operator schema.
  const OpSchema* InternSchema(std::string_view text);

 private:
  struct LayoutHash {
    std::size_t operator()(const TensorLayout& layout) const;
  };

  std::pmr::monotonic_buffer_resource memory_;
  std::unordered_set<std::string_view> texts_;
  std::unordered_set<TensorLayout, LayoutHash> layouts_;
  std::unordered_map<std::string_view, std::optional<OpSchema>> schemas_;
};

}  // namespace et
