#include "et/chakra/export.h"

#include <fmt/format.h>

#include <cmath>
#include <mutex>
#include <utility>

#include "et/base/files.h"
#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/chakra/rank_graph.h"
#include "et/paths/content.h"
#include "et/plan/kernels.h"

namespace et::chakra {
namespace {

std::filesystem::path FileOf(const std::filesystem::path& prefix, int rank) {
  return fmt::format("{}.{}.et", prefix.string(), rank);
}

Node EmptyNode(std::uint64_t id, std::string name, std::vector<std::uint64_t> dependencies) {
  return {.id = id,
          .name = std::move(name),
          .type = NodeType::kCompute,
          .dependencies = std::move(dependencies),
          .attributes = {{MakeAttribute("is_cpu_op", 0), MakeAttribute("num_ops", 1),
                          MakeAttribute("tensor_size", 1)}}};
}

Durations DurationsOfReplay(const Timeline& timeline) {
  Durations durations{"a replay on this machine"};
  for (const Span& span : timeline) {
    if (span.kind == Span::Kind::kOperator) durations.us[span.node] = span.duration_us;
  }
  return durations;
}

Durations DurationsOfJob(const Program& program) {
  Durations durations;
  for (NodeIndex node = 0; node < std::ssize(program.nodes); ++node) {
    if (const auto us = program.FactsOf(node).work_us) durations.us[program.nodes[node].id] = *us;
  }
  if (durations.us.empty()) return durations;
  const bool is_noted = program.times.work_source == TimeSource::kNotes;
  durations.source = is_noted ? "measured in the job by et_record" : "the job's Kineto trace";
  return durations;
}

class Exporter {
 public:
  Exporter(const Job& job, const JobOptions& options, const ExportRequest& request)
      : job_(job), options_(options), request_(request), calls_(job) {
    options_.plan.uses_streams = options_.reads_kineto = true;
    for (const RankDigest& rank : job.ranks) {
      alike_[rank.like.value_or(rank.comms.rank)].push_back(rank.comms.rank);
    }
  }

  Result<Exported> Run() && {
    exported_ = {.ranks = job_.world_size,
                 .group_file = request_.prefix.string() + ".groups.json",
                 .equivalents = calls_.equivalents()};
    Keep(WriteAtomically(exported_.group_file, GroupsJson(calls_.groups())));
    const std::vector<std::pair<int, std::vector<int>>> kinds(alike_.begin(), alike_.end());
    ParallelFor(status_.ok() ? kinds.size() : 0,
                [&](std::size_t i) { Keep(Write(kinds[i].first, kinds[i].second)); });
    // Files left by an earlier export with more ranks would be read as part of this job.
    std::error_code ignored;
    int stale = job_.world_size;
    while (std::filesystem::remove(FileOf(request_.prefix, stale), ignored)) ++stale;
    if (!status_.ok()) return status_.error();
    return std::move(exported_);
  }

 private:
  void Keep(const Status& status) {
    const std::scoped_lock lock(lock_);
    if (status_.ok()) status_ = status;
  }

  Status Write(int recorded, const std::vector<int>& ranks) {
    AssumedCatalog catalog;
    const Result<RankAnalysis> analysis =
        AnalyzeRank(job_.paths.ranks[recorded], options_, catalog);
    if (!analysis.ok()) return analysis.error();
    const Plan& plan = analysis->plan;
    const Machine& machine =
        request_.machine ? *request_.machine : OwnMachine(plan.program->host.gpu, RanOnGpu(plan));
    const Durations durations = !request_.replayed.empty()
                                    ? DurationsOfReplay(request_.replayed.at(recorded))
                                : request_.machine ? Durations()
                                                   : DurationsOfJob(*plan.program);
    const std::string estimate = "an estimate for " + machine.name;
    const RankGraph graph =
        MakeRankGraph(plan, durations,
                      {machine.FiguresFor(job_.world_size == 1), machine.is_gpu, RanOnGpu(plan)});
    for (const int rank : ranks) {
      File file{.version = "0.0.4",
                .attributes = {{MakeAttribute("world_size", job_.world_size),
                                {"durations", ValueType::kString, 0,
                                 durations.source.empty() ? estimate : durations.source}}},
                .nodes = graph.nodes};
      AddCalls(rank, graph.calls, machine, file.nodes);
      // ASTRA-sim aborts on a file with no nodes.
      if (file.nodes.empty()) file.nodes.push_back(EmptyNode(0, "idle", {}));
      if (Status written = WriteAtomically(FileOf(request_.prefix, rank), Encode(file));
          !written.ok()) {
        return written;
      }
      const std::scoped_lock lock(lock_);
      if (graph.measured > 0) exported_.durations[durations.source] += graph.measured;
      if (graph.estimated > 0) exported_.durations[estimate] += graph.estimated;
      exported_.calls += std::ssize(graph.calls);
      exported_.views += graph.views;
      for (const auto& [name, count] : graph.stood_in) exported_.stood_in[name] += count;
      if (request_.on_progress) {
        request_.on_progress(static_cast<double>(++written_) / job_.world_size);
      }
    }
    return Ok();
  }

