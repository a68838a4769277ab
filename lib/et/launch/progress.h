#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "et/base/finding.h"

namespace et {

// What a rank is doing. It lives in memory shared with the rank's supervisor, which reads it when
// the rank crashes or stalls. One thread writes; a reader may see a half-written description.
class Progress {
 public:
  // Notes the start of work that is not a step of the plan, such as reading the trace.
  void Begin(std::string_view activity) { Enter(kNoNodeId, activity, /*waits=*/false); }
  // Notes the start of a wait for other ranks that is not a step of the plan.
  void BeginMeeting(std::string_view activity) { Enter(kNoNodeId, activity, /*waits=*/true); }

  // Notes the import of a user's module. A crash or stall there is not the trace's fault.
  void BeginImport(const std::string& module) {
    Enter(kNoNodeId, "importing " + module, /*waits=*/false, Rule::kModuleNotImported);
  }

  void Enter(NodeId node, std::string_view description, bool waits, Rule on_crash = Rule::kCrash) {
    const std::size_t length = std::min(description.size(), description_.size());
    std::copy_n(description.begin(), length, description_.begin());
    length_.store(length, kOrder);
    node_.store(node, kOrder);
    waits_.store(waits, kOrder);
    on_crash_.store(on_crash, kOrder);
    Tick();
  }

  void Tick() { ticks_.store(ticks() + 1, kOrder); }
  void set_queues_work() { queues_work_ = true; }
  void set_rank(int rank) { rank_ = rank; }
  void set_share_done(double share) { share_done_.store(share, kOrder); }

  int rank() const { return rank_; }
  std::uint64_t ticks() const { return ticks_.load(kOrder); }
  bool waits() const { return waits_; }
  Rule on_crash() const { return on_crash_; }  // The rule to report if the rank crashes now.
  bool is_importing() const { return on_crash_ == Rule::kModuleNotImported; }
  // Extra time past the time-out before the rank counts as stalled. On a GPU, a hung collective
  // blocks the host in a later operator, and can be named only once c10d has aborted it.
  std::chrono::seconds grace() const { return std::chrono::seconds(queues_work_ ? 15 : 0); }
  double share_done() const { return share_done_; }
  std::string description() const { return {description_.data(), length_}; }
  // Returns, for example, "in aten::mm (node 12)" or "while reading rank-0.json".
  std::string Whereabouts() const {
    const NodeId node = node_;
    if (node == kNoNodeId) return "while " + description();
    return "in " + description() + " (node " + std::to_string(node) + ")";
  }
  Place place() const {
    return {rank_, node_ == kNoNodeId ? std::nullopt : std::optional(node_.load())};
  }

 private:
  static constexpr NodeId kNoNodeId = -1;
  static constexpr auto kOrder = std::memory_order_relaxed;

  std::atomic<std::uint64_t> ticks_ = 0;
  std::atomic<NodeId> node_ = kNoNodeId;
  std::atomic<std::size_t> length_ = 0;
  std::atomic<double> share_done_ = 0;
  std::atomic<int> rank_ = 0;
  std::atomic<bool> waits_ = false;
  std::atomic<bool> queues_work_ = false;
  std::atomic<Rule> on_crash_ = Rule::kCrash;
  std::array<char, 120> description_ = {};
};

}  // namespace et
