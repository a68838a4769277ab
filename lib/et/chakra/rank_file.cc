#include "et/chakra/rank_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/chakra/node_rules.h"
#include "et/driver/trace_builder.h"
#include "et/ops/added_ops.h"
#include "et/trace/arena.h"

namespace et::chakra {
namespace {

int GroupNumberOf(const Node& node) {
  const Attribute* const name = node.attributes.Find("pg_name");
  if (node.type != NodeType::kCollective || name == nullptr) return 0;
  return ParseInteger<int>(name->text).value_or(0);
}

}  // namespace

// Writes NCCL's records, since those name their groups and waits.
class RankFile::Writer {
 public:
  Writer(const RankFile& rank, bool has_compute) : rank_(rank) {
    std::vector<DeclaredGroup> table = {{.name = "0", .size = rank.setting_.world_size}};
    groups_[0] = {.size = rank.setting_.world_size, .position = rank.setting_.rank};
    for (const auto& [number, members] : rank.own_groups_) {
      table.push_back({.name = std::to_string(number), .members = members});
      groups_[number] = {
          std::to_string(number),
          "undefined",
          static_cast<int>(members.size()),
          static_cast<int>(std::ranges::find(members, rank.setting_.rank) - members.begin()),
          -1,
          -1};
    }
    builder.GroupTable(table);
    const TestTensor memory = builder.Tensor({1});
    for (const auto [index, is_wait] : rank.order_.steps) {
      const Node& node = rank.file_.nodes[index];
      if (is_wait) {
        builder.NcclWait(index, node.type != NodeType::kCollective, GroupOf(node).name);
      } else if (node.is_call()) {
        sources[builder.Nccl(CallOf(node), index, GroupOf(node))] = &node;
      } else if (has_compute && node.type > NodeType::kMetadata) {
        // The operator reads and writes each element.
        const std::int64_t elements = std::clamp<std::int64_t>(
            node.attributes.Integer("tensor_size") / 8, 1, rank.setting_.limits.tensor_bytes / 4);
        const std::int64_t operations =
            std::max<std::int64_t>(node.attributes.Integer("num_ops"), 0);
        sources[builder.Op(kChakraSchema, {builder.View(memory, {elements}), operations})] = &node;
      }
    }
  }

  TraceBuilder builder;
  std::unordered_map<NodeId, const Node*> sources;

 private:
  const TestGroup& GroupOf(const Node& node) const {
    const auto found = groups_.find(GroupNumberOf(node));
    return found != groups_.end() ? found->second : groups_.at(0);
  }

  TestCall CallOf(const Node& node) {
    const Attributes& attributes = node.attributes;
    const auto bytes = [&](std::int64_t count) {
      return TestTensors{builder.Tensor({count}, DType::kUInt8)};
    };
    const std::int64_t size = attributes.Integer("comm_size");
    using enum CollectiveKind;
    if (node.type != NodeType::kCollective) {
      const bool sends = node.type == NodeType::kSend;
      return {.kind = sends ? kSend : kRecv,
              .inputs = bytes(size),
              .root_or_peer = static_cast<int>(attributes.Integer(sends ? "comm_dst" : "comm_src")),
              .is_async = true};
    }
    const int members = GroupOf(node).size;
    const std::int64_t share = (size + members - 1) / members;
    TestCall call{.is_async = true};
    switch (static_cast<CommType>(attributes.Integer("comm_type"))) {
      case CommType::kAllGather:
        call = {kAllGatherIntoTensor, bytes(size), bytes(SaturatingMultiply(size, members))};
        break;
      case CommType::kReduceScatter:
        call = {kReduceScatterTensor, bytes(share * members), bytes(share)};
        break;
      case CommType::kAllToAll:
        call = {kAllToAllSingle, bytes(share * members), bytes(share * members)};
        break;
      case CommType::kBroadcast:
        call = {kBroadcast, bytes(size)};
        break;
      default:
        call = {kAllReduce, bytes(size)};
    }
    call.is_async = true;
    return call;
  }

  const RankFile& rank_;
  std::map<int, TestGroup> groups_;
};

RankFile::RankFile(File file, const Setting& setting) : file_(std::move(file)), setting_(setting) {
  setting_.world_size = static_cast<int>(std::clamp<std::int64_t>(
      file_.attributes.Integer("world_size"), setting.world_size, kMaxRanks));
  Findings& findings = file_.findings;
  const Groups in_nodes = GroupsInNodes(file_);
  const bool has_file = setting.groups != nullptr && setting.groups->ok();
  const Groups& beside = has_file ? **setting.groups : in_nodes;
  const std::string why_not =
      has_file || setting.groups == nullptr ? "" : "; " + setting.groups->error().message;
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

Trace RankFile::ToTrace() const {
  const Writer writer(*this, /*has_compute=*/true);
  Trace trace = writer.builder.Build();
  // No one else has seen the trace yet.
  TraceArena& arena = *std::const_pointer_cast<TraceArena>(trace.arena);
  NodeId spare = std::numeric_limits<NodeId>::min();
  for (et::Node& node : trace.nodes) {
    const auto source = writer.sources.find(node.id);
    node.id = source != writer.sources.end() ? source->second->place() : spare++;
    if (source != writer.sources.end() && !source->second->is_call()) {
      node.name = arena.Intern(std::string(kChakraPrefix) + source->second->name);
    }
  }
  trace.schema = "Chakra " + file_.version;
  trace.is_whole = file_.is_whole;
  trace.findings = file_.findings;
  return trace;
}

void RankFile::AddTags(UnpackedComms& comms) const {
  constexpr std::int64_t kTagsOfTheSimulator = 500'000'000;
  std::unordered_map<NodeId, int> tags;
  for (const Node& node : file_.nodes) {
    if (node.type != NodeType::kSend && node.type != NodeType::kRecv) continue;
    tags[node.place()] =
        static_cast<int>(node.attributes.Integer("comm_tag") % kTagsOfTheSimulator);
  }
  for (Collective& call : comms.collectives) call.tag = tags[call.node];
}

std::string RankFile::CallsJson() const {
  return Writer(*this, /*has_compute=*/false).builder.Json();
}

}  // namespace et::chakra
