#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "et/base/text.h"
#include "et/replicas/drift.h"
#include "et/rules/families.h"

namespace et {
namespace {

class DriftWording {
 public:
  DriftWording(const TracedJob& job, const ReplicaGroup& group)
      : job_(job), group_(group), rank_(group.ranks.front()), lineage_(job[rank_]) {}

  const std::string& NameOf(int parameter) const {
    return lineage_.names[lineage_.parameters[parameter].name];
  }

  Finding FindingOf(const Drift& drift) const {
    if (drift.is_unproven) return UnprovenFinding(drift);
    std::int32_t place = kNone;
    const std::string& name = NameOf(drift.parameters.front());
    Finding finding{.rule = group_.is_declared ? Rule::kReplicasDrift : Rule::kUnsyncedParameter,
                    .message = fmt::format("{} {}: `{}` {}{}",
                                           group_.is_declared ? "the replicas drift apart on"
                                                              : "a parameter is not kept equal on",
                                           ListRanks(group_.ranks), name, Explain(drift, place),
                                           OthersText(std::span(drift.parameters).subspan(1))),
                    .involves = {{.rank = rank_}, {.rank = drift.peer}},
                    .subject = name,
                    .advice = AdviceOn(drift)};
    if (place != kNone) finding.source = lineage_.places[place];
    return finding;
  }

 private:
  Finding UnprovenFinding(const Drift& drift) const {
    const std::string& name = NameOf(drift.parameters.front());
    const SourceLocation* const place = job_[drift.changing_rank].FindPlace(drift.cause.place);
    const std::string change =
        place != nullptr
            ? fmt::format("rank {} changes `{}` or its gradient{}, and rank {} does not",
                          drift.changing_rank, name, AtLocation(place),
                          drift.changing_rank == rank_ ? drift.peer : rank_)
            : fmt::format("ranks {} and {} have changed `{}` in different ways by the end of {}",
                          rank_, drift.peer, name,
                          drift.later_step != 0 ? fmt::format("step {}", drift.later_step)
                                                : "the recorded step");
    Finding finding{
        .rule = group_.is_declared ? Rule::kReplicasMayDrift : Rule::kUnsyncedParameter,
        .message = fmt::format("the replicas on {} may drift apart: {}{}", ListRanks(group_.ranks),
                               change, OthersText(std::span(drift.parameters).subspan(1))),
        .involves = {{.rank = rank_}, {.rank = drift.peer}},
        .subject = name,
        .advice = group_.is_declared ? "" : AdviceOn({})};
    if (place != nullptr) finding.source = *place;
    return finding;
  }

  const Term* SourceOf(const DriftCause& cause) const {
    return cause.source != kNoTerm ? &lineage_.terms[cause.source] : nullptr;
  }
  std::string At(std::int32_t place) const {
    const std::string text = AtLocation(lineage_.FindPlace(place));
    return text.empty() ? "" : "," + text;
  }

  std::string SourceText(const Term& source) const {
    switch (source.kind) {
      case Term::Kind::kParameter:
        return fmt::format("each rank's own `{}`", NameOf(source.item));
      case Term::Kind::kCall:
        return fmt::format("each rank's own result of {}{}",
                           ToString(job_.FormOf(rank_, lineage_.calls[source.item]).kind),
                           AtLocation(lineage_.FindPlace(source.place)));
      case Term::Kind::kRandom:
        return "random numbers from generators in different states";
      case Term::Kind::kNumber:
        return "a Python number that differs by rank";
      case Term::Kind::kSlice:
        return "each rank's own slice of a tensor";
      default:
        return "an input that differs by rank";
    }
  }

