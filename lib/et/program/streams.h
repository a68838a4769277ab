#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "et/base/fact.h"
#include "et/trace/kineto.h"
#include "et/trace/trace.h"

namespace et {

// What a GPU did, by a Kineto trace or the notes.
struct DeviceActivity {
  std::vector<DeviceWork> work;
  std::vector<StreamWait> waits;
  bool has_all_waits = false;                                      // Even if there is none.
  std::unordered_map<NodeId, std::vector<std::int64_t>> launches;  // Within each node, in order.
};

// Where and when the GPU did a node's work. Launches are numbered in the order of the host.
struct StreamUse {
  int stream = 0;
  std::int64_t launch = 0;
  double begin_us = 0;
  double end_us = 0;
  // For each stream, the last of its launches that this work had to wait for; -1 if none.
  std::vector<std::int64_t> after;
};

// The job's streams. Stream 0 is the one that computed most.
struct Streams {
  static constexpr int kMost = 32;  // As PyTorch has of one priority. Any more share these.

  int count = 1;
  // Of the waits between them: inferred without events, and assumed without any GPU work.
  Source source = Source::kAssumed;
  std::unordered_map<NodeId, StreamUse> uses;  // Of the nodes that launched anything.
};

Streams FindStreams(DeviceActivity activity);

}  // namespace et
