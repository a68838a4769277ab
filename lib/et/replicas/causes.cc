#include "et/replicas/causes.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "et/replicas/value_tracer.h"

namespace et {
namespace {

// The terms of a parameter's update that have a place, in order.
std::set<TermIndex> TermsOfUpdate(const Lineage& lineage, const TracedParameter& parameter) {
  std::set<TermIndex> terms;
  std::vector<TermIndex> open;
  if (parameter.updated != kNoTerm) open.push_back(parameter.updated);
  while (!open.empty()) {
    const TermIndex index = open.back();
    open.pop_back();
    const Term& term = lineage.terms[index];
    if (term.kind != Term::Kind::kCall && !term.Has(Term::kIsGradient) &&
        terms.insert(index).second) {
      std::ranges::copy(lineage.InputsOf(index), std::back_inserter(open));
    }
  }
  std::erase_if(terms, [&](TermIndex index) { return lineage.terms[index].place == kNone; });
  return terms;
}

}  // namespace

std::int32_t FindPlaceOfOnly(const Lineage& lineage, const TracedParameter& own,
                             const Lineage& others_lineage, const TracedParameter& other) {
  std::unordered_set<std::uint64_t> others;
  for (const TermIndex term : TermsOfUpdate(others_lineage, other)) {
    others.insert(HashOfPlace(others_lineage.places[others_lineage.terms[term].place]));
  }
  for (const TermIndex term : TermsOfUpdate(lineage, own)) {
    const std::int32_t place = lineage.terms[term].place;
    if (!others.contains(HashOfPlace(lineage.places[place]))) return place;
  }
  return kNone;
}

bool CauseFinder::IsData(TermIndex index) const {
  const Term& term = lineage_.terms[index];
  if (term.kind != Term::Kind::kCall) return term.kind == Term::Kind::kInput;
  return IsTransfer(job_.FormOf(rank_, lineage_.calls[term.item]).kind);
}

// A parameter that is no declared shard may differ for the same reason as the one in question.
int CauseFinder::WeightOf(TermIndex index) const {
  if (IsData(index)) return 3;
  const Term& term = lineage_.terms[index];
  const bool may_be_victim = term.kind == Term::Kind::kParameter &&
                             job_.ranks[rank_].notes.parameters[term.item].shards.empty();
  return may_be_victim ? 1 : 2;
}

bool CauseFinder::IsSource(TermIndex index) {
  const Term& term = lineage_.terms[index];
  if (term.kind == Term::Kind::kInput && !term.Has(Term::kFromLayer)) return true;
  if (term.kind == Term::Kind::kCall && job_.TakesPart(peer_, rank_, lineage_.calls[term.item])) {
    return true;
  }
  return std::ranges::none_of(lineage_.InputsOf(index),
                              [&](TermIndex input) { return Differs(input); });
}

CauseFinder::Entry CauseFinder::EntryOf(TermIndex wanted) {
  while (std::ssize(entries_) <= wanted) {
    const auto term = static_cast<TermIndex>(entries_.size());
    Entry best;
    if (Differs(term) && IsSource(term)) {
      best = {WeightOf(term), kNoTerm, term};
    } else if (Differs(term)) {
      for (const TermIndex input : lineage_.InputsOf(term)) {
        Entry entry = entries_[input];
        if (entry.source != kNoTerm && entry.taker == kNoTerm) entry.taker = term;
        best = std::max(best, entry);
      }
    }
    entries_.push_back(best);
  }
  return entries_[wanted];
}

// Walks back from the update as far as the backward pass. A scalar ends the walk, since it may be
// computed from the gradients of all parameters.
DriftCause CauseFinder::Of(const TracedParameter& parameter) {
  using enum DriftCause::Kind;
  DriftCause cause{.place = parameter.place};
  std::vector<TermIndex> gradients;
  TermIndex direct = kNoTerm;
  std::optional<std::pair<TermIndex, TermIndex>>
      scaling;  // The first term with one, and the scalar.
  std::unordered_set<TermIndex> seen;
  std::vector<std::pair<TermIndex, TermIndex>> open;  // Each term after the one that takes it.
  if (parameter.updated != kNoTerm) open.emplace_back(parameter.updated, parameter.updated);
  const bool has_one_element = parameter.bytes <= 4;
  while (!open.empty()) {
    const auto [taker, index] = open.back();
    open.pop_back();
    const Term& term = lineage_.terms[index];
    if (!seen.insert(index).second || term.kind == Term::Kind::kParameter) continue;
    const TracedCall* const call =
        term.kind == Term::Kind::kCall ? &lineage_.calls[term.item] : nullptr;
    if (term.Has(Term::kIsGradient)) {
      if (Differs(index)) gradients.push_back(index);
    } else if (term.Has(Term::kIsScalar) && !has_one_element) {
      if (Differs(index) && (!scaling || taker < scaling->first)) scaling = {taker, index};
    } else if (Differs(index) && IsSource(index)) {
      direct = std::max(direct, index);
    } else if (call != nullptr && job_.TakesPart(peer_, rank_, *call)) {
      cause.reduction = call;
    } else {
      for (const TermIndex input : lineage_.InputsOf(index)) open.emplace_back(index, input);
    }
  }
  const auto blame = [&](DriftCause::Kind kind, TermIndex at, TermIndex term) {
    const Entry entry = EntryOf(term);
    cause.kind = kind;
    cause.place = lineage_.terms[at].place;
    cause.source = entry.source;
    cause.source_place = lineage_.terms[entry.taker != kNoTerm ? entry.taker : term].place;
    cause.is_of_data = IsData(entry.source);
  };
  if (!Differs(parameter.updated)) return cause;
  if (!gradients.empty()) {
    blame(kGradient, std::ranges::max(gradients), std::ranges::max(gradients));
  } else if (direct != kNoTerm) {
    blame(kDirect, direct, direct);
  } else if (scaling) {
    blame(kScale, scaling->first, scaling->second);
  }
  // A tied weight gets a gradient from each of its uses, in each backward pass.
  cause.local_gradients = static_cast<int>(std::ranges::count_if(
      gradients, [&](TermIndex term) { return lineage_.terms[term].place == cause.place; }));
  return cause;
}

}  // namespace et
