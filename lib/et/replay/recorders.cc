#include "et/replay/recorders.h"

#include <ATen/record_function.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/autograd/profiler_kineto.h>
#include <torch/csrc/profiler/standalone/execution_trace_observer.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "et/base/text.h"
#include "et/ops/labels.h"

namespace et {
namespace {

namespace profiler = torch::profiler::impl;

// Replaces quotes, backslashes and control characters, which Kineto writes to JSON unescaped.
std::string PlainName(std::string name) {
  std::ranges::replace(name, '"', '\'');
  std::ranges::replace(name, '\\', '/');
  std::ranges::replace_if(name, [](unsigned char byte) { return byte < ' '; }, ' ');
  return name;
}

// Neither the observer nor Kineto reliably reports a failed write, so check that the file ends with
// its last JSON key.
Status CheckWritten(const std::filesystem::path& file, std::string_view last_key) {
  constexpr std::streamoff kTail = 8192;
  std::ifstream in(file, std::ios::binary | std::ios::ate);
  in.seekg(std::max<std::streamoff>(in.tellg() - kTail, 0));
  std::string tail(kTail, '\0');
  tail.resize(in.read(tail.data(), kTail).gcount());
  if (tail.find('}', tail.rfind(last_key)) != std::string::npos) return Ok();
  return MachineError("cannot write all of " + file.string() + "; the disk may be full");
}

}  // namespace

TraceRecording::TraceRecording(const std::filesystem::path& file) : file_(file) {
  // It creates no parents, or it could bring back a temporary folder that an interrupt has removed.
  std::error_code ignored;  // On an error, the observer fails to open the file below.
  std::filesystem::create_directory(file.parent_path(), ignored);
  is_on_ = profiler::addExecutionTraceObserver(file.string());
  if (is_on_) profiler::enableExecutionTraceObserver();
}

TraceRecording::~TraceRecording() {
  if (is_on_) profiler::removeExecutionTraceObserver();
}

void TraceRecording::AddGroups(std::span<const Group> groups, int rank) {
  std::vector<std::string> rows;
  for (std::size_t number = 0; number < groups.size(); ++number) {
    const std::vector<int>& members = groups[number].members;
    if (std::ranges::count(members, rank) == 0) continue;
    rows.push_back(fmt::format(R"({{"pg_name": "{}", "ranks": [{}], "group_size": {}}})", number,
                               fmt::join(members, ", "), members.size()));
  }
  if (rows.empty()) return;
  const std::vector<c10::IValue> inputs = {fmt::format("[{}]", fmt::join(rows, ", "))};
  at::RecordFunction label(at::RecordScope::USER_SCOPE);
  if (label.isActive()) label.before(std::string(kGroupTableLabel), &inputs);
}

Status TraceRecording::Finish() {
  is_on_ = false;
  profiler::removeExecutionTraceObserver();
  return CheckWritten(file_, "\"finish_ts\"");
}

KinetoRecording::KinetoRecording(const Plan& plan, bool uses_cuda) : plan_(plan) {
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO,
                                        /*report_input_shapes=*/true);
  std::set<profiler::ActivityType> activities = {profiler::ActivityType::CPU};
  if (uses_cuda) activities.insert(profiler::ActivityType::CUDA);
  torch::autograd::profiler::prepareProfiler(config, activities);
  torch::autograd::profiler::enableProfiler(config, activities);
}

KinetoRecording::~KinetoRecording() {
  CloseTo(0);
  if (is_on_) torch::autograd::profiler::disableProfiler();
}

void KinetoRecording::Open(std::string name) {
  at::RecordFunction& range =
      *ranges_.emplace_back(std::make_unique<at::RecordFunction>(at::RecordScope::USER_SCOPE));
  if (range.isActive()) range.before(PlainName(std::move(name)));
}

void KinetoRecording::CloseTo(std::size_t depth) {
  while (ranges_.size() > depth) ranges_.pop_back();
}

void KinetoRecording::BeginPass(int number) {
  labels_.clear();
  Open(fmt::format("# PARAM replay {}", number));
}

void KinetoRecording::BeginStep(const Step& step) {
  const std::vector<NodeIndex> labels = plan_.program->LabelsAround(step.node);
  // A wait that is not in the trace has no labels of its own, so it keeps the previous step's.
  if (step.kind != Step::Kind::kWait || step.wait_source == Source::kRecorded) {
    const auto first_new = std::ranges::mismatch(labels, labels_).in1;
    CloseTo(1 + (first_new - labels.begin()));
    for (auto label = first_new; label != labels.end(); ++label) {
      Open(std::string(plan_.nodes()[*label].name));
    }
    labels_ = labels;
  }
  CloseTo(1 + labels_.size());
  const Node& node = plan_.NodeOf(step);
  Open(step.call == kNone ? fmt::format("node {}: {}", node.id, node.name)
                          : fmt::format("node {}: {}{}", node.id,
                                        step.kind == Step::Kind::kWait ? "wait for " : "",
                                        ToText(plan_.comms.collectives[step.call])));
}

Status KinetoRecording::Save(const std::filesystem::path& file) {
  CloseTo(0);
  is_on_ = false;
  std::error_code ignored;  // CheckWritten must not accept an earlier run's profile.
  std::filesystem::remove(file, ignored);
  try {
    torch::autograd::profiler::disableProfiler()->save(file.string());
  } catch (const std::exception& error) {  // Newer releases throw on a failed write.
    return MachineError(
        fmt::format("cannot write all of {}: {}", file.string(), FirstLine(error.what())));
  }
  return CheckWritten(file, "\"traceName\"");
}

}  // namespace et
