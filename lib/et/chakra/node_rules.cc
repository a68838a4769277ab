#include "et/chakra/rank_file.h"

#include <fmt/format.h>

#include <array>
#include <string>

#include "et/base/text.h"

namespace et::chakra {
namespace {

class NodeChecker {
 public:
  NodeChecker(const Node& node, Findings& findings) : node_(node), findings_(findings) {}

  void Add(Rule rule, std::string_view subject, const std::string& what) const {
    findings_.Add(rule, node_.place(),
                  fmt::format("{} {}", node_.name.empty() ? "the node" : node_.name, what),
                  std::string(subject));
  }

  // Reports attributes of the wrong type. ASTRA-sim's older reader reads a mistyped integer as 0
  // and its newer reader throws unless the value is 0, so a mistyped 0 is accepted.
  void CheckTypes() const {
    for (const Attribute& attribute : node_.attributes.all) {
      const ValueType wanted = TypeOf(attribute.name);
      const bool are_integers = std::max(wanted, attribute.type) <= ValueType::kOtherInteger;
      if (wanted == ValueType::kOther || wanted == attribute.type ||
          attribute.name == "world_size" || (are_integers && attribute.integer == 0)) {
        continue;
      }
      Add(Rule::kChakraAttributeType, attribute.name,
          fmt::format("stores {} as {} and not as {}, so {}", attribute.name,
                      ToString(attribute.type), ToString(wanted),
                      are_integers
                          ? fmt::format("Chakra's feeder reads 0 for {}", attribute.integer)
                          : "the simulator cannot read it"));
    }
  }

  void Require(std::string_view name, std::int64_t least, std::int64_t most) const {
    if (node_.attributes.Find(name) == nullptr) {
      return Add(Rule::kChakraAttribute, name, fmt::format("has no {}", name));
    }
    Allow(name, least, most);
  }

  void Allow(std::string_view name, std::int64_t least, std::int64_t most) const {
    const Attribute* const attribute = node_.attributes.Find(name);
    if (attribute == nullptr || (attribute->integer >= least && attribute->integer <= most)) return;
    Add(Rule::kChakraAttribute, name,
        fmt::format(
            "has {} {}, which must be {}", name, attribute->integer,
            least == most ? std::to_string(least) : fmt::format("from {} to {}", least, most)));
  }

  void CheckCollective() const {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"", "reduce", "", "gather", "scatter", "", "", "", "reduce_scatter_block", "barrier"});
    Require("comm_type", 0, std::ssize(kNames) - 1);
    const auto type = static_cast<std::size_t>(node_.attributes.Integer("comm_type"));
    if (type < kNames.size() && !kNames.at(type).empty()) {
      Add(Rule::kChakraUnmodelled, kNames.at(type),
          fmt::format("is a {}, on which ASTRA-sim throws", kNames.at(type)));
    }
    const std::int64_t bytes = node_.attributes.Integer("comm_size");
    if (static_cast<CommType>(type) == CommType::kAllGather && bytes > 0 &&
        bytes < kLeastGatheredBytes) {
      Add(Rule::kChakraLimitsSimulator, "comm_size",
          "gathers too few bytes to cut into chunks, so ASTRA-sim may never end it");
    }
    if (const Attribute* const dimensions = node_.attributes.Find("involved_dim");
        dimensions != nullptr && dimensions->integer == 0) {
      Add(Rule::kChakraLimitsSimulator, "involved_dim",
          "involves no dimension of the network, so ASTRA-sim never ends it");
    }
    const Attribute* const group = node_.attributes.Find("pg_name");
    if (group != nullptr && !group->text.empty() &&
        ParseInteger<int>(group->text).value_or(-1) < 0) {
      Add(Rule::kChakraAttribute, "pg_name",
          fmt::format("has pg_name \"{}\", which must be a decimal number", group->text));
    }
  }

 private:
  const Node& node_;
  Findings& findings_;
};

}  // namespace

void CheckNode(const Node& node, int rank, int world_size, const Limits& limits,
               Findings& findings) {
  const NodeChecker checker(node, findings);
  const auto has = [&](std::string_view name) { return node.attributes.Find(name) != nullptr; };
  checker.CheckTypes();
  if (node.type < NodeType::kInvalid || node.type > NodeType::kCollective) {
    checker.Add(Rule::kChakraUnmodelled, "type",
                fmt::format("has type {}, on which ASTRA-sim exits", static_cast<int>(node.type)));
  } else if (node.type == NodeType::kMetadata) {
    checker.Add(Rule::kChakraLimitsSimulator, "metadata",
                "is a metadata node, on which a build of ASTRA-sim with assertions aborts");
  } else if (node.type == NodeType::kMemoryLoad || node.type == NodeType::kMemoryStore) {
    checker.Require("tensor_size", 0, kHighestLimits.tensor_bytes);
  } else if (node.type == NodeType::kInvalid) {
    checker.Add(Rule::kChakraLimitsSimulator, "type",
                "has no type, so ASTRA-sim may never start the nodes that follow it");
  } else if (!has("is_cpu_op")) {
    checker.Add(Rule::kChakraLimitsSimulator, "is_cpu_op",
                "has no is_cpu_op, so the simulator takes it to run on the GPU");
  }
  if (node.type == NodeType::kCompute && node.attributes.Integer("is_cpu_op") == 0 &&
      (!has("num_ops") || !has("tensor_size"))) {
    checker.Add(Rule::kChakraLimitsSimulator, "roofline",
                "lacks num_ops or tensor_size, so the simulator's roofline mode throws");
  }
  if (!node.is_call()) return;
  checker.Allow("is_cpu_op", 0, 0);
  checker.Require("comm_size", 0, limits.tensor_bytes);
  if (node.type == NodeType::kCollective) return checker.CheckCollective();
  const bool sends = node.type == NodeType::kSend;
  checker.Require(sends ? "comm_dst" : "comm_src", 0, world_size - 1);
  checker.Allow(sends ? "comm_src" : "comm_dst", rank, rank);
  checker.Require("comm_tag", 0, std::numeric_limits<int>::max());
  if (sends && has("comm_dst") && has("comm_size") &&
      (node.attributes.Integer("comm_size") == 0 || node.attributes.Integer("comm_dst") == rank)) {
    checker.Add(Rule::kChakraLimitsSimulator, "send",
                "sends nothing to another rank, on which ASTRA-sim's analytical network aborts");
  }
}

}  // namespace et::chakra
