#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

#include "et/ops/comm_ops.h"
#include "et/replicas/operator_tracer.h"

namespace et {
namespace {

// Marks the terms that `roots` are computed from. It does not go on past a term that `stops`.
template <typename Predicate>
std::vector<bool> MarkSources(const Lineage& lineage, std::span<const TermIndex> roots,
                              const Predicate& stops) {
  std::vector<bool> marks(lineage.terms.size());
  for (const TermIndex root : roots) {
    if (root != kNoTerm) marks[root] = true;
  }
  for (auto term = static_cast<TermIndex>(marks.size()); term-- > 0;) {
    if (!marks[term] || stops(lineage.terms[term])) continue;
    for (const TermIndex input : lineage.InputsOf(term)) marks[input] = true;
  }
  return marks;
}

class StepTracer {
 public:
  StepTracer(const Plan& plan, const ReplicaFacts& facts)
      : plan_(plan), program_(*plan.program), facts_(facts), operators_(plan, values_) {}

  RankLineage Trace() && {
    AddParameters();
    TraceStep();
    FinishUpdates();
    AddBranches();
    FindUsesOfCalls();
    FindUsesOfParameters();
    lineage_.same_calls = Counterparts(call_sites_);
    lineage_.same_readings = Counterparts(operators_.reading_sites());
    const ReplicaNotes& notes = facts_.notes;
    return {std::make_shared<const Lineage>(std::move(lineage_)),
            operators_.readings(),
            {notes.key, notes.is_first_step, notes.rank_sets, notes.parameters, notes.later},
            program_.times.is_on_gpu && !program_.is_dry_run,
            program_.is_dry_run};
  }

 private:
  std::span<const ParameterNote> parameters() const { return facts_.notes.parameters; }

  // Parameter i gets term i.
  void AddParameters() {
    for (const ParameterNote& note : parameters()) {
      const TermIndex term = values_.Add(Term::Kind::kParameter, {}, 0,
                                         static_cast<std::int32_t>(lineage_.parameters.size()));
      const std::int32_t name = values_.NumberOf(note.name);
      lineage_.parameters.push_back({name, note.after.values.end - note.after.values.begin});
      values_.holdings().Write(note.before.values,
                               {term, term, std::hash<std::string>()(note.name), name});
      for (const ByteRange& range : {note.before.values, note.after.values}) {
        if (!range.empty()) values_.holdings()[range.storage].has_parameters = true;
      }
    }
  }

  void Run(const Step& step) {
    if (step.kind == Step::Kind::kCollective) {
      TraceCall(step);
    } else if (step.kind != Step::Kind::kWait) {
      operators_.Trace(step.node, step.accesses);
    }
  }

  // Terms only grow, so a parameter was written between two moments if its latest term rose.
  std::vector<TermIndex> LatestTerms(ParameterNote::Memory ParameterNote::* moment) {
    std::vector<TermIndex> latest;
    for (const ParameterNote& note : parameters()) {
      TermIndex& term = latest.emplace_back(kNoTerm);
      for (const Holdings::Piece& piece : values_.holdings().At((note.*moment).values)) {
        term = std::max(term, piece.holding.whole);
      }
    }
    return latest;
  }

  // The call may still be writing the parameter when the step ends.
  bool IsResultOfCall(TermIndex weight) const {
    const auto is_call = [&](TermIndex term) {
      return lineage_.terms[term].kind == Term::Kind::kCall;
    };
    return weight != kNoTerm && std::ranges::any_of(lineage_.InputsOf(weight), is_call);
  }

  bool IsMadeOnlyOf(TermIndex source, TermIndex term) const {
    std::set<TermIndex> open = {term};  // Inputs come first, so the last term is never met again.
    while (!open.empty() && *open.rbegin() > source) {
      const TermIndex last = open.extract(std::prev(open.end())).value();
      if (lineage_.terms[last].kind != Term::Kind::kAny) return false;
      std::ranges::copy(lineage_.InputsOf(last), std::inserter(open, open.end()));
    }
    return open == std::set{source};
  }

