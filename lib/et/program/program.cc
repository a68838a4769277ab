#include "et/program/program.h"

namespace et {

const NodeFacts& Program::FactsOf(NodeIndex node) const {
  static constexpr NodeFacts kNoFacts;
  return node_facts.empty() ? kNoFacts : node_facts[node];
}

const SourceLocation* Program::Locate(NodeIndex node) const {
  for (; !places.empty() && node != kNoNode; node = tree.parent(node)) {
    if (const SourceLocation* const place = FactsOf(node).place) return place;
  }
  return nullptr;
}

void Program::Locate(Findings& located) const {
  if (places.empty() || located.empty()) return;
  std::unordered_map<NodeId, NodeIndex> indices;
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    indices.emplace(nodes[index].id, index);
  }
  located.Locate([&](const Place& place) {
    const auto found = place.node ? indices.find(*place.node) : indices.end();
    return found != indices.end() ? Locate(found->second) : nullptr;
  });
}

std::vector<NodeIndex> Program::LabelsAround(NodeIndex node) const {
  std::vector<NodeIndex> labels;
  while ((node = tree.parent(node)) != kNoNode) {
    const Node& around = nodes[node];
    if (around.schema == nullptr && !around.is_root() && !around.is_thread()) {
      labels.push_back(node);
    }
  }
  std::ranges::reverse(labels);
  return labels;
}

const WorkEvidence* HiddenKernelOf(const Program& program, NodeIndex node) {
  const auto found = program.hidden_work.find(node);
  const bool is_certain =
      found != program.hidden_work.end() && found->second.kind == WorkEvidence::Kind::kHiddenKernel;
  return is_certain ? &found->second : nullptr;
}

}  // namespace et