  // Returns what is wrong with one parameter, and sets `place` to the line to look at.
  std::string Explain(const Drift& drift, std::int32_t& place) const {
    const DriftCause& cause = drift.cause;
    const Term* const source = SourceOf(cause);
    place = cause.place;
    if (drift.later_step != 0) {
      place = kNone;
      return fmt::format(
          "is equal after the recorded step, but differs between ranks {} and {} after step {}",
          rank_, drift.peer, drift.later_step);
    }
    if (source == nullptr) {
      return fmt::format(
          "differs between ranks {} and {}, and no gradient of this step explains that, so it "
          "started out different or was changed on only some ranks",
          rank_, drift.peer);
    }
    if (cause.kind == DriftCause::Kind::kDirect) {
      return fmt::format("is updated with {}{}", SourceText(*source), At(place));
    }
    if (cause.kind == DriftCause::Kind::kScale) {
      return "is updated with a factor that each rank computes from its own values" + At(place);
    }
    if (cause.reduction != nullptr) {
      return fmt::format("gets {} after its last {}{}",
                         Counted(cause.local_gradients, "local gradient"),
                         ToString(job_.FormOf(rank_, *cause.reduction).kind), At(place));
    }
    if (cause.is_of_data) return "gets a gradient that is never reduced over them" + At(place);
    place = cause.source_place;
    return fmt::format("gets a gradient that is not reduced over them, though it depends on {}{}",
                       SourceText(*source), At(place));
  }

  // Empty where the rule's own remedy fits.
  std::string AdviceOn(const Drift& drift) const {
    if (drift.later_step != 0) {
      return fmt::format("Record that step with et_record --skip {}, to find the line.",
                         drift.later_step - 1);
    }
    const Term* const source = SourceOf(drift.cause);
    if (source == nullptr) {
      return "Initialize it from one seed or broadcast it, and make each change to it or to its "
             "gradient, such as clipping or loading, on all of those ranks.";
    }
    return source->kind == Term::Kind::kNumber
               ? "Compute that number, such as a learning rate, from values that those ranks share."
               : "";
  }

  std::string OthersText(std::span<const int> parameters) const {
    constexpr std::size_t kNamed = 4;
    std::vector<std::string> names;
    for (const int parameter : parameters.first(std::min(parameters.size(), kNamed))) {
      names.push_back(fmt::format("`{}`", NameOf(parameter)));
    }
    if (parameters.size() > kNamed) {
      names.push_back(fmt::format("{} more", parameters.size() - kNamed));
    }
    return names.empty() ? "" : fmt::format("; likewise {}", fmt::join(names, ", "));
  }

  const TracedJob& job_;
  const ReplicaGroup& group_;
  int rank_;
  const Lineage& lineage_;
};

Finding UntiedFinding(const TracedJob& job, const TiedWeights& tie) {
  const TracedParameter& embedding = job[tie.rank].parameters[tie.parameter];
  const std::string& name = job[tie.rank].names[embedding.name];
  Finding finding{
      .rule = Rule::kUnsyncedParameter,
      .message = fmt::format(
          "`{}` of rank {} and `{}` of rank {} started out equal, as tied weights "
          "do, but differ after the step",
          name, tie.rank, job.ranks[tie.peer].notes.parameters[tie.peers_parameter].name, tie.peer),
      .involves = {{.rank = tie.rank}, {.rank = tie.peer}},
      .subject = name,
      .advice = "All-reduce their gradients between the stages in each step."};
  if (embedding.place != kNone) finding.source = job[tie.rank].places[embedding.place];
  return finding;
}

}  // namespace

void CheckDrift(const TracedJob& job, Findings& findings) {
  const bool has_swaps = findings.Has(Rule::kSwappedContents);
  std::set<std::string> reported;  // A parameter is named for only one of its groups.
  for (ReplicaGroup& group : FindReplicaGroups(job)) {
    const DriftWording wording(job, group);
    std::erase_if(group.parameters,
                  [&](int each) { return reported.contains(wording.NameOf(each)); });
    if (group.parameters.empty()) continue;
    for (const Drift& drift : FindDrifts(job, group, has_swaps)) {
      for (const int parameter : drift.parameters) reported.insert(wording.NameOf(parameter));
      findings.Add(wording.FindingOf(drift));
    }
  }
  for (const TiedWeights& tie : FindUntiedWeights(job)) findings.Add(UntiedFinding(job, tie));
}

}  // namespace et
