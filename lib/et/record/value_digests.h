#pragma once

#include <ATen/record_function.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "et/base/finding.h"

namespace et {

// A hash without a key. It could be searched for the data, so it never leaves the process.
struct ValueHash {
  std::uint64_t hash = 0;
  // It stands for values that a dry run did not compute, and is of the generator that drew them.
  bool is_drawn = false;
};

// Hashes what tells whether ranks agree: the job's data where it meets the model or goes to a GPU,
// and the state of each generator that an operator is about to use. It never reads a GPU's memory
// in the middle of a step. Thread-safe.
class ValueDigests {
 public:
  struct Entry {
    std::uint64_t op = 0;
    int input = -1;          // Among the call's tensors, or -1 for its generator.
    std::uint64_t site = 0;  // Equal on all ranks for the same line, operator and input.
    std::int64_t turn = 0;   // How many entries of that site came before.
    ValueHash value;
  };

  // The job put a number that it had read from a tensor into a new tensor, as with a metric.
  struct Reuse {
    std::uint64_t read = 0;
    std::uint64_t op = 0;  // Its first input is the new tensor.
    std::int64_t element = 0;
  };

  // A dry run's way to read a tensor.
  using Reader = std::optional<ValueHash> (*)(const at::Tensor& tensor);
  static void ReadWith(Reader reader);

  // Hashes all of a parameter. On a GPU it waits for the current stream.
  static std::optional<ValueHash> OfParameter(const at::Tensor& parameter);
  // Hashes the shape and up to 256 elements of a tensor on the host.
  static std::uint64_t OfElements(const at::Tensor& tensor);
  static std::uint64_t OfGenerator(const at::Generator& generator);

  // `is_forward` is false inside another operator and in the backward pass.
  void Note(const at::RecordFunction& call, const SourceLocation* location, bool is_forward);
  void NoteRead(const at::RecordFunction& call);  // As an outermost operator ends.
  std::pair<std::vector<Entry>, std::vector<Reuse>> Take();

 private:
  void Add(const at::RecordFunction& call, const SourceLocation* location, int input,
           ValueHash value);

  void FindReuses(const at::RecordFunction& call, const at::Tensor& tensor);

  std::mutex lock_;
  std::unordered_map<float, std::uint64_t> reads_;  // The latest that gave each number.
  std::vector<Reuse> reuses_;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, std::int64_t> turns_;  // By site.
};

}  // namespace et
