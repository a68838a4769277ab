#include "et/rules/shared_analyses.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <optional>
#include <utility>

#include "et/ops/labels.h"

namespace et {
namespace {

// Of all that planning reads of a trace, or of its calls.
class PlanDigest {
 public:
  explicit PlanDigest(std::uint64_t key) : key_(key), state_(key) {}

  std::uint64_t Of(const Trace& trace) {
    for (const Node& node : trace.nodes) {
      Add(node.id, node.parent_id, node.record_id, node.sequence_number, node.thread, node.scope,
          node.file_position, OfSchema(node.schema));
      AddText(node.name);
      // Their numbers and names reach a plan only through the log of calls.
      const bool names_groups =
          node.schema == nullptr && (IsParamComms(node) || node.name == kGroupTableLabel);
      for (const auto side : {node.inputs, node.outputs}) {
        Add(side.size());
        if (names_groups) {
          ForEachTensor(side, [this](const RecordedTensor& tensor) { AddTensor(tensor); });
        } else {
          for (const Value& value : side) AddValue(value);
        }
      }
      for (const Attribute& attribute : node.attributes) {
        if (names_groups && !attribute.name.starts_with("kernel_")) continue;
        AddText(attribute.name);
        AddValue(attribute.value);
      }
    }
    return state_;
  }

  std::uint64_t Of(const CommLog& log) {
    for (const RecordedCall& call : log.calls) {
      Add(call.node, call.outer, call.collective.kind, call.collective.state,
          call.collective.reduction.has_value(), call.collective.is_from_nccl, call.inputs.size(),
          call.outputs.size(), call.blocks.value, call.blocks.source,
          call.transfer_number.has_value(), call.transfer_number.value_or(0));
      for (const TensorList* side : {&call.inputs, &call.outputs}) {
        for (const RecordedTensor* tensor : *side) AddTensor(*tensor);
      }
    }
    for (const RecordedWait& wait : log.waits) {
      Add(wait.node, wait.calls.size());
      for (const std::size_t call : wait.calls) Add(call);
    }
    return state_;
  }

 private:
  template <typename... Integers>
  void Add(Integers... values) {
    const auto fold = [this](std::uint64_t value) {
      const auto product = static_cast<__uint128_t>(state_ ^ value) * key_;
      state_ = static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
    };
    (fold(static_cast<std::uint64_t>(values)), ...);
  }

  void AddText(std::string_view text) {
    Add(text.size());
    for (; !text.empty(); text.remove_prefix(std::min<std::size_t>(text.size(), 8))) {
      std::uint64_t bytes = 0;
      text.copy(reinterpret_cast<char*>(&bytes), 8);
      Add(bytes);
    }
  }

  void AddValue(const Value& value) {
    Add(value.kind(), value.items().size());
    if (const RecordedTensor* const tensor = value.tensor()) return AddTensor(*tensor);
    if (const auto integer = value.integer()) return Add(*integer);
    if (const auto number = value.number()) return Add(std::bit_cast<std::uint64_t>(*number));
    if (const auto flag = value.boolean()) return Add(*flag);
    AddText(value.text());
    for (const Value& item : value.items()) AddValue(item);
  }

  void AddTensor(const RecordedTensor& tensor) {
    const auto [entry, is_new] = parts_.try_emplace(tensor.layout);
    if (is_new) {
      const TensorLayout& layout = *tensor.layout;
      PlanDigest own(key_);
      own.Add(layout.numel, layout.item_size, layout.shape.size(), layout.strides.has_value());
      own.AddText(layout.type_name);
      own.AddText(layout.device);
      for (const std::int64_t size : layout.shape) own.Add(size);
      for (const std::int64_t stride : layout.StridesOrContiguous()) own.Add(stride);
      entry->second = own.state_;
    }
    Add(tensor.id, tensor.storage, tensor.offset, entry->second);
  }

  std::uint64_t OfSchema(const OpSchema* schema) {
    if (schema == nullptr) return 0;
    const auto [entry, is_new] = parts_.try_emplace(schema);
    if (is_new) {
      PlanDigest own(key_);
      own.AddText(schema->text);
      entry->second = own.state_;
    }
    return entry->second;
  }

  std::uint64_t key_;
  std::uint64_t state_;
  std::unordered_map<const void*, std::uint64_t> parts_;  // Of layouts and schemas.
};

// Those of `log` that `planned` has, with its waits and batches.
std::optional<CallList> AsPlanned(CommLog& log, const CallList& planned) {
  std::vector<const Collective*> calls;
  calls.reserve(planned.size());
  for (RecordedCall& call : log.calls) {
    if (calls.size() == planned.size()) break;
    if (call.collective.node != planned.NodeOf(calls.size())) continue;
    call.collective.node = 0;
    calls.push_back(&call.collective);
  }
  return planned.WithForms(calls);
}

}  // namespace

Result<RankSummary> SharedAnalyses::Summarize(const RankPaths& paths,
                                              const ProgressCallback& on_progress) {
  Trace trace = ReadRankTrace(paths, on_progress);
  // Other files beside a trace are a rank's own.
  const bool stands_alone = trace.is_whole && trace.findings.empty() && !paths.notes &&
                            !paths.resources && options_.mode == Mode::kFull &&
                            !options_.uses_streams;
  const std::uint64_t digest = stands_alone ? PlanDigest(key_).Of(trace) : 0;
  if (const std::shared_ptr<const Known> known = stands_alone ? Find(digest) : nullptr) {
    CommLog log = ReadCommLog(trace, CallTree(trace));
    if (log.findings.empty() && PlanDigest(key_).Of(log) == known->calls_digest) {
      RankSummary summary = known->summary;
      summary.comms.groups = std::move(log.groups);
      if (const auto calls = AsPlanned(log, summary.comms.collectives)) {
        summary.comms.collectives = *calls;
        summary.file = FileNameOf(paths);
        summary.schema = trace.schema;
        summary.origin = trace.origin;
        ++shared_;
        return summary;
      }
    }
  }
  AssumedCatalog catalog;
  Result<RankAnalysis> analysis = AnalyzeRank(paths, std::move(trace), options_, catalog);
  if (!analysis.ok()) return analysis.error();
  if (stands_alone) Remember(digest, *analysis);
  return std::move(analysis->summary);
}

std::shared_ptr<const SharedAnalyses::Known> SharedAnalyses::Find(std::uint64_t nodes_digest) {
  const std::scoped_lock lock(lock_);
  const auto found = known_.find(nodes_digest);
  return found != known_.end() ? found->second : nullptr;
}

void SharedAnalyses::Remember(std::uint64_t nodes_digest, const RankAnalysis& analysis) {
  constexpr std::size_t kMostKnown = 1024;
  const RankProgram& program = *analysis.plan.program;
  const auto is_as_read = [](const Node& node) { return node.standing == Standing::kRecorded; };
  // A finding's text may name a group or a peer.
  if (!analysis.summary.findings.empty() || !std::ranges::all_of(program.trace.nodes, is_as_read)) {
    return;
  }
  auto known = std::make_shared<const Known>(PlanDigest(key_).Of(program.comms), analysis.summary);
  const std::scoped_lock lock(lock_);
  if (known_.size() == kMostKnown) known_.clear();
  known_[nodes_digest] = std::move(known);
}

}  // namespace et
