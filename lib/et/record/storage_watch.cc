#include "et/record/storage_watch.h"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <string_view>

#include "et/record/tensor_access.h"

namespace et {
namespace {

// Hashes all of a small storage, and 16 pieces of a larger one. The pieces lie at multiples of the
// golden ratio, because evenly spaced ones could all fall in one column of a matrix.
std::size_t HashOfSample(std::string_view bytes) {
  constexpr std::size_t kPiece = 32;
  std::array<char, 16 * kPiece> sample{};
  if (bytes.size() > sample.size()) {
    const std::size_t pieces = bytes.size() / kPiece;
    const auto stride = static_cast<std::size_t>(static_cast<double>(pieces) * 0.6180339887) | 1U;
    for (std::size_t i = 0; i < sample.size() / kPiece; ++i) {
      std::memcpy(&sample[i * kPiece], &bytes[i * stride % pieces * kPiece], kPiece);
    }
    bytes = {sample.data(), sample.size()};
  }
  return std::hash<std::string_view>()(bytes);
}

}  // namespace

// A storage without an allocator wraps memory of NumPy, a file or another process. That is input
// data, which its owner may refill.
StorageWatch::Entry* StorageWatch::Find(const c10::TensorImpl& tensor, std::int64_t number) {
  const c10::StorageImpl* const storage = StorageWithin(tensor);
  if (storage == nullptr || storage->allocator() == nullptr || !storage->device().is_cpu() ||
      tensor.is_wrapped_number() || tensor.is_python_dispatch()) {
    return nullptr;
  }
  auto found = entries_.find(storage);
  if (found == entries_.end()) {
    if (entries_.size() >= prune_at_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.storage.expired(); });
      prune_at_ = (2 * entries_.size()) + 1024;
    }
    found = entries_.emplace(storage, Entry{tensor.unsafe_storage().getWeakStorageImpl()}).first;
  }
  found->second.number = number;
  return &found->second;
}

void StorageWatch::TakeSample(c10::StorageImpl& storage, Entry& entry, std::uint64_t op,
                              Look look) {
  if (entry.is_shared) return;
  Sample now{storage._mutable_data_ptr_no_checks().get(), storage.nbytes()};
  if (now.data != nullptr) now.hash = HashOfSample({static_cast<const char*>(now.data), now.bytes});
  const Sample before = std::exchange(entry.sample, now);
  const std::uint64_t since = std::exchange(entry.since, op);
  if (look == Look::kRemember || now.data == nullptr || now.data != before.data ||
      now.bytes != before.bytes || now.hash == before.hash) {
    return;
  }
  writer_.Add(fmt::format(R"({{"changed":{},"since":{},"op":{}{}}})", entry.number, since, op,
                          look == Look::kCompareAtEnd ? R"(,"at_end":true)" : ""));
}

void StorageWatch::Add(const c10::TensorImpl& tensor, std::int64_t number) {
  const std::scoped_lock lock(lock_);
  if (Entry* const entry = Find(tensor, number)) {
    TakeSample(*StorageWithin(tensor), *entry, 0, Look::kRemember);
  }
}

void StorageWatch::Use(Role role, std::uint64_t op, Look look, std::span<const c10::IValue> values,
                       std::span<const std::int64_t> numbers) {
  const bool shares = role == Role::kCollective || std::this_thread::get_id() != thread_;
  const std::scoped_lock lock(lock_);
  auto number = numbers.begin();
  for (const c10::IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) {
      Entry* const entry =
          Find(*tensor.unsafeGetTensorImpl(), number != numbers.end() ? *number++ : -1);
      if (entry == nullptr) return;
      entry->is_shared = entry->is_shared || shares;
      if (shares || role == Role::kInner) {
        entry->sample = {};
      } else {
        TakeSample(*StorageWithin(*tensor.unsafeGetTensorImpl()), *entry, op, look);
        used_.push_back(entry->storage);
      }
    });
  }
}

// A reference to a storage is taken and dropped outside the lock, because both may take the GIL.
void StorageWatch::Revisit(std::span<const WeakStorage> storages, std::uint64_t op, Look look) {
  for (const WeakStorage& weak : storages) {
    const c10::intrusive_ptr<c10::StorageImpl> storage = weak.lock();
    if (!storage) continue;
    const std::scoped_lock lock(lock_);
    TakeSample(*storage, entries_.at(storage.get()), op, look);
  }
}

std::vector<StorageWatch::WeakStorage> StorageWatch::AllWatched() {
  const std::scoped_lock lock(lock_);
  std::vector<WeakStorage> all;
  for (const auto& [address, entry] : entries_) {
    if (entry.sample.data != nullptr) all.push_back(entry.storage);
  }
  return all;
}

std::size_t StorageWatch::Begin(Role role, std::uint64_t op, std::span<const c10::IValue> values,
                                std::span<const std::int64_t> numbers) {
  std::size_t mark = 0;
  if (role != Role::kInner && role != Role::kCollective && std::this_thread::get_id() == thread_) {
    mark = used_.size();
    ++open_nodes_;
    if (role == Role::kWideScope) Revisit(AllWatched(), op, Look::kCompare);
  }
  Use(role, op, Look::kCompare, values, numbers);
  return mark;
}

void StorageWatch::End(Role role, std::uint64_t op, std::size_t mark,
                       std::span<const c10::IValue> values, std::span<const std::int64_t> numbers) {
  const Look look = role == Role::kOperator ? Look::kRemember : Look::kCompareAtEnd;
  if (role == Role::kInner || role == Role::kCollective || std::this_thread::get_id() != thread_) {
    return Use(role, op, look, values, numbers);
  }
  // An operator's inputs are sampled again too, since not every schema declares what it writes.
  if (role == Role::kWideScope) {
    Revisit(AllWatched(), op, look);
  } else {
    Revisit(std::span(used_).subspan(std::min(mark, used_.size())), op, look);
  }
  Use(role, op, look, values, numbers);
  if (--open_nodes_ == 0) used_.clear();
}

}  // namespace et
