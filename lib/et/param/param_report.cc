#include "et/param/outputs.h"

#include <fmt/format.h>

#include <map>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/report/json_values.h"
#include "et/timing/measurements.h"

namespace et {
namespace {

using enum CollectiveKind;

std::string Letters(std::string_view name) {
  std::string letters = Lowercase(name);
  std::erase_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; });
  return letters;
}

std::string Ruled(const std::string& line) {
  return fmt::format("{0:-<50}\n{1}\n{0:-<50}\n", "", line);
}
std::string Heading(std::string_view title) {
  return fmt::format("\n{0:=<20} {1} {0:=<20}\n", "", title);
}

std::string SixFigures(std::string_view title, std::string_view total_label, double total_unit,
                       std::vector<double> samples) {
  const Distribution spread = Distribute(std::move(samples));
  return fmt::format(
      "{}\n {:>14} {:>14} {:>14} {:>14} {:>14} {:>14}\n {:14.2f} {:14.2f} {:14.2f} {:14.2f} "
      "{:14.2f} {:14.2f}\n",
      title, total_label, "Max.", "Min.", "Average", "p50", "p95", spread.total / total_unit,
      spread.max, spread.min, spread.mean, spread.p50, spread.p95);
}

bool IsParamOperator(const Node& node) {
  return IsParamComms(node) || node.Attr("kernel_backend").text() == "triton" ||
         (node.schema != nullptr && !IsC10dOperator(node));
}

std::string_view ParamName(CollectiveKind kind) {
  switch (kind) {
    case kAllReduceCoalesced:
      return "allreduce_coalesced";
    case kAllGatherIntoTensor:
      return "all_gather_base";
    case kAllGatherIntoTensorCoalesced:
      return "allgather_into_tensor_coalesced";
    case kReduceScatterTensor:
      return "reduce_scatter_base";
    case kAllToAllSingle:
      return "all_to_allv";
    case kMonitoredBarrier:
      return "barrier";
    case kRecvAnySource:
      return "recv";
    default:
      return ToString(kind);
  }
}

}  // namespace

std::vector<CollectiveKind> KindsNamed(std::string_view name) {
  const std::string letters = Letters(name);
  if (letters == "alltoallbase") return {kAllToAllSingle};
  if (letters == "batchisendirecv") return {kSend, kRecv, kRecvAnySource};
  std::vector<CollectiveKind> kinds;
  for (const CollectiveKind kind : AllCollectiveKinds()) {
    if (letters == Letters(ParamName(kind)) || letters == Letters(ToString(kind))) {
      kinds.push_back(kind);
    }
  }
  return kinds;
}

std::string ParamReplayText(std::span<const RankResult> ranks) {
  const RankResult& first = ranks.front();
  return fmt::format(
      "\n#Operators to execute: {}\nTensor allocation time: {:.3f} ms\nOperator coverage: = "
      "{:.6g}\n",
      first.account.operators.replayed() + first.account.collectives.replayed(),
      first.times.allocation_ms, OperatorCoverage(ranks));
}

std::string HelloText(std::span<const RankResult> ranks) {
  std::string text = "\n";
  for (const RankResult& rank : ranks) {
    text += fmt::format(
        "Hello from Rank {0}: [Rank {0:3}] host {1}, device: {2}, local_rank: {3} world_size: "
        "{4}\n",
        rank.rank, Printable(rank.setup.host), rank.setup.device, rank.setup.local_rank,
        ranks.size());
  }
  return text;
}

std::string MessageSizesText(std::span<const Collective> calls) {
  std::map<std::string_view, std::pair<std::vector<double>, std::vector<double>>> sizes;
  for (const Collective& call : calls) {
    if (IsBarrier(call.kind)) continue;
    auto& [inputs, outputs] = sizes[ParamName(call.kind)];
    inputs.push_back(static_cast<double>(call.BytesOf(call.in_numel)));
    outputs.push_back(static_cast<double>(call.BytesOf(call.out_numel)));
  }
  constexpr double kMegabyte = 1 << 20;
  std::string text = fmt::format("\n+++++ {} msgs recorded +++++\n", calls.size()) +
                     Heading("Message size Statistics");
  for (const auto& [name, sides] : sizes) {
    text += Ruled(fmt::format("+ {} {}", sides.first.size(), name)) +
            SixFigures("Size of Input tensors (bytes)", "Total (MB)", kMegabyte, sides.first) +
            SixFigures("Size of Output tensors (bytes)", "Total (MB)", kMegabyte, sides.second);
  }
  return text;
}

std::string CommPerformanceText(const RankResult& rank, int calls_in_batch) {
  std::map<std::string_view, std::vector<double>> latencies;
  double all_us = 0;
  for (const ReplayedCall& call : rank.times.calls) {
    for (const CallTime& time : call.times) {
      all_us += latencies[ParamName(call.collective.kind)].emplace_back(time.latency_us);
    }
  }
  const Distribution passes = Distribute(rank.times.iteration_ms);
  std::string text =
      Heading("Performance of replayed comms") +
      Ruled(fmt::format("E2E latency (us): {:.2f} for {} iters, {:10.2f} per iter in avg",
                        1000 * passes.total, passes.count, 1000 * passes.mean));
  for (const auto& [name, samples] : latencies) {
    text += Ruled(fmt::format(" Replayed {} {} ({:.2f}%): ", samples.size(), name,
                              all_us > 0 ? 100 * Distribute(samples).total / all_us : 0)) +
            SixFigures("Latency (us)", "Total", 1, samples);
  }
  if (calls_in_batch <= 0) return text;
  return text + Heading("Batch Latency Performance") +
         SixFigures("Batch Latency (ms)", "Total", 1, BatchLatenciesMs(rank, calls_in_batch));
}

