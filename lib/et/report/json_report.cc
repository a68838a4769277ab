#include "et/report/json_report.h"

#include "et/plan/flops.h"
#include "et/report/json_values.h"

namespace et {
namespace {

constexpr int kFormatVersion = 1;

Json ToJson(const SourceLocation& source) {
  Json json = Json::object();
  if (!source.module.empty()) json["module"] = source.module;
  if (!source.class_name.empty()) json["class"] = source.class_name;
  if (!source.file.empty()) json["file"] = source.file;
  if (source.line > 0) json["line"] = source.line;
  return json;
}

Json ToJson(const TimeComparison& time) {
  Json worst = Json::array();
  for (const OperatorTime& op : time.worst) {
    worst.push_back({{"name", op.name},
                     {"calls", op.calls},
                     {"ms", op.total_ms},
                     {"original_ms", OrNull(op.original_ms)}});
  }
  return {{"replayed_ms", time.replayed_ms},
          {"recorded_ms", time.recorded_ms},
          {"replayed_step_ms", time.replayed_step_ms},
          {"unrecorded_step_ms", OrNull(time.unrecorded_step_ms)},
          {"operators", worst}};
}

Json ToJson(const Findings& findings, bool is_strict) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    Json involves = Json::array();
    for (const Place& place : finding.involves) {
      involves.push_back({{"rank", OrNull(place.rank)}, {"node", OrNull(place.node)}});
    }
    list.push_back({{"rule", Describe(finding.rule).id},
                    {"severity", ToString(SeverityOf(finding, is_strict))},
                    {"rank", OrNull(finding.place.rank)},
                    {"node", OrNull(finding.place.node)},
                    {"message", finding.message},
                    {"involves", involves},
                    {"count", finding.count},
                    {"remedy", finding.remedy()},
                    {"source", finding.source ? ToJson(*finding.source) : Json()}});
  }
  return list;
}

Json ToJson(const Assumptions& assumptions) {
  Json list = Json::array();
  for (const auto& [assumption, calls] : assumptions) {
    std::int64_t count = 0;
    for (const auto& [name, own] : calls) count += own;
    list.push_back({{"kind", ToString(assumption)},
                    {"count", count},
                    {"message", ToText(assumption, calls)},
                    {"calls", calls}});
  }
  return list;
}

Json NodesJson(const ClassCounts& nodes) {
  Json json = {{"total", nodes.total()}};
  for (std::size_t i = 0; i < kNodeClassNames.size(); ++i) {
    json[kNodeClassNames.at(i)] = nodes.counts.at(i);
  }
  return json;
}

Json ToJson(const RankCertificate& rank) {
  const ClassCounts& operators = rank.account.operators;
  return {{"rank", rank.rank},
          {"file", rank.file},
          {"nodes", NodesJson(rank.account.nodes)},
          {"operators",
           {{"total", operators.total()},
            {"replayed", rank.operators_replayed},
            {"stood_in", operators[NodeClass::kStoodIn]},
            {"skipped", operators[NodeClass::kSkipped]}}},
          {"collectives",
           {{"total", rank.account.collectives.total()},
            {"replayed", rank.collectives_replayed},
            {"verified", rank.collectives_verified}}},
          {"substituted_inputs", rank.substituted}};
}

Json ToJson(const Difference& difference) {
  Json list = Json::array();
  for (const Change& change : difference) {
    list.push_back({{"effect", ToString(change.effect)},
                    {"what", change.what},
                    {"where", change.where},
                    {"before", change.before},
                    {"after", change.after},
                    {"note", change.note},
                    {"source", change.source ? ToJson(*change.source) : Json()}});
  }
  return list;
}

Json ToJson(const Certificate& certificate) {
  Json checks = Json::array();
  for (const CheckResult& check : certificate.checks) {
    checks.push_back({{"name", check.name}, {"outcome", ToString(check.outcome)}});
  }
  Json ranks = Json::array();
  for (const RankCertificate& rank : certificate.ranks) ranks.push_back(ToJson(rank));
  return {{"format_version", kFormatVersion},
          {"verdict", ToString(certificate.verdict)},
          {"level", ToString(certificate.level)},
          {"trace", certificate.path},
          {"world_size", certificate.world_size},
          {"checks", checks},
          {"findings", ToJson(certificate.findings, certificate.is_strict)},
          {"changes", certificate.difference ? ToJson(*certificate.difference) : Json()},
          {"notices", certificate.notices},
          {"assumptions", ToJson(certificate.assumptions)},
          {"time", certificate.time ? ToJson(*certificate.time) : Json()},
          {"ranks", ranks}};
}

