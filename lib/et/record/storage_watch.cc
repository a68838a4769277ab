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
  if (storage == nullptr || storage->allocator() == nullptr ||
      (!storage->device().is_cpu() && !storage->device().is_cuda()) || tensor.is_wrapped_number() ||
      tensor.is_python_dispatch()) {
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
  const bool is_on_gpu = storage.device().is_cuda();
  if (entry.is_shared || (!is_on_gpu && std::this_thread::get_id() != thread_)) return;
  Sample now{storage._mutable_data_ptr_no_checks().get(), storage.nbytes()};
  if (now.bytes == 0) now.data = nullptr;
  if (now.data != nullptr && is_on_gpu) {
    const c10::Stream stream = CurrentStreamOn(storage.device());
    const std::optional<std::size_t> slot = device_samples_.Take(now.data, now.bytes, stream);
    now = slot ? Sample{now.data, now.bytes, *slot} : Sample();
  } else if (now.data != nullptr) {
    now.hash = HashOfSample({static_cast<const char*>(now.data), now.bytes});
  }
  const Sample before = std::exchange(entry.sample, now);
  const std::uint64_t since = std::exchange(entry.since, op);
  if (look == Look::kRemember || now.data == nullptr || now.data != before.data ||
      now.bytes != before.bytes || now.hash == before.hash) {
    return;
  }
  std::string record = fmt::format(R"({{"changed":{},"since":{},"op":{}{}}})", entry.number, since,
                                   op, look == Look::kCompareAtEnd ? R"(,"at_end":true)" : "");
  if (is_on_gpu) {
    comparisons_.push_back({before.hash, now, std::move(record)});
  } else {
    writer_.Add(record);
  }
}

void StorageWatch::BeginCall(std::int64_t call, std::span<const c10::IValue> values) {
  const std::scoped_lock lock(lock_);
  for (const c10::IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) {
      const auto found = entries_.find(StorageWithin(*tensor.unsafeGetTensorImpl()));
      if (found == entries_.end()) return;
      ++found->second.calls_in_flight;
      calls_[call].push_back(found->second.storage);
    });
  }
}

void StorageWatch::EndCall(std::int64_t call, std::uint64_t op) {
  std::vector<WeakStorage> free;
  {
    const std::scoped_lock lock(lock_);
    for (const WeakStorage& storage : calls_[call]) {
      const auto found = entries_.find(storage._unsafe_get_target());
      if (found == entries_.end() || --found->second.calls_in_flight > 0 ||
          found->second.stays_shared) {
        continue;
      }
      found->second.is_shared = false;
      free.push_back(storage);
    }
    calls_.erase(call);
  }
  Revisit(free, op, Look::kRemember);
}

void StorageWatch::Finish() {
  const std::scoped_lock lock(lock_);
  if (!device_samples_.Finish()) return writer_.Fail("the GPU did not finish the step");
  for (const auto& [before, now, record] : std::exchange(comparisons_, {})) {
    if (!device_samples_.AreEqual(before, now.hash, now.bytes)) writer_.Add(record);
  }
}

StorageWatch::OpenNodes& StorageWatch::OwnNodes() {
  const std::scoped_lock lock(lock_);
  return open_nodes_[std::this_thread::get_id()];
}

// A GPU may still be writing a tensor on any stream, so that is watched only from its first use.
void StorageWatch::Add(const c10::TensorImpl& tensor, std::int64_t number) {
  const std::scoped_lock lock(lock_);
  if (Entry* const entry = tensor.is_cuda() ? nullptr : Find(tensor, number)) {
    TakeSample(*StorageWithin(tensor), *entry, 0, Look::kRemember);
  }
}

void StorageWatch::Use(Role role, std::uint64_t op, Look look, std::span<const c10::IValue> values,
                       std::span<const std::int64_t> numbers) {
  const bool is_other_thread = std::this_thread::get_id() != thread_;
  OpenNodes& open = OwnNodes();
  const std::scoped_lock lock(lock_);
  auto number = numbers.begin();
  for (const c10::IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) {
      Entry* const entry =
          Find(*tensor.unsafeGetTensorImpl(), number != numbers.end() ? *number++ : -1);
      if (entry == nullptr) return;
      const std::optional<c10::Stream>& stream = entry->stream;
      const bool is_elsewhere =
          tensor.is_cuda() ? stream && stream != CurrentStreamOn(tensor.device()) : is_other_thread;
      if (tensor.is_cuda() && !stream) entry->stream = CurrentStreamOn(tensor.device());
      const bool shares = role == Role::kCollective || is_elsewhere;
      entry->stays_shared = entry->stays_shared || (is_elsewhere && !entry->is_shared);
      entry->is_shared = entry->is_shared || shares;
      if (shares || role == Role::kInner) {
        entry->sample = {};
      } else {
        TakeSample(*StorageWithin(*tensor.unsafeGetTensorImpl()), *entry, op, look);
        open.used.push_back(entry->storage);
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
    Entry& entry = entries_.at(storage.get());
    // A sample on this stream could see another stream's operator half done.
    if (entry.stream && entry.stream != CurrentStreamOn(storage->device())) continue;
    TakeSample(*storage, entry, op, look);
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
  if (role != Role::kInner && role != Role::kCollective) {
    OpenNodes& open = OwnNodes();
    mark = open.used.size();
    ++open.count;
    if (role == Role::kWideScope) Revisit(AllWatched(), op, Look::kCompare);
  }
  Use(role, op, Look::kCompare, values, numbers);
  return mark;
}

void StorageWatch::End(Role role, std::uint64_t op, std::size_t mark,
                       std::span<const c10::IValue> values, std::span<const std::int64_t> numbers) {
  const Look look = role == Role::kOperator ? Look::kRemember : Look::kCompareAtEnd;
  if (role == Role::kCollective) return;
  if (role == Role::kInner) {
    return Use(role, op, look, values, numbers);
  }
  OpenNodes& open = OwnNodes();
  // An operator's inputs are sampled again too, since not every schema declares what it writes.
  if (role == Role::kWideScope) {
    Revisit(AllWatched(), op, look);
  } else {
    Revisit(std::span(open.used).subspan(std::min(mark, open.used.size())), op, look);
  }
  Use(role, op, look, values, numbers);
  if (--open.count == 0) open.used.clear();
}

}  // namespace et