  // Replaces each placeholder node (ids in `places`) with its communication call's node. If a call
  // has several nodes or none, its placeholder becomes an empty node that depends on them all.
  void AddCalls(int rank, const std::vector<std::uint64_t>& places, const Machine& machine,
                std::vector<Node>& nodes) const {
    std::optional<std::uint64_t> previous;
    for (const int call : calls_.OrderOf(rank)) {
      const std::uint64_t place = places[call];
      std::vector<Node> own = calls_.NodesOf(rank, call);
      std::vector<std::uint64_t> joined;
      for (Node& node : own) {
        node.id = own.size() == 1 ? place : nodes.size() + joined.size();
        joined.push_back(node.id);
        node.dependencies = nodes[place].dependencies;
        if (node.type == NodeType::kCollective) node.duration_us = EstimateOf(rank, call, machine);
        if (node.type == NodeType::kRecv) continue;
        if (previous && std::ranges::count(node.dependencies, *previous) == 0) {
          node.dependencies.push_back(*previous);
        }
        previous = node.id;
      }
      if (own.size() == 1) {
        nodes[place] = std::move(own.front());
        continue;
      }
      nodes[place] = EmptyNode(
          place,
          fmt::format("end of {}", ToString(job_.ranks[rank].comms.collectives.FormOf(call).kind)),
          own.empty() ? nodes[place].dependencies : joined);
      std::ranges::move(own, std::back_inserter(nodes));
    }
  }

  // Estimates a collective's duration in microseconds; 0 if the machine's link speed is unknown.
  // ASTRA-sim reads a collective's duration only for a broadcast, or in its replay-only mode.
  std::uint64_t EstimateOf(int rank, int call, const Machine& machine) const {
    const JobMatch& match = job_.match.value();  // NOLINT(bugprone-unchecked-optional-access)
    const Assignment& assignment = match.ranks[rank][call];
    const Collective& form = job_.ranks[rank].comms.collectives.FormOf(call);
    const Result<double> us = CollectiveUs(form.kind, BusBytes(form, assignment.membership),
                                           SpreadOf(assignment.group, machine), machine.figures);
    return us.ok() ? static_cast<std::uint64_t>(std::ceil(std::min(*us, 1e15))) : 0;
  }

  NodeSpread SpreadOf(int group, const Machine& machine) const {
    const std::scoped_lock lock(lock_);
    const auto [entry, is_new] = spreads_.try_emplace({group, &machine});
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access)
    if (is_new) entry->second = PlaceOnNodes(job_.match->groups[group].members, machine.figures);
    return entry->second;
  }

  const Job& job_;
  JobOptions options_;
  const ExportRequest& request_;
  const SimulatedCalls calls_;
  std::map<int, std::vector<int>> alike_;  // For each recorded rank, the ranks that use its trace.
  mutable std::mutex lock_;
  mutable std::map<std::pair<int, const Machine*>, NodeSpread> spreads_;
  Status status_ = Ok();
  int written_ = 0;
  Exported exported_;
};

}  // namespace

Result<Exported> Export(const Job& job, const JobOptions& options, const ExportRequest& request) {
  if (job.is_partial) {
    return UsageError("the simulator needs every rank; give the job's folder, or use --some-ranks");
  }
  if (!request.prefix.has_filename()) {
    return UsageError(
        fmt::format("-o needs the start of a file's name, as in {}job", request.prefix.string()));
  }
  if (request.prefix.has_parent_path()) {
    if (const Status made = MakeWritableFolder(request.prefix.parent_path()); !made.ok()) {
      return made.error();
    }
  }
  for (int rank = 0; rank < job.world_size; ++rank) {
    const Status free = CheckOutputPath(FileOf(request.prefix, rank), OutputKind::kChakra);
    if (!free.ok()) return free.error();
  }
  const Status free =
      CheckOutputPath(request.prefix.string() + ".groups.json", OutputKind::kChakra);
  if (!free.ok()) return free.error();
  return Exporter(job, options, request).Run();
}

std::string ToText(const Exported& exported, const std::filesystem::path& prefix) {
  std::string text = fmt::format(
      "Wrote {} for ASTRA-sim: --workload-configuration={} --comm-group-configuration={}\n",
      Counted(exported.ranks, "rank"), Printable(prefix.string()),
      Printable(exported.group_file.string()));
  if (Contains(exported.group_file.string(), "empty")) {
    text += "Move the group file: ASTRA-sim ignores one whose path has the word \"empty\"\n";
  }
  for (const auto& [source, count] : exported.durations) {
    text += fmt::format("Durations of {}: {}\n", Counted(count, "operator"), Printable(source));
  }
  text += fmt::format("{}; {} views and allocations are left out, as they compute nothing\n",
                      Counted(exported.calls, "collective"), exported.views);
  for (const auto& [equivalent, count] : exported.equivalents) {
    text += fmt::format("Written for {} ({})\n", equivalent, Counted(count, "call"));
  }
  for (const auto& [name, count] : exported.stood_in) {
    text += fmt::format("The trace does not hold all the work of {} ({})\n", Printable(name),
                        Counted(count, "call"));
  }
  return text;
}

}  // namespace et::chakra
