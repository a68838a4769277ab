#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/base/finding.h"

// The part of the notes that the checks of replicas read. Digests can be compared only among ranks
// that have the same `key`.
namespace et {

// The bytes of a storage from `begin` up to `end`.
struct ByteRange {
  std::int64_t storage = -1;
  std::int64_t begin = 0;
  std::int64_t end = 0;

  bool empty() const { return storage < 0 || begin >= end; }
  bool operator==(const ByteRange&) const = default;
};

struct ParameterNote {
  struct Digest {
    std::int64_t value = 0;
    bool is_drawn = false;  // It is of the generator that drew the values, which a dry run lacks.

    auto operator<=>(const Digest&) const = default;
  };
  struct Memory {
    ByteRange values;
    ByteRange gradient;
  };

  std::string name;
  Memory before;  // As the recording began.
  Memory after;
  // Keys of ReplicaNotes::rank_sets: the ranks over which the job declares it to be so.
  std::vector<std::int64_t> replicas;
  std::vector<std::int64_t> shards;
  // By Megatron's attributes, in a job that does not say which group they are for.
  std::optional<bool> is_tensor_parallel;
  bool is_embedding = false;
  std::optional<Digest> digest;   // Of its values after the step.
  std::optional<Digest> initial;  // Before its first update.
  // In a dry run, a digest of the operators and the data that led to its values after the step.
  std::optional<std::int64_t> history;
};

// The digest of a node's input, or of the generator as the node began.
struct DigestNote {
  std::int64_t op = 0;
  std::optional<std::size_t> input;  // Among the node's tensors.
  std::int64_t site = 0;             // Equal on all ranks for the same line, operator and input.
  std::int64_t digest = 0;
};

// An element of a node's first input is the number that the job had read in the `op` `read`.
struct ReuseNote {
  std::int64_t read = 0;
  std::int64_t op = 0;
  std::int64_t element = 0;
};

// The job branched on a value that it read, and a collective runs on only one side.
struct BranchNote {
  std::int64_t read = 0;  // These two are `op`s.
  std::int64_t call = 0;  // 0 if it did not run. It is then on the default group.
  SourceLocation place;
};

// The parameters after a step that followed the recording. A dry run has their histories.
struct LaterDigests {
  std::int64_t step = 0;                      // Counted from 1.
  std::vector<std::int64_t> digests;          // Parallel to the parameters; -1 where there is none.
  std::map<std::string, std::int64_t> calls;  // Each group's collectives so far.
};

struct ReplicaNotes {
  std::int64_t key = 0;
  bool is_first_step = false;  // So what the job does after an optimizer's step was not seen.
  std::map<std::int64_t, std::vector<int>> rank_sets;  // Each is sorted.
  std::vector<ParameterNote> parameters;
  std::vector<LaterDigests> later;
  std::vector<DigestNote> digests;
  std::vector<ReuseNote> reuses;
  std::vector<BranchNote> branches;
};

}  // namespace et
