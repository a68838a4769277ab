#include "et/chakra/rank_graph.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "et/plan/kernels.h"
#include "et/plan/touches.h"

namespace et::chakra {
namespace {

using Ids = std::set<std::uint64_t>;

// Tracks which node last wrote each byte range of one storage.
class Writers {
 public:
  void AddTo(Ids& ids, const RecordedTensor& tensor) const {
    for (auto at = parts_.upper_bound(tensor.BeginByte());
         at != parts_.end() && at->second.begin < tensor.EndByte(); ++at) {
      ids.insert(at->second.node);
    }
  }

  void Write(const RecordedTensor& tensor, std::uint64_t node) {
    const std::int64_t begin = tensor.BeginByte();
    const std::int64_t end = tensor.EndByte();
    if (begin >= end) return;
    for (auto at = parts_.upper_bound(begin); at != parts_.end() && at->second.begin < end;) {
      if (at->second.begin < begin) parts_.emplace(begin, at->second);
      if (at->first > end) {
        at->second.begin = end;
        break;
      }
      at = parts_.erase(at);
    }
    parts_[end] = {begin, node};
  }

 private:
  struct Part {
    std::int64_t begin = 0;
    std::uint64_t node = 0;
  };

  std::map<std::int64_t, Part> parts_;  // By end offset in bytes. Parts do not overlap.
};

std::int64_t Whole(double count) { return std::llround(std::clamp(count, 1.0, 4e18)); }

class GraphMaker {
 public:
  GraphMaker(const Plan& plan, const Durations& durations, const Pricer& pricer)
      : plan_(plan),
        durations_(durations),
        pricer_(pricer),
        writers_(plan.storages.size()),
        streams_(plan.streams.count),
        launches_(plan.comms.collectives.size()) {
    graph_.calls.resize(launches_.size());
  }

  RankGraph Make() && {
    const StreamStep on_the_only_stream;
    std::map<StepIndex, Ids> events;
    for (StepIndex index = 0; index < std::ssize(plan_.steps); ++index) {
      const Step& step = plan_.steps[index];
      const StreamStep& use =
          plan_.streams.steps.empty() ? on_the_only_stream : plan_.streams.steps[index];
      Ids& stream = streams_[use.stream];
      for (const StepIndex awaited : use.waits) {
        stream.insert(events[awaited].begin(), events[awaited].end());
      }
      if (step.kind == Step::Kind::kCollective) {
        launches_[step.call] = &step;
        graph_.calls[step.call] = Add({.type = NodeType::kCollective}, step, stream);
      } else if (step.kind == Step::Kind::kWait) {
        for (const std::uint64_t implied : graph_.nodes[graph_.calls[step.call]].dependencies) {
          stream.erase(implied);
        }
        stream.insert(graph_.calls[step.call]);
        NoteWrites(*launches_[step.call], graph_.calls[step.call]);
      } else if (std::optional<Node> node = Describe(step)) {
        stream = {Add(*std::move(node), step, stream)};
        NoteWrites(step, *stream.begin());
      }
      if (use.is_awaited) events[index] = stream;
    }
    for (const auto& [node, reason] : plan_.reasons) {
      ++graph_.stood_in[std::string(plan_.nodes()[node].name)];
    }
    return std::move(graph_);
  }

 private:
  std::optional<Node> Describe(const Step& step) {
    std::vector<Kernel> kernels;
    for (const OperatorKernels& op : KernelsOf(*plan_.program, step.node)) {
      kernels.insert(kernels.end(), op.kernels.begin(), op.kernels.end());
    }
    if (kernels.empty() && step.kind == Step::Kind::kOperator) {
      ++graph_.views;
      return std::nullopt;
    }
    double bytes = 0;
    double other_operations = 0;
    for (const Kernel& kernel : kernels) {
      bytes += kernel.bytes_read + kernel.bytes_written;
      other_operations += kernel.vector_steps + kernel.scalar_steps;
    }
    const et::Node& op = plan_.NodeOf(step);
    const auto measured = durations_.us.find(op.id);
    ++(measured != durations_.us.end() ? graph_.measured : graph_.estimated);
    // Chakra stores whole microseconds, so carry each node's rounding error over to the next node.
    owed_us_ += measured != durations_.us.end() ? measured->second
                                                : pricer_(kernels).total_us(pricer_.is_gpu);
    const double whole_us = std::round(std::clamp(owed_us_, 0.0, 1e15));
    owed_us_ -= whole_us;
    const std::int64_t flops = CountFlops(*plan_.program, step.node);
    // Mark the node as a GPU node, because ASTRA-sim's statistics throw on a CPU node. Its roofline
    // model divides by num_ops and tensor_size, so keep both at least 1.
    return Node{
        .name = std::string(op.name),
        .type = NodeType::kCompute,
        .duration_us = static_cast<std::uint64_t>(whole_us),
        .attributes = {{MakeAttribute("is_cpu_op", 0),
                        MakeAttribute("num_ops", flops > 0 ? flops : Whole(other_operations)),
                        MakeAttribute("tensor_size", Whole(bytes))}}};
  }

  std::uint64_t Add(Node node, const Step& step, Ids after) {
    ForEachTouch(step, [&](ValueIndex value, bool /*writes*/) {
      writers_[plan_.StorageOf(value)].AddTo(after, *plan_.values[value].tensor);
    });
    node.id = graph_.nodes.size();
    node.dependencies.assign(after.begin(), after.end());
    return graph_.nodes.emplace_back(std::move(node)).id;
  }

  void NoteWrites(const Step& step, std::uint64_t node) {
    const auto write = [&](ValueIndex value, bool writes = true) {
      if (value != kNone && writes) {
        writers_[plan_.StorageOf(value)].Write(*plan_.values[value].tensor, node);
      }
    };
    ForEachTouch(step, write);
    if (step.call != kNone) return;
    for (const ValueIndex output : step.outputs) write(output);
  }

  const Plan& plan_;
  const Durations& durations_;
  const Pricer& pricer_;
  std::vector<Writers> writers_;
  std::vector<Ids> streams_;  // For each stream, the dependencies of its next node.
  std::vector<const Step*> launches_;
  double owed_us_ = 0;
  RankGraph graph_;
};

}  // namespace

RankGraph MakeRankGraph(const Plan& plan, const Durations& durations, const Pricer& pricer) {
  return GraphMaker(plan, durations, pricer).Make();
}

}  // namespace et::chakra
