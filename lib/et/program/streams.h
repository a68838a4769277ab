#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "et/base/fact.h"
#include "et/trace/kineto.h"
#include "et/trace/trace.h"

namespace et {

// What a GPU did, according to a Kineto trace or the notes.
struct DeviceActivity {
  std::vector<DeviceWork> work;
  std::vector<StreamWait> waits;
  bool has_all_waits = false;  // `waits` is complete, even if it is empty.
  std::unordered_map<NodeId, std::vector<std::int64_t>> launches;  // Launch ids by node, in order.
};

// Where and when the GPU did a node's work. Launches are numbered in the order that the host issued
// them.
struct StreamUse {
  int stream = 0;
  std::int64_t launch = 0;
  double begin_us = 0;
  double end_us = 0;
  // For each stream, the last launch on it that this node's work had to wait for; -1 if none.
  std::vector<std::int64_t> after;
};

// The job's streams. Stream 0 is the one with the most compute time.
struct Streams {
  // The size of PyTorch's stream pool for one priority. Stream numbers beyond it wrap around.
  static constexpr int kMost = 32;

  int count = 1;
  // Where the waits between streams come from: kRecorded from CUDA events, kInferred from kernel
  // times if no events were recorded, and kAssumed if no GPU work was recorded.
  Source source = Source::kAssumed;
  std::unordered_map<NodeId, StreamUse> uses;  // Only for nodes that launched GPU work.
  std::map<int, int>
      priorities;  // As CUDA counts them: lower is more urgent, and the default is 0.
};

Streams FindStreams(DeviceActivity activity);

}  // namespace et
