#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/backend/python_host.h"
#include "et/driver/rank_result.h"
#include "et/launch/progress.h"
#include "et/replay/frame.h"
#include "et/replay/graph_launch.h"
#include "et/replay/operator_step.h"
#include "et/replay/pacer.h"
#include "et/replay/pass_timer.h"
#include "et/replay/verifier.h"
#include "et/timing/pace.h"

namespace et {

// The device, backend and settings of an Executor. Everything referred to must outlive it.
struct ExecutionContext {
  Device& device;
  Progress& progress;
  CommBackend* backend = nullptr;  // Its groups must exist. Null if there is no collective.
  std::span<const PreparedComm> calls;
  std::uint64_t seed = 0;
  bool verifies = false;           // Collect checksums and digests in the first pass.
  bool uses_exact_shares = false;  // In that pass, also feed ExactShares to summing collectives.
  std::int64_t spare_bytes = 0;    // See Frame's constructor.
  PythonHost* python = nullptr;
  bool may_compile = false;  // Whether any rank of the job may compile code.
  const Pace* pace = nullptr;
  bool captures_graphs = false;  // Replay the job's CUDA graphs as graphs, where that is possible.
};

struct PassOptions {
  Detail detail = Detail::kCalls;
  std::function<void(const Step&)> before_step;
};

// Runs a plan repeatedly; each run is a pass. Only the constructor looks up operators by name.
class Executor {
 public:
  Executor(const Plan& plan, const ExecutionContext& context);

  // Resets the inputs and the random seed. Call it before each pass; it is not timed.
  void Prepare();
  // Returns false if a collective or the device failed; no further pass can run then. An operator
  // that fails is reported, and its outputs are generated instead. The first pass also checks
  // inputs and outputs, and synchronizes after each operator. Later passes do so only at the end.
  [[nodiscard]] bool RunPass(const PassOptions& options = {});

  // The times of the last pass.
  const PassTimer& times() const { return timer_; }
  // Returns the node counts, findings and verification data of the passes so far.
  RankResult Summarize() const;

 private:
  bool is_first_pass() const { return passes_ == 0; }
  bool RunStep(const Step& step, std::size_t index);
  void EnterStream(std::size_t index);
  bool RunGraph(GraphLaunch& graph, const PassOptions& options);
  bool RunPlainly(std::size_t index, const PassOptions& options);
  bool RunOperator(const Step& step, std::size_t index);
  Status Launch(const Step& step, std::size_t index);
  Status Wait(const Step& step, std::size_t index);
  bool CheckCall(const Step& wait);
  bool Complete(std::size_t call);
  bool Synchronize(const Node* node);
  bool EndPass();
  bool FailCall(const PreparedComm& call, const Error& error);
  bool FailDevice(Rule rule, const Node* node, std::string_view reason);

  const Plan& plan_;
  ExecutionContext context_;
  Frame frame_;
  PassTimer timer_;
  std::optional<Pacer> pacer_;
  std::vector<std::optional<OperatorStep>> operators_;  // For each step.
  std::vector<std::unique_ptr<Work>> in_flight_;        // For each call.
  std::vector<Completion> completions_;                 // For each call.
  std::vector<GraphLaunch> graphs_;
  RankResult result_;
  std::optional<Verifier> verifier_;
  bool has_failed_ = false;
  int passes_ = 0;
  int stream_ = 0;
  std::size_t step_ = 0;  // The step that is running.
};

}  // namespace et