Json ToJson(const Collective& call, const Assignment& assignment, const JobMatch& match) {
  const std::vector<int>& members = match.MembersOf(assignment);
  const auto global = [&](std::optional<int> position) {
    return position && *position >= 0 && *position < std::ssize(members) ? Json(members[*position])
                                                                         : Json();
  };
  Json json = {{"node", call.node},
               {"kind", ToString(call.kind)},
               {"group", members},
               {"group_source", ToString(assignment.source)},
               {"dtype", IsBarrier(call.kind) ? Json() : Json(Describe(call.dtype).name)},
               {"in_numel", call.in_numel},
               {"out_numel", call.out_numel}};
  for (const DType dtype : call.mixed_dtypes) json["dtypes"].push_back(Describe(dtype).name);
  if (call.root) json["root"] = global(call.root);
  if (IsTransfer(call.kind)) {
    json["peer"] = global(assignment.peer);
    json["peer_source"] = ToString(call.peer ? Source::kRecorded : Source::kInferred);
    json["tag"] = call.tag;
  }
  if (Reduces(call.kind)) {
    json["reduction"] = ToString(call.ReductionToRun().value);
    json["reduction_source"] = ToString(call.ReductionToRun().source);
  }
  return json;
}

Json TensorsJson(std::span<const Value> values) {
  Json tensors = Json::array();
  ForEachTensor(values, [&](const RecordedTensor& tensor) {
    if (!tensor.is_defined()) return;
    tensors.push_back({{"dtype", Describe(tensor.dtype()).name}, {"shape", tensor.layout->shape}});
  });
  return tensors;
}

Json CollectivesJson(const Job& job, std::size_t index) {
  Json calls = Json::array();
  for (std::size_t call = 0; job.match && call < job.match->ranks[index].size(); ++call) {
    calls.push_back(ToJson(job.ranks[index].comms.collectives[call], job.match->ranks[index][call],
                           *job.match));
  }
  return calls;
}

std::string JobJson(const Job& job, const Json& ranks, const Json& more = Json::object()) {
  Json json = {{"format_version", kFormatVersion},
               {"world_size", job.world_size},
               {"findings", ToJson(job.findings, false)},
               {"ranks", ranks}};
  json.update(more);
  return Dump(json);
}

Json ToJson(std::span<const CostShare> shares) {
  Json list = Json::array();
  for (const CostShare& share : shares) {
    list.push_back({{"name", share.name}, {"calls", share.calls}, {"ms", share.us / 1e3}});
  }
  return list;
}

Json ToJson(const LikeRanks& like) {
  const RankEstimate& own = like.estimate;
  return {{"ranks", like.ranks},
          {"compute_ms", own.compute_us / 1e3},
          {"launch_ms", own.launch_us / 1e3},
          {"exposed_ms", own.exposed_us / 1e3},
          {"bubble_ms", own.bubble_us / 1e3},
          {"waiting_ms", own.late_us / 1e3},
          {"hidden_ms", own.hidden_us / 1e3},
          {"operators", ToJson(own.costs->operators)},
          {"modules", ToJson(own.costs->modules)},
          {"memory",
           {{"older_bytes", like.memory.older},
            {"forward_bytes", like.memory.forward},
            {"backward_bytes", like.memory.backward}}}};
}

