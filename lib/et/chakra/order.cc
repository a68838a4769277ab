#include "et/chakra/order.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "et/base/text.h"
#include "et/chakra/groups.h"

namespace et::chakra {
namespace {

class Orderer {
 public:
  Orderer(const File& file, Findings& findings)
      : nodes_(file.nodes), findings_(findings), states_(nodes_.size()) {
    std::unordered_map<std::uint64_t, int> by_id;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (by_id.emplace(nodes_[index].id, index).second) continue;
      findings.Add(Rule::kClashingIds, nodes_[index].place(), "two nodes have this id");
    }
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      for (const std::uint64_t id : nodes_[index].dependencies) {
        if (const auto found = by_id.find(id); found != by_id.end()) {
          states_[index].needs.push_back(found->second);
          states_[found->second].users.push_back(index);
        } else if (file.is_whole) {
          findings.Add(
              Rule::kChakraDangling, nodes_[index].place(),
              fmt::format("{} depends on id {}, which is not in the file", nodes_[index].name, id));
        }
      }
      states_[index].unmet = states_[index].needs.size();
      if (states_[index].unmet == 0) ready_.emplace(0, nodes_[index].id, index);
    }
  }

  Order Run() && {
    while (!ready_.empty() || !in_flight_.empty()) {
      if (ready_.empty()) {
        order_.steps.push_back({in_flight_.front(), /*is_wait=*/true});
        Release(in_flight_.front(), /*has_ended=*/true);
        in_flight_.pop_front();
      } else {
        Issue(std::get<2>(ready_.extract(ready_.begin()).value()));
      }
    }
    ReportCycle();
    return std::move(order_);
  }

 private:
  struct State {
    std::vector<int> needs;
    std::vector<int> users;
    std::size_t unmet = 0;
    double ready_us = 0;
    int gate = -1;  // The node's own gate if it has one, else the one gate it depends on, or -1.
  };

  void Issue(int index) {
    std::set<int> after;
    for (const int need : states_[index].needs) after.insert(states_[need].gate);
    after.erase(-1);
    const Node& node = nodes_[index];
    if (node.is_call() || after.size() > 1) {
      states_[index].gate = static_cast<int>(order_.gates.size());
      order_.gates.push_back({node.is_call() ? calls_++ : -1, {after.begin(), after.end()}});
    } else if (!after.empty()) {
      states_[index].gate = *after.begin();
    }
    order_.steps.push_back({index});
    // A send completes at once, without waiting for the receive. Other calls stay in flight.
    if (!node.is_call() || node.type == NodeType::kSend) return Release(index, /*has_ended=*/true);
    in_flight_.push_back(index);
    Release(index, /*has_ended=*/false);
  }

  // A group runs its collectives in order, so the next one queues with no wait. Waiting for each
  // would put all but the first of DDP's all-reduces after the backward pass.
  static bool QueuesBehind(const Node& first, const Node& next) {
    return first.type == NodeType::kCollective && next.type == NodeType::kCollective &&
           GroupNumberOf(first) == GroupNumberOf(next);
  }

  void Release(int index, bool has_ended) {
    const Node& node = nodes_[index];
    const double end_us =
        states_[index].ready_us + (node.is_call() ? 0 : static_cast<double>(node.duration_us));
    order_.longest_us = std::max(order_.longest_us, end_us);
    for (const int user : states_[index].users) {
      if (QueuesBehind(node, nodes_[user]) == has_ended) continue;
      State& state = states_[user];
      state.ready_us = std::max(state.ready_us, end_us);
      if (--state.unmet == 0) ready_.emplace(state.ready_us, nodes_[user].id, user);
    }
  }

  // Every stuck node depends on another stuck node, so following those dependencies finds a cycle.
  void ReportCycle() {
    const auto is_stuck = [&](int index) { return states_[index].unmet > 0; };
    const auto next = [&](int index) {
      return *std::ranges::find_if(states_[index].needs, is_stuck);
    };
    auto index = static_cast<int>(std::ranges::find_if(states_, &State::unmet) - states_.begin());
    if (index == std::ssize(states_)) return;
    for (std::vector<bool> is_seen(states_.size()); !is_seen[index]; index = next(index)) {
      is_seen[index] = true;
    }
    std::vector<NodeId> others;
    for (int other = next(index); other != index; other = next(other)) {
      others.push_back(nodes_[other].place());
    }
    findings_.Add(Rule::kChakraCycle, nodes_[index].place(),
                  nodes_[index].name + " depends on itself" +
                      (others.empty() ? "" : ", through the nodes " + FormatList(others)));
  }

  const std::vector<Node>& nodes_;
  Findings& findings_;
  std::vector<State> states_;
  std::set<std::tuple<double, std::uint64_t, int>> ready_;
  std::deque<int> in_flight_;
  int calls_ = 0;
  Order order_;
};

}  // namespace

Order FindOrder(const File& file, Findings& findings) { return Orderer(file, findings).Run(); }

}  // namespace et::chakra