std::string ReplayedCommsJson(const RankResult& rank) {
  Json entries = Json::array();
  for (std::size_t pass = 0; pass < rank.times.iteration_ms.size(); ++pass) {
    std::map<std::pair<int, bool>, int> issued;  // Counts by group, with send/recv counted apart.
    for (const ReplayedCall& call : rank.times.calls) {
      const Collective& collective = call.collective;
      const CallTime& time = call.times[pass];
      const bool is_transfer = IsTransfer(collective.kind);
      Json entry = {
          {"comms", ParamName(collective.kind)},
          {"id", collective.node},
          {"req", {++issued[{call.group, is_transfer}], is_transfer}},
          {"pg_id", call.group},
          {"world_size", call.membership.group_size},
          {"marker_stack", call.labels},
          {"dtype_size", IsBarrier(collective.kind) ? 0 : Describe(collective.dtype).item_size},
          {"quant_us", 0.0},
          {"dequant_us", 0.0},
          {"latency_us", time.latency_us},
          {"global_latency_us", time.waited_us - time.launch_us}};
      if (!IsBarrier(collective.kind)) {
        entry.update({{"in_msg_size", Sum(collective.in_numel)},
                      {"out_msg_size", Sum(collective.out_numel)},
                      {"dtype", Lowercase(Describe(collective.dtype).scalar_name)}});
      }
      if (!collective.in_splits.empty()) {
        entry.update({{"in_split", collective.in_splits}, {"out_split", collective.out_splits}});
      }
      if (collective.root) entry["root"] = rank.times.groups.at(call.group).at(*collective.root);
      entries.push_back(std::move(entry));
    }
  }
  return Dump(entries);
}

std::string SummaryReportText(std::span<const RankResult> ranks) {
  std::vector<double> shared_gb_per_s;
  for (const RankResult& rank : ranks) {
    double bytes = 0;
    for (const ReplayedCall& call : rank.times.calls) {
      bytes += BusBytes(call.collective, call.membership);
    }
    const double milliseconds = BreakDown(rank.times.timeline).communication_ms;
    shared_gb_per_s.push_back(milliseconds > 0 ? bytes / milliseconds / 1e6 : 0);
  }
  std::string text = fmt::format(
      "avg. E2ETime of iters among all ranks: {:.3f} ms\n"
      "avg. SharedBW (i.e. sum(data_size * busbw_factor) / comm_busy_time per rank) among all "
      "ranks: {:.3f} GB/s\n\n"
      "{:<32}{:>14}{:>8}{:>14}{:>12}{:>10}{:>10}{:>10}{:>10}\n",
      IterationTimes(ranks).mean, Distribute(shared_gb_per_s).mean, "coll", "size", "#rks",
      "dur(us)", "busbw avg.", "p01", "p50", "p90", "p99");
  for (const CollectiveTime& row : CollectiveTimes(ranks)) {
    if (IsBarrier(row.kind)) continue;
    const Distribution& bus = row.bus_gb_per_s;
    text += fmt::format("{:<32}{:>14}{:>8}{:>14.2f}{:>12.2f}{:>10.2f}{:>10.2f}{:>10.2f}{:>10.2f}\n",
                        ParamName(row.kind), row.bytes, row.group.size(), row.latency_us.mean,
                        bus.mean, bus.p01, bus.p50, bus.p90, bus.p99);
  }
  return text;
}

// Counts only top-level operators, not those nested in another operator. As in PARAM, nesting
// follows the recorded parent ids, even where those ids are wrong.
std::string ParamCountsText(const Trace& trace) {
  std::vector<std::optional<bool>> is_inside(trace.nodes.size());
  std::int64_t operators = 0;
  std::int64_t comms = 0;
  std::int64_t kernels = 0;
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    std::vector<NodeIndex> chain;
    NodeIndex top = index;
    for (; !is_inside[top]; top = trace.nodes[top].parent) {
      chain.push_back(top);
      const NodeIndex parent = trace.nodes[top].parent;
      if (parent != kNoNode && !IsParamOperator(trace.nodes[parent])) continue;
      is_inside[top] = parent != kNoNode;
      break;
    }
    for (const NodeIndex link : chain) is_inside[link] = is_inside[top];
    const Node& node = trace.nodes[index];
    if (is_inside[index] == true || !IsParamOperator(node)) continue;
    ++operators;
    comms += IsParamComms(node) ? 1 : 0;
    kernels += Contains(node.name, "triton") ? 1 : 0;
  }
  return fmt::format("num ops = {}, num comms = {}, num triton ops = {}\n", operators, comms,
                     kernels);
}

}  // namespace et