Json ToJson(const Overview& overview) {
  Json ranks = Json::array();
  for (const LikeRanks& like : overview.ranks) ranks.push_back(ToJson(like));
  Json groups = Json::array();
  for (const LikeGroups& like : overview.groups) {
    groups.push_back({{"members", like.members},
                      {"count", like.count},
                      {"use", like.purpose},
                      {"calls", like.calls},
                      {"bytes", like.bytes},
                      {"exposed_ms", like.estimate.exposed_us / 1e3},
                      {"hidden_ms", like.estimate.hidden_us / 1e3}});
  }
  Json recorded;
  if (const std::optional<RecordedStep>& step = overview.recorded) {
    recorded = {
        {"step_ms", step->step_us / 1e3},
        {"communication_ms", step->communication_us ? Json(*step->communication_us / 1e3) : Json()},
        {"hidden_ms", step->communication_us ? Json(step->hidden_us / 1e3) : Json()}};
  }
  return {{"layout", overview.layout},
          {"machine", overview.machine},
          {"step_ms", overview.step_us / 1e3},
          {"limit", overview.limit},
          {"recorded", recorded},
          {"ranks", ranks},
          {"groups", groups},
          {"stood_in", overview.stood_in},
          {"assumptions", ToJson(overview.assumptions)}};
}

}  // namespace

std::string CertificateJson(const Certificate& certificate) { return Dump(ToJson(certificate)); }

std::string CertificatesJson(const std::vector<Certificate>& certificates) {
  Json jobs = Json::array();
  for (const Certificate& certificate : certificates) jobs.push_back(ToJson(certificate));
  return Dump({{"format_version", kFormatVersion},
               {"verdict", ToString(WorstVerdict(certificates))},
               {"jobs", jobs}});
}

std::string DifferenceJson(const Difference& difference, const std::vector<std::string>& notices,
                           const Assumptions& assumptions) {
  return Dump({{"format_version", kFormatVersion},
               {"regressed", HasRegressed(difference)},
               {"changes", ToJson(difference)},
               {"undecided", IsUndecided(difference)},
               {"notices", notices},
               {"assumptions", ToJson(assumptions)}});
}

std::string CommsJson(const Job& job) {
  Json ranks = Json::array();
  for (std::size_t index = 0; job.match && index < job.ranks.size(); ++index) {
    ranks.push_back(
        {{"rank", job.ranks[index].comms.rank}, {"collectives", CollectivesJson(job, index)}});
  }
  return JobJson(job, ranks);
}

std::string OperatorsJson(const Plan& plan) {
  Json operators = Json::array();
  for (NodeIndex index = 0; index < std::ssize(plan.roles); ++index) {
    if (plan.roles[index] != Role::kOperator && plan.roles[index] != Role::kNothing) continue;
    const Node& node = plan.nodes()[index];
    operators.push_back({{"node", node.id},
                         {"name", node.name},
                         {"status", ToString(plan.classes[index])},
                         {"inputs", TensorsJson(node.inputs)},
                         {"outputs", TensorsJson(node.outputs)},
                         {"flops", CountFlops(*plan.program, index)}});
  }
  return Dump(operators);
}

std::string PlansJson(const Job& job, const std::map<std::string, std::string>& operators) {
  Json ranks = Json::array();
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    const RankDigest& rank = job.ranks[index];
    if (rank.like) continue;  // It was not recorded.
    ranks.push_back({{"rank", rank.comms.rank},
                     {"operators", Json::parse(operators.at(rank.file))},
                     {"collectives", CollectivesJson(job, index)}});
  }
  return JobJson(job, ranks);
}

std::string EstimateJson(const Overview& overview) {
  Json json = {{"format_version", kFormatVersion}};
  json.update(ToJson(overview));
  return Dump(json);
}

std::string JobInfoJson(const Job& job, const std::optional<Overview>& overview) {
  Json ranks = Json::array();
  for (const RankDigest& rank : job.ranks) {
    Json steps = Json::array();
    for (const ProfilerStep& step : rank.profiler_steps) steps.push_back(step.number);
    ranks.push_back({{"rank", rank.comms.rank},
                     {"file", rank.file},
                     {"schema", rank.schema},
                     {"steps", steps},
                     {"nodes", NodesJson(rank.account.nodes)},
                     {"operators", rank.account.operators.total()},
                     {"collectives", rank.account.collectives.total()},
                     {"comm_bytes", rank.cost.comm_bytes},
                     {"flops", rank.cost.flops},
                     {"peak_bytes", rank.cost.peak_bytes},
                     {"recycled_peak_bytes", rank.cost.recycled_peak_bytes},
                     {"job_peak_bytes", OrNull(rank.job_peak_bytes)}});
  }
  return JobJson(job, ranks, {{"estimate", overview ? ToJson(*overview) : Json()}});
}

}  // namespace et
