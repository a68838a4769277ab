#pragma once

#include <ATen/core/ivalue.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>

#include "et/record/hidden_numbers.h"

namespace et {

// Hands out the ids of nodes, tensors and storages, which share one sequence. Thread-safe.
class TraceIds {
 public:
  static constexpr std::uint64_t kRoot = 1;

  std::uint64_t Next() { return ++last_; }
  std::uint64_t Of(const void* address);

 private:
  std::atomic<std::uint64_t> last_ = kRoot;
  std::mutex lock_;
  std::unordered_map<const void*, std::uint64_t> by_address_;
};

// The inputs or the outputs of a node, in the Execution Trace format.
class TraceValues {
 public:
  // `hidden` may be null.
  TraceValues(TraceIds& ids, HiddenNumbers* hidden) : ids_(ids), hidden_(hidden) {}

  void Add(const c10::IValue& value);
  void AddOnlyType(const c10::IValue& value);
  std::string Json() const;

  // Whether any added tensor had no strides (sparse CSR) or no single shape (nested).
  bool has_unknown_layout() const { return has_unknown_layout_; }

 private:
  void AddWithin(const c10::IValue& value);
  void AddItems(c10::ArrayRef<c10::IValue> items);
  void AddTensor(const at::Tensor& tensor);
  void AddToAll(char mark);

  TraceIds& ids_;
  HiddenNumbers* hidden_;
  std::string values_;
  std::string shapes_;
  std::string types_;
  std::string strides_;
  bool has_unknown_layout_ = false;
};

}  // namespace et