  void TraceStep() {
    std::optional<std::vector<TermIndex>> at_backward;
    for (const Step& step : plan_.steps) {
      if (step.kind == Step::Kind::kWait) continue;
      if (operators_.PhaseOf(step.node) == OperatorTracer::Phase::kBackward) {
        if (!at_backward) at_backward = LatestTerms(&ParameterNote::before);
        calls_before_backward_ = lineage_.calls.size();
      }
      const std::int64_t writes = values_.parameter_writes();
      operators_.MeasureUpTo(step.node);
      Run(step);
      if (!at_backward && values_.parameter_writes() > writes) {
        finishing_steps_ = &step - plan_.steps.data() + 1;
      }
    }
    if (!at_backward) finishing_steps_ = 0;
    const std::vector<TermIndex> at_end = LatestTerms(&ParameterNote::after);
    for (std::size_t i = 0; at_backward && i < at_end.size(); ++i) {
      const TermIndex early = (*at_backward)[i];
      const bool is_written_twice = early >= std::ssize(at_end) && at_end[i] > early;
      const bool is_arriving = IsResultOfCall(at_end[i]);
      lineage_.parameters[i].is_settled = !is_written_twice && !is_arriving;
      lineage_.parameters[i].is_adjusted =
          is_written_twice && !is_arriving && IsMadeOnlyOf(static_cast<TermIndex>(i), early);
    }
  }

  // A step ends with its first optimizer's. What follows that, such as a second optimizer or ZeRO's
  // all-gather, is at the start of the recording, so it is traced again after the end.
  void FinishUpdates() {
    std::vector<std::pair<ByteRange, Holding>> moves;
    for (const ParameterNote& note : parameters()) {
      for (const auto part : {&ParameterNote::Memory::values, &ParameterNote::Memory::gradient}) {
        const ByteRange& to = note.before.*part;
        if (to != note.after.*part) moves.emplace_back(to, values_.Read(note.after.*part));
      }
    }
    for (const auto& [range, holding] : moves) values_.holdings().Write(range, holding);
    operators_.StopReading();
    is_next_step_ = true;
    for (const Step& step : std::span(plan_.steps).first(finishing_steps_)) Run(step);
    const std::vector<TermIndex> latest = LatestTerms(&ParameterNote::before);
    for (std::size_t i = 0; i < latest.size(); ++i) {
      if (latest[i] < std::ssize(latest)) continue;
      lineage_.parameters[i].updated = values_.Read(parameters()[i].before.values).whole;
    }
  }

  TensorList TensorsAt(const ValueList& values) const {
    TensorList tensors;
    for (const ValueIndex value : values) {
      if (value != kNone) tensors.push_back(plan_.values[value].tensor);
    }
    return tensors;
  }

  bool IsFunctional(NodeIndex node) const {
    for (int level = 0; level < 3 && node != kNoNode; ++level, node = program_.tree.parent(node)) {
      if (IsFunctionalCollective(program_.nodes[node])) return true;
    }
    return false;
  }

  // Whether it is an activation or the gradient of one, and not a weight or a finished gradient.
  bool IsActivation(TermIndex term) const {
    return values_.Has(term, Term::kFromLayer) &&
           (!values_.Has(term, Term::kFromGradient) || values_.site().is_in_backward);
  }

  Holding ResultOf(Holding sent, unsigned flags = 0) {
    const auto call = static_cast<std::int32_t>(lineage_.calls.size() - 1);
    const bool is_packed = sent.part != sent.whole;
    sent.whole = values_.Add(Term::Kind::kCall, {&sent.whole, 1}, flags, call);
    sent.part = is_packed
                    ? values_.Add(Term::Kind::kCall, {&sent.part, 1}, flags | Term::kIsPart, call)
                    : sent.whole;
    return sent;
  }

