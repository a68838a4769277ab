#include "et/comm/edits.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/comm/exchanges.h"
#include "et/comm/shrink.h"

namespace et {
namespace {

// Calls `visit` with each call of each rank, the index of its exchange, the rank and its number.
template <typename Visitor>
void ForEachCall(EditedComms& job, const Visitor& visit) {
  const Exchanges exchanges(job.ranks, job.match);
  for (int rank = 0; rank < exchanges.size(); ++rank) {
    int number = 0;
    job.ranks[rank].collectives.EditEach([&](Collective& call) {
      visit(call, exchanges.IndexOf({rank, number}), rank, number);
      ++number;
    });
  }
}

void Keep(EditedComms& job, std::size_t rank, const std::vector<bool>& stays) {
  std::vector<Collective> calls;
  const std::vector<Assignment> places = std::exchange(job.match.ranks[rank], {});
  std::vector<int> kept_before = {0};
  for (const bool is_kept : stays) {
    kept_before.push_back(kept_before.back() + (is_kept ? 1 : 0));
  }
  for (std::size_t number = 0; number < stays.size(); ++number) {
    if (!stays[number]) continue;
    Collective& call = calls.emplace_back(job.ranks[rank].collectives[number]);
    call.waited_after = kept_before.at(call.waited_after);
    job.match.ranks[rank].push_back(places[number]);
  }
  job.ranks[rank].collectives = calls;
  std::size_t next = 0;
  for (std::vector<bool>::reference is_kept : job.kept[rank]) {
    is_kept = is_kept && stays[next++];
  }
}

void LeaveOut(EditedComms& job, const CommEdits& edits) {
  std::map<int, bool> is_dropped;
  ForEachCall(job,
              [&](const Collective& call, const auto& exchange, std::size_t, std::size_t number) {
                is_dropped[exchange] |=
                    (edits.allowed && std::ranges::count(*edits.allowed, call.kind) == 0) ||
                    (edits.most_calls > 0 && std::cmp_greater_equal(number, edits.most_calls));
              });
  std::vector<std::vector<bool>> stays(job.ranks.size());
  ForEachCall(job, [&](const Collective&, const auto& exchange, std::size_t rank, std::size_t) {
    stays[rank].push_back(!is_dropped[exchange]);
  });
  for (std::size_t rank = 0; rank < job.ranks.size(); ++rank) Keep(job, rank, stays[rank]);
}

void EvenSplits(EditedComms& job) {
  std::map<int, std::pair<std::int64_t, std::int64_t>> sent_and_senders;
  ForEachCall(job, [&](const Collective& call, const auto& exchange, std::size_t, std::size_t) {
    auto& [sent, senders] = sent_and_senders[exchange];
    sent = SaturatingAdd(sent, Sum(call.in_numel));
    ++senders;
  });
  ForEachCall(
      job, [&](Collective& call, const auto& exchange, std::size_t rank, std::size_t number) {
        if (call.kind != CollectiveKind::kAllToAllSingle) return;
        const std::int64_t members = job.match.ranks[rank][number].membership.group_size;
        const auto [sent, senders] = sent_and_senders[exchange];
        const std::int64_t share = SaturatingAdd(sent, senders * members / 2) / (senders * members);
        call.in_splits = call.out_splits = std::vector(members, share);
        call.in_numel = call.out_numel = {call.in_rows = call.out_rows = share * members};
      });
}

// Shrinking also names each call's group, so matching again cannot choose other ones.
Result<EditedComms> Rematch(const EditedComms& job, int world_size, const std::string& fault) {
  ShrunkJob shrunk = Shrink(job.ranks, job.match, world_size);
  JobMatch match = MatchJob(shrunk.ranks);
  if (!match.is_runnable) return TraceError(fault + ": " + match.findings.begin()->message);
  return EditedComms{std::move(shrunk.ranks), std::move(match), std::move(shrunk.kept)};
}

}  // namespace

Result<EditedComms> EditComms(std::vector<CallLog> ranks, JobMatch match, const CommEdits& edits) {
  EditedComms job{std::move(ranks), std::move(match)};
  for (std::size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (job.match.ranks[rank].empty()) job.ranks[rank].collectives = {};  // With compute alone.
    job.kept.emplace_back(job.match.ranks[rank].size(), true);
  }
  if (edits.world_size && *edits.world_size < std::ssize(job.ranks)) {
    Result<EditedComms> shrunk = Rematch(job, *edits.world_size, "the shrunk job does not match");
    if (!shrunk.ok()) return shrunk;
    job = *std::move(shrunk);
  }
  if (edits.allowed || edits.most_calls > 0) LeaveOut(job, edits);
  if (edits.evens_splits) EvenSplits(job);
  if (edits.blocks && std::ssize(job.ranks) == job.match.world_size) {
    ForEachCall(job, [](Collective& call, const auto&, std::size_t, std::size_t number) {
      if (!IsTransfer(call.kind)) call.waited_after = static_cast<int>(number) + 1;
    });
    const auto checked =
        Rematch(job, job.match.world_size, "these collectives cannot run one at a time");
    if (!checked.ok()) return checked.error();
  }
  return job;
}

}  // namespace et
