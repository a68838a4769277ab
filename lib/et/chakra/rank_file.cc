#include "et/chakra/rank_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/builder/trace_maker.h"
#include "et/ops/added_ops.h"

namespace et::chakra {

RankFile::RankFile(File file, const Setting& setting) : file_(std::move(file)), setting_(setting) {
  setting_.world_size = static_cast<int>(std::clamp<std::int64_t>(
      file_.attributes.Integer("world_size"), setting.world_size, kMaxRanks));
  Findings& findings = file_.findings;
  const Groups in_nodes = GroupsInNodes(file_);
  const bool has_file = setting.groups->ok();
  const Groups& beside = has_file ? **setting.groups : in_nodes;
  const std::string why_not = has_file ? "" : "; " + setting.groups->error().message;
  for (const Node& node : file_.nodes) {
    CheckNode(node, setting_.rank, setting_.world_size, setting_.limits, findings);
    const int number = GroupNumberOf(node);
    if (number <= 0 || own_groups_.contains(number)) continue;
    const Groups& groups = beside.contains(number) ? beside : in_nodes;
    if (!groups.contains(number)) {
      findings.Add(Rule::kChakraGroup, node.place(),
                   fmt::format("group {} is in no group file beside the trace{}", number, why_not));
    } else if (const std::vector<int>& members = groups.at(number);
               std::ranges::count(members, setting_.rank) > 0) {
      own_groups_[number] = members;
      if (members.size() > 1) continue;
      findings.Add(
          Rule::kChakraLimitsSimulator, node.place(),
          fmt::format("group {} has one member, so ASTRA-sim never ends its calls", number),
          "group");
    } else if (!members.empty()) {
      findings.Add(
          Rule::kGroupMembership, node.place(),
          fmt::format("the rank is not in group {}, which is {}", number, FormatList(members)));
    }
  }
  order_ = FindOrder(file_, findings);
  if (file_.is_whole && file_.nodes.empty()) {
    findings.Add({.rule = Rule::kNoOperator,
                  .message = "the file holds no node, on which ASTRA-sim aborts",
                  .advice = "Give an idle rank one empty compute node."});
  }
  if (findings.Has(Severity::kError)) order_ = {};
}

Collective RankFile::CallOf(const Node& node) const {
  constexpr std::int64_t kTagsOfTheSimulator = 500'000'000;
  using enum CollectiveKind;
  RecordedGroup group{
      .name = "0", .size = setting_.world_size, .own_position = setting_.rank, .is_default = true};
  if (const auto own = own_groups_.find(GroupNumberOf(node)); own != own_groups_.end()) {
    const std::vector<int>& members = own->second;
    group = {.name = std::to_string(own->first),
             .size = members.size(),
             .own_position = std::ranges::find(members, setting_.rank) - members.begin()};
  }
  const std::int64_t members = group.size.value_or(1);
  const std::int64_t size = node.attributes.Integer("comm_size");
  const std::int64_t share = (size + members - 1) / members;
  const auto of_bytes = [&](CollectiveKind kind, std::int64_t in, std::int64_t out) {
    return Collective{
        .kind = kind, .dtype = DType::kUInt8, .in_numel = {in}, .out_numel = {out}, .group = group};
  };
  if (node.type != NodeType::kCollective) {
    const bool sends = node.type == NodeType::kSend;
    Collective call = of_bytes(sends ? kSend : kRecv, size, size);
    call.peer = node.attributes.Integer(sends ? "comm_dst" : "comm_src");
    call.tag = static_cast<int>(node.attributes.Integer("comm_tag") % kTagsOfTheSimulator);
    return call;
  }
  switch (static_cast<CommType>(node.attributes.Integer("comm_type"))) {
    case CommType::kAllGather:
      return of_bytes(kAllGatherIntoTensor, size, SaturatingMultiply(size, members));
    case CommType::kReduceScatter:
      return of_bytes(kReduceScatterTensor, share * members, share);
    case CommType::kAllToAll:
      return of_bytes(kAllToAllSingle, share * members, share * members);
    case CommType::kBroadcast: {
      Collective call = of_bytes(kBroadcast, size, size);
      call.root = 0;
      return call;
    }
    default:
      return of_bytes(kAllReduce, size, size);
  }
}

Trace RankFile::ToTrace() const {
  TraceMaker maker;
  std::vector<DeclaredGroup> groups = {{.name = "0", .size = setting_.world_size}};
  for (const auto& [number, members] : own_groups_) {
    groups.push_back({.name = std::to_string(number), .members = members});
  }
  maker.AddGroupTable(groups);
  std::unordered_map<NodeId, NodeId> ids;  // From the TraceMaker's id to the Chakra file's.
  const Value memory = maker.Tensor({1});
  for (const auto [index, is_wait] : order_.steps) {
    const Node& node = file_.nodes[index];
    if (is_wait) {
      maker.AddWait(CallOf(node), index);
    } else if (node.is_call()) {
      ids[maker.AddCall(CallOf(node), index).id] = node.place();
    } else if (node.type > NodeType::kMetadata) {
      // tensor_size counts bytes read plus bytes written, so each 4-byte element accounts for 8.
      const std::int64_t elements = std::clamp<std::int64_t>(
          node.attributes.Integer("tensor_size") / 8, 1, setting_.limits.tensor_bytes / 4);
      const std::int64_t operations = std::max<std::int64_t>(node.attributes.Integer("num_ops"), 0);
      et::Node& op = maker.AddOperator(kChakraSchema,
                                       {maker.View(memory, {elements}), Value::Int(operations)});
      op.name = maker.Text(std::string(kChakraPrefix) + node.name).text();
      ids[op.id] = node.place();
    }
  }
  Trace trace = std::move(maker).Finish();
  NodeId spare = std::numeric_limits<NodeId>::min();
  for (et::Node& node : trace.nodes) node.id = ids.contains(node.id) ? ids[node.id] : spare++;
  trace.schema = "Chakra " + file_.version;
  trace.is_whole = file_.is_whole;
  trace.findings = file_.findings;
  return trace;
}

}  // namespace et::chakra
