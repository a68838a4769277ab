#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/comm/routing.h"
#include "et/plan/plan.h"

namespace at {
struct RecordFunction;
}  // namespace at

namespace et {

// Records everything that runs during this object's lifetime as an execution trace.
class TraceRecording {
 public:
  explicit TraceRecording(const std::filesystem::path& file);
  TraceRecording(const TraceRecording&) = delete;
  TraceRecording& operator=(const TraceRecording&) = delete;
  ~TraceRecording();

  bool is_on() const { return is_on_; }
  // Adds the table of process groups to the trace, as PyTorch's profiler would. The nodes that
  // c10d's nccl2 backend records do not list a group's members.
  static void AddGroups(std::span<const Group> groups, int rank);
  // Ends the recording.
  Status Finish();

 private:
  std::filesystem::path file_;
  bool is_on_ = false;
};

// Profiles passes with Kineto. Each step is a range named after its node, nested in copies of the
// record_function ranges (labels) that enclosed that node in the job.
class KinetoRecording {
 public:
  KinetoRecording(const Plan& plan, bool uses_cuda);
  KinetoRecording(const KinetoRecording&) = delete;
  KinetoRecording& operator=(const KinetoRecording&) = delete;
  ~KinetoRecording();

  void BeginPass(int number);
  void BeginStep(const Step& step);
  void EndPass() { CloseTo(0); }
  // Ends the recording.
  Status Save(const std::filesystem::path& file);

 private:
  void Open(std::string name);
  void CloseTo(std::size_t depth);

  const Plan& plan_;
  // The open ranges, outermost first: the pass, its labels, the step.
  std::vector<std::unique_ptr<at::RecordFunction>> ranges_;
  std::vector<NodeIndex> labels_;
  bool is_on_ = true;
};

}  // namespace et
