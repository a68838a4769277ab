#include "et/match/sequences.h"

#include <algorithm>
#include <utility>

#include "et/base/numbers.h"

namespace et {

SequencePlace SequenceTable::Locate(const Collective& call, const Assignment& assignment,
                                    const JobMatch& match) {
  const bool is_transfer = IsTransfer(call.kind);
  const bool sends = call.kind == CollectiveKind::kSend;
  int from = is_transfer ? assignment.peer.value_or(0) : -1;
  int to = is_transfer ? assignment.membership.position : -1;
  if (sends) std::swap(from, to);
  const auto [entry, is_new] =
      numbers_.try_emplace({assignment.group, from, to, call.tag}, sequences_.size());
  if (is_new) {
    const std::vector<int>& members = match.MembersOf(assignment);
    Sequence& sequence = sequences_.emplace_back(assignment.group, is_transfer);
    sequence.ranks = is_transfer ? std::vector{members[from], members[to]} : members;
    sequence.calls.resize(sequence.ranks.size());
  }
  if (!is_transfer) return {entry->second, assignment.membership.position};
  return {entry->second, sends ? 0 : 1};
}

std::vector<Sequence> BuildSequences(std::span<const RankComms> ranks, const JobMatch& match) {
  SequenceTable table;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const CallList& calls = ranks[rank].collectives;
    // A form nearly always goes where it went the last time.
    std::vector<std::pair<const Assignment*, SequencePlace>> latest(calls.forms().size());
    for (int call = 0; call < std::ssize(calls); ++call) {
      const Assignment& assignment = match.ranks[rank][call];
      auto& [before, place] = latest[calls.FormNumberOf(call)];
      if (before == nullptr || before->group != assignment.group ||
          before->peer != assignment.peer) {
        place = table.Locate(calls.FormOf(call), assignment, match);
        before = &assignment;
      }
      table.sequences()[place.sequence].calls[place.participant].push_back(call);
    }
  }
  return std::move(table.sequences());
}

std::uint64_t MatchKey(const Collective& call) {
  std::uint64_t key = HashOf(IsTransfer(call.kind) ? CollectiveKind::kSend : call.kind, call.dtype,
                             call.root.value_or(-1));
  for (const DType dtype : call.mixed_dtypes) key = Mix(key, HashOf(dtype));
  for (const std::int64_t size : SharedSizes(call)) key = Mix(key, size);
  return key;
}

std::vector<std::uint64_t> MatchKeysOfForms(const CallList& calls) {
  std::vector<std::uint64_t> keys(calls.forms().size());
  std::ranges::transform(calls.forms(), keys.begin(), MatchKey);
  return keys;
}

}  // namespace et
