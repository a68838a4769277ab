#pragma once

#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "et/replay/frame.h"
#include "et/replay/operator_step.h"

namespace et {

// Steps that the job ran by one launch of a CUDA graph. The first pass runs them one by one, with
// its checks, and then captures them. Timed passes launch that graph.
class GraphLaunch {
 public:
  static std::vector<GraphLaunch> FindAll(const Plan& plan);

  // `before` is the frame's state before the first step. `operators` is parallel to the plan's
  // steps.
  void Capture(Frame& frame, const Frame::State& before,
               std::span<std::optional<OperatorStep>> operators, Device& device);
  bool is_captured() const { return launch_ != nullptr; }
  // Has the same effect on `frame` as running the steps.
  void Launch(Frame& frame) const;

  NodeIndex label = kNoNode;
  std::size_t begin = 0;  // The first step.
  std::size_t end = 0;    // One past the last.

 private:
  bool CanCapture(const Frame& frame, const Frame::State& before,
                  std::span<const std::optional<OperatorStep>> operators) const;

  std::function<void()> launch_;
  // A graph keeps the addresses that it was captured with, so it reads the first pass's inputs.
  std::vector<at::Tensor> inputs_;
  std::vector<std::pair<ValueIndex, at::Tensor>> results_;
  std::vector<std::pair<StorageIndex, c10::Storage>> result_storages_;
};

}  // namespace et
