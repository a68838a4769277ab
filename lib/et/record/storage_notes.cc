#include "et/record/storage_notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/record/tensor_access.h"

namespace et {
namespace {

constexpr std::int64_t kLargeStorage = 1 << 20;

std::int64_t BytesHeld(c10::StorageImpl* storage) {
  return HoldsData(storage) ? static_cast<std::int64_t>(storage->nbytes()) : 0;
}

}  // namespace

void StorageNotes::NoteExisting(const c10::TensorImpl& tensor) {
  See(tensor, 0, /*is_older=*/true);
}

StorageNotes::Numbers StorageNotes::NoteInputs(c10::ArrayRef<const c10::IValue> inputs,
                                               std::uint64_t op, bool is_outermost) {
  Numbers numbers;
  for (const c10::IValue& input : inputs) {
    ForEachTensorIn(input, [&](const at::Tensor& tensor) {
      numbers.push_back(See(*tensor.unsafeGetTensorImpl(), op, /*is_older=*/is_outermost));
    });
  }
  return numbers;
}

StorageNotes::Numbers StorageNotes::NoteOutputs(c10::ArrayRef<c10::IValue> outputs,
                                                std::uint64_t op) {
  Numbers numbers;
  for (const c10::IValue& output : outputs) {
    ForEachTensorIn(output, [&](const at::Tensor& tensor) {
      numbers.push_back(See(*tensor.unsafeGetTensorImpl(), op, /*is_older=*/false));
    });
  }
  return numbers;
}

void StorageNotes::FindOwner(const c10::StorageImpl* storage, const void* data, Entry& entry) {
  entry.data = data;
  entry.owner = entry.id;
  const c10::StorageImpl*& holder = by_data_[data];
  const auto other = holder != storage ? live_.find(holder) : live_.end();
  if (other != live_.end() && !other->second.storage.expired() &&
      other->second.storage._unsafe_get_target()->_mutable_data_ptr_no_checks().get() == data) {
    entry.owner = other->second.owner;
  } else {
    holder = storage;
  }
}

// The weak reference keeps the address from passing to another storage, but not the data alive.
std::int64_t StorageNotes::See(const c10::TensorImpl& tensor, std::uint64_t op, bool is_older) {
  c10::StorageImpl* const storage = StorageWithin(tensor);
  if (storage == nullptr || tensor.is_wrapped_number() || tensor.is_meta()) return -1;
  const std::int64_t bytes = BytesHeld(storage);
  const std::scoped_lock lock(lock_);
  auto found = live_.find(storage);
  if (found == live_.end()) {
    found = live_
                .emplace(storage, Entry{tensor.unsafe_storage().getWeakStorageImpl(), next_id_++, 0,
                                        !storage->device().is_cpu()})
                .first;
  } else {
    is_older = false;
  }
  Entry& entry = found->second;
  const void* const data = storage->_mutable_data_ptr_no_checks().get();
  if (data != entry.data && data != nullptr) FindOwner(storage, data, entry);
  const std::int64_t number = data != nullptr ? entry.owner : -1;
  if (bytes == entry.bytes) return number;
  // So the peak is right to within this share.
  constexpr std::int64_t kOneIn = 200;
  Growth& growth = growth_.at(entry.is_on_gpu ? 1 : 0);
  if (!is_older && growth.now + bytes - entry.bytes > growth.most + (growth.most / kOneIn)) {
    FindFrees(op);
    growth.most = std::max(growth.most, growth.now + bytes - entry.bytes);
  }
  Resize(entry, bytes, op, is_older);
  return number;
}

void StorageNotes::Resize(Entry& entry, std::int64_t bytes, std::uint64_t op, bool is_older) {
  if (bytes == entry.bytes) return;
  Growth& growth = growth_.at(entry.is_on_gpu ? 1 : 0);
  if (!is_older) growth.now += bytes - entry.bytes;
  if (bytes >= kLargeStorage && entry.bytes < kLargeStorage && !entry.is_on_gpu) {
    large_.emplace_back(entry.storage, bytes);
  }
  entry.bytes = bytes;
  writer_.Add(fmt::format(R"({{"storage":{},"bytes":{},"op":{}{}{}}})", entry.id, bytes, op,
                          is_older ? R"(,"older":true)" : "",
                          entry.is_on_gpu ? R"(,"gpu":true)" : ""));
}

void StorageNotes::FindFrees(std::uint64_t op) {
  for (auto at = live_.begin(); at != live_.end();) {
    Entry& entry = at->second;
    const bool is_freed = entry.storage.expired();
    const std::int64_t bytes = is_freed ? 0 : BytesHeld(entry.storage._unsafe_get_target());
    if (bytes < entry.bytes) Resize(entry, bytes, op, /*is_older=*/false);
    at = is_freed ? live_.erase(at) : std::next(at);
  }
}

std::int64_t StorageNotes::TakeLargeFrees() {
  const std::scoped_lock lock(lock_);
  std::int64_t freed = 0;
  std::erase_if(large_, [&](const auto& entry) {
    const bool is_freed = entry.first.expired() || !HoldsData(entry.first._unsafe_get_target());
    if (is_freed) freed += entry.second;
    return is_freed;
  });
  return freed;
}

}  // namespace et