  void TraceCall(const Step& step) {
    const Collective& collective = plan_.comms.collectives[step.call];
    const CollectiveKind kind = collective.kind;
    const bool is_in_backward = operators_.PhaseOf(step.node) == OperatorTracer::Phase::kBackward;
    values_.Enter(values_.NumberOf(ToString(kind)), program_.Locate(step.node), is_in_backward,
                  /*is_layer=*/false);
    call_sites_.push_back(HashOf(values_.site().hash, is_next_step_));
    TracedCall& call =
        lineage_.calls.emplace_back(TracedCall{.call = step.call,
                                               .place = values_.site().place,
                                               .is_next_steps = is_next_step_,
                                               .is_in_backward = is_in_backward,
                                               .is_functional = IsFunctional(step.node)});
    sends_activations_.push_back(false);
    if (IsBarrier(kind)) return;
    const TensorList inputs = TensorsAt(step.inputs);
    std::vector<Holding> sent;
    for (const RecordedTensor* input : inputs) sent.push_back(values_.Read(*input));
    call.sent = values_.Pack(sent);
    const Route route = Describe(kind).outputs;
    const bool gathers =
        !Reduces(kind) && Describe(kind).inputs.part == Route::Part::kWhole && !IsInPlace(kind);
    const bool is_activation = IsActivation(call.sent.whole);
    sends_activations_.back() = is_activation && Sum(collective.in_numel) > kMostMetrics;
    std::int64_t offset = 0;
    for (const RecordedTensor* input : inputs) {
      // Ranks gather different things on purpose when each owns some of the parameters.
      if (!Reduces(kind) && !(gathers && is_activation)) break;
      std::vector<Holdings::Piece> pieces = values_.PiecesOf(*input);
      for (auto& [begin, end, holding] : pieces) {
        // A rank may fill the others' places with constants, which have no maker.
        if (holding.whole != kNoTerm && holding.maker != kNone) {
          call.pieces.push_back({SaturatingAdd(offset, begin), holding});
        }
        if (IsAllReduce(kind)) holding = ResultOf(holding);
      }
      if (IsAllReduce(kind)) values_.WritePieces(*input, 0, pieces);
      offset = SaturatingAdd(offset, input->layout->numel);
    }
    if (IsAllReduce(kind) || route.members == Route::Members::kNone) return;
    // A rank may use its own gradient in place of the copy that it has gathered.
    if (gathers && !is_activation && values_.Has(call.sent.whole, Term::kFromGradient)) {
      for (const RecordedTensor* input : inputs) {
        values_.Write(BytesOf(*input), ResultOf(values_.Read(*input), Term::kIsSent));
      }
    }
    Holding result = call.sent;
    const bool is_received = route.members == Route::Members::kRoot || IsTransfer(kind);
    // A rank's own shard of a flat buffer says nothing about the other shards.
    if (is_received || (gathers && !is_activation)) result = {.recipe = values_.site().hash};
    result = ResultOf(result, IsTransfer(kind) ? Term::kFromLayer : 0);
    if (is_received) {
      result.part = values_.Add(Term::Kind::kCall, {}, lineage_.terms.back().flags | Term::kIsPart,
                                lineage_.terms.back().item);
    }
    const TensorList outputs = TensorsAt(step.outputs);
    if (outputs.size() > 1 && !gathers) result.whole = result.part;
    for (const RecordedTensor* output : outputs) values_.Write(BytesOf(*output), result);
  }

  void AddBranches() {
    if (facts_.notes.branches.empty()) return;
    std::unordered_map<NodeIndex, int> calls;
    for (const Step& step : plan_.steps) {
      if (step.kind != Step::Kind::kCollective) continue;
      calls[step.node] = step.call;
      calls.try_emplace(program_.tree.parent(step.node), step.call);
    }
    for (const BranchNote& note : facts_.notes.branches) {
      const TermIndex value = operators_.ValueReadIn(facts_.NodeOf(note.read)).whole;
      const auto call = calls.find(facts_.NodeOf(note.call));
      if (value == kNoTerm || (note.call != 0 && call == calls.end())) continue;
      lineage_.branches.push_back(
          {value, note.call != 0 ? call->second : kNone, values_.NumberOf(&note.place)});
    }
  }

  void FindUsesOfCalls() {
    std::vector<TracedCall>& calls = lineage_.calls;
    const std::vector<bool> feeds_layer =
        MarkSources(lineage_, operators_.layer_inputs(),
                    [](const Term& term) { return term.Has(Term::kIsWeight); });
    for (std::size_t term = 0; term < feeds_layer.size(); ++term) {
      const Term& own = lineage_.terms[term];
      if (feeds_layer[term] && own.kind == Term::Kind::kCall) calls[own.item].feeds_layer = true;
    }
    std::vector<TermIndex> uses = operators_.layer_inputs();
    std::ranges::copy(operators_.other_uses(), std::back_inserter(uses));
    for (const TracedParameter& parameter : lineage_.parameters) uses.push_back(parameter.updated);
    for (std::size_t i = 0; i < calls.size(); ++i) {
      TracedCall& call = calls[i];
      const CollectiveKind kind = KindOf(call);
      const bool is_fed = IsTransfer(kind) || values_.Has(call.sent.whole, Term::kFromLayer);
      call.is_model_parallel = (call.feeds_layer && is_fed) || IsAllToAll(kind) ||
                               (i < calls_before_backward_ && sends_activations_[i]);
      if (!IsAllReduce(kind)) uses.push_back(call.sent.whole);
    }
    FindRepeatedReductions(uses);
  }

  CollectiveKind KindOf(const TracedCall& call) const {
    return plan_.comms.collectives[call.call].kind;
  }

