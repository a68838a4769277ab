#pragma once

#include <c10/core/Storage.h>

#include <algorithm>
#include <unordered_map>

namespace et::dry_run {

// A value for each of some storages, which it does not keep alive. It has no lock of its own.
template <typename Value>
class StorageTable {
 public:
  const Value* Find(const c10::StorageImpl* storage) const {
    const auto found = entries_.find(storage);
    return found == entries_.end() ? nullptr : &found->second.value;
  }

  Value& FindOrAdd(const c10::Storage& storage) {
    if (entries_.size() >= next_sweep_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.storage.expired(); });
      next_sweep_ = std::max<std::size_t>(2 * entries_.size(), 1024);
    }
    return entries_.try_emplace(storage.unsafeGetStorageImpl(), storage.getWeakStorageImpl())
        .first->second.value;
  }

  void Erase(const c10::StorageImpl* storage) { entries_.erase(storage); }

 private:
  struct Entry {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // Keeps its address from being reused.
    Value value = {};
  };

  std::unordered_map<const c10::StorageImpl*, Entry> entries_;
  std::size_t next_sweep_ = 0;
};

}  // namespace et::dry_run
