#pragma once

#include <ATen/core/ivalue.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "et/record/device_samples.h"
#include "et/record/notes_writer.h"

namespace et {

// Notes each storage whose contents change while no operator runs, which shows a kernel that
// bypasses the dispatcher however it was called. It compares samples of the bytes, which never
// leave the process.
//
// A storage may change at any time from a collective's start until the job waits for it, so it is
// not watched then. Nor is one on the CPU that another thread has used. Nor one on a GPU that two
// streams have.
class StorageWatch {
 public:
  enum class Role : std::uint8_t {
    kOperator,  // An outermost ATen operator, which may change its own tensors.
    kInner,     // A node inside such an operator.
    kCollective,
    kScope,      // A custom function or a library's operator, whose code may launch a kernel.
    kWideScope,  // A scope whose kernel may write tensors that no node shows, as an optimizer's.
  };

  explicit StorageWatch(NotesWriter& writer) : writer_(writer) {}

  // Starts watching a tensor that is older than the recording. `number` is its storage's number.
  void Add(const c10::TensorImpl& tensor, std::int64_t number);

  // Stops watching the tensors that a communication backend has been given.
  void Share(std::span<const c10::IValue> values) {
    Use(Role::kCollective, 0, Look::kRemember, values, {});
  }

  // `numbers` has the storage number of each tensor in `values`. Begin returns the `mark` for End.
  std::size_t Begin(Role role, std::uint64_t op, std::span<const c10::IValue> values,
                    std::span<const std::int64_t> numbers);
  void End(Role role, std::uint64_t op, std::size_t mark, std::span<const c10::IValue> values,
           std::span<const std::int64_t> numbers);

  // Call as a c10d call begins, and once the job has waited for it, after the node `op`.
  void BeginCall(std::int64_t call, std::span<const c10::IValue> values);
  void EndCall(std::int64_t call, std::uint64_t op);

  // Compares the samples that were taken on GPUs.
  void Finish();

 private:
  using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;
  struct Sample {
    const void* data = nullptr;  // Null if the contents are not known.
    std::size_t bytes = 0;
    std::size_t hash = 0;  // On a GPU, its slot in `device_samples_`.
  };
  struct Entry {
    WeakStorage storage;  // Keeps its address from being reused, without keeping its data alive.
    std::int64_t number = -1;
    Sample sample;
    std::uint64_t since = 0;            // The node at which the sample was taken.
    std::optional<c10::Stream> stream;  // On a GPU, that of its first use.
    bool is_shared = false;
    bool stays_shared = false;  // Another thread or stream has used it, and not for a collective.
    int calls_in_flight = 0;
  };
  struct Comparison {
    std::size_t before = 0;
    Sample now;
    std::string record;  // To write if they differ.
  };
  struct OpenNodes {
    int count = 0;
    std::vector<WeakStorage> used;  // In order.
  };
  enum class Look : std::uint8_t { kRemember, kCompare, kCompareAtEnd };

  Entry* Find(const c10::TensorImpl& tensor, std::int64_t number);
  void Use(Role role, std::uint64_t op, Look look, std::span<const c10::IValue> values,
           std::span<const std::int64_t> numbers);
  void TakeSample(c10::StorageImpl& storage, Entry& entry, std::uint64_t op, Look look);
  void Revisit(std::span<const WeakStorage> storages, std::uint64_t op, Look look);
  std::vector<WeakStorage> AllWatched();
  OpenNodes& OwnNodes();

  NotesWriter& writer_;
  const std::thread::id thread_ = std::this_thread::get_id();
  std::mutex lock_;
  std::unordered_map<const c10::StorageImpl*, Entry> entries_;
  std::size_t prune_at_ = 0;  // The size of `entries_` at which freed storages are dropped.
  // By thread, since a GPU's backward pass has its own.
  std::unordered_map<std::thread::id, OpenNodes> open_nodes_;
  std::unordered_map<std::int64_t, std::vector<WeakStorage>> calls_;
  DeviceSamples device_samples_;
  std::vector<Comparison> comparisons_;
};

}  // namespace et