  void FindRepeatedReductions(std::span<const TermIndex> uses) {
    std::vector<TracedCall>& calls = lineage_.calls;
    const auto is_call = [](const Term& term) { return term.kind == Term::Kind::kCall; };
    const std::vector<bool> is_used = MarkSources(lineage_, uses, is_call);
    std::vector<int> next_call(lineage_.terms.size(), kNone);
    std::vector<bool> is_needed(calls.size());
    for (auto index = static_cast<TermIndex>(next_call.size()); index-- > 0;) {
      const Term& term = lineage_.terms[index];
      if (is_call(term)) {
        is_needed[term.item] = is_needed[term.item] || is_used[index] || next_call[index] == kNone;
        calls[term.item].reduced_again_by = next_call[index];
      }
      const int next = is_call(term) ? term.item : next_call[index];
      for (const TermIndex input : lineage_.InputsOf(index)) {
        if (next != kNone) next_call[input] = next;
      }
    }
    for (std::size_t i = 0; i < calls.size(); ++i) {
      TracedCall& call = calls[i];
      if (is_needed[i] || call.reduced_again_by == kNone || !IsAllReduce(KindOf(call)) ||
          !IsAllReduce(KindOf(calls[call.reduced_again_by])) || call.is_in_backward ||
          calls[call.reduced_again_by].is_in_backward ||
          !values_.Has(call.sent.whole, Term::kFromGradient) ||
          values_.Has(call.sent.whole, Term::kIsScalar)) {
        call.reduced_again_by = kNone;
      }
    }
  }

  void FindUsesOfParameters() {
    std::vector<TracedParameter>& all = lineage_.parameters;
    std::vector<TermIndex> gathered;
    for (const TracedCall& call : lineage_.calls) {
      if (!Reduces(KindOf(call)) && !values_.Has(call.sent.whole, Term::kFromLayer)) {
        gathered.push_back(call.sent.whole);
      }
    }
    const std::vector<bool> is_gathered = MarkSources(
        lineage_, gathered, [](const Term& term) { return term.Has(Term::kFromLayer); });
    std::vector<TermIndex> first_uses(all.size(), std::numeric_limits<TermIndex>::max());
    for (auto term = static_cast<TermIndex>(lineage_.terms.size()); term-- > 0;) {
      for (const TermIndex input : lineage_.InputsOf(term)) {
        if (input >= std::ssize(all)) continue;
        all[input].place = lineage_.terms[term].place;
        first_uses[input] = term;
      }
    }
    for (std::size_t i = 0; i < all.size(); ++i) all[i].is_gathered = is_gathered[i];
    NumberNamesakes(first_uses);
  }

  // Tells apart parameters with one name, as of a model and its moving average. The notes list them
  // in an order that may differ by rank. The trained one comes first, as a rank may lack the other.
  void NumberNamesakes(std::span<const TermIndex> first_uses) {
    const std::vector<TracedParameter>& all = lineage_.parameters;
    std::vector<std::tuple<bool, bool, TermIndex, std::uint64_t, std::size_t>> order;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const ParameterNote& note = parameters()[i];
      const SourceLocation* const update =
          all[i].updated != kNoTerm ? lineage_.FindPlace(lineage_.terms[all[i].updated].place)
                                    : nullptr;
      order.emplace_back(note.replicas.empty() && note.shards.empty(), note.after.gradient.empty(),
                         first_uses[i], update != nullptr ? HashOfPlace(*update) : 0, i);
    }
    std::ranges::sort(order);
    std::vector<std::uint64_t> sites(all.size());
    std::unordered_map<std::int32_t, int> namesakes;
    for (const auto& entry : order) {
      const std::size_t i = std::get<4>(entry);
      sites[i] = Mix(std::hash<std::string>()(parameters()[i].name), ++namesakes[all[i].name]);
    }
    lineage_.same_parameters = Counterparts(sites);
  }

  // A collective of more elements than this is not one of losses or counts.
  static constexpr std::int64_t kMostMetrics = 16;

  const Plan& plan_;
  const Program& program_;
  const ReplicaFacts& facts_;
  Lineage lineage_;
  ValueTracer values_{lineage_};
  OperatorTracer operators_;
  std::size_t finishing_steps_ = 0;  // Up to the last write to a parameter before a backward pass.
  std::size_t calls_before_backward_ = 0;  // Before the last backward pass ended.
  bool is_next_step_ = false;
  // These two are parallel to Lineage::calls.
  std::vector<std::uint64_t> call_sites_;
  std::vector<bool> sends_activations_;
};

}  // namespace

RankLineage TraceLineage(const Plan& plan) {
  const std::optional<ReplicaFacts>& facts = plan.program->replicas;
  return facts ? StepTracer(plan, *facts).Trace() : RankLineage();
}

}  // namespace et
