#pragma once

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "et/comm/job_match.h"
#include "support/call_lists.h"

namespace et::jobs {

using enum CollectiveKind;

inline constexpr unsigned kSeeds = 150;

// Jobs that are valid by construction: all ranks issue their calls in one global order, and
// waiting later than at once cannot add a deadlock. Even seeds name their groups.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed), names_groups_(seed % 2 == 0) {}

  int Below(std::size_t limit) { return static_cast<int>(random_() % limit); }

  TestJob ValidJob() {
    const int size = 2 + Below(5);
    TestJob job = NewJob(size);
    std::vector<Ranks> groups = {World(size)};
    for (int i = Below(4); i > 0; --i) {
      Ranks members = World(size);
      for (int drop = Below(size - 1); drop > 0; --drop) {
        members.erase(members.begin() + Below(members.size()));
      }
      groups.push_back(members);
    }
    for (std::size_t i = 0; i < groups.size(); ++i) Declare(job, std::to_string(i), groups[i]);
    for (int i = 0; i < 16; ++i) {
      const int group = Below(groups.size());
      AddExchange(job, groups[group], names_groups_ ? std::to_string(group) : "");
    }
    for (UnpackedLog& rank : job) {
      const auto count = static_cast<int>(rank.collectives.size());
      for (int i = 0; i < count; ++i) {
        rank.collectives[i].waited_after = std::min(i + 1 + (Below(2) * Below(3)), count);
      }
    }
    return job;
  }

  // Swaps, drops or resizes one call. The job may still be valid.
  void Disturb(TestJob& job) {
    std::vector<Collective>& calls = job[Below(job.size())].collectives;
    if (calls.size() < 2) return;
    const int at = Below(calls.size() - 1);
    if (const int how = Below(6); how == 0) {
      calls.erase(calls.begin() + at);
    } else if (how == 1) {
      for (std::int64_t& numel : calls[at].in_numel) numel *= 2;
      for (std::int64_t& numel : calls[at].out_numel) numel *= 2;
    } else {
      std::swap(calls[at], calls[at + 1]);
    }
  }

 private:
  void AddExchange(TestJob& job, const Ranks& members, const std::string& name) {
    const auto kind = static_cast<CollectiveKind>(Below(static_cast<int>(kRecvAnySource) + 1));
    const int numel = 1 + Below(3);
    const int from = Below(members.size());
    if (!IsTransfer(kind)) {
      AddCollective(job, members, kind, numel, name, from);
      return;
    }
    const auto to = static_cast<int>((from + 1 + Below(members.size() - 1)) % members.size());
    const int tag = Below(2);
    Append(job, members[from], Transfer(kSend, numel, to, name)).tag = tag;
    Append(job, members[to], Transfer(kind == kSend ? kRecv : kind, numel, from, name)).tag = tag;
  }

  std::mt19937 random_;
  bool names_groups_;
};

// A reference model: ranks post calls into queues, whose heads are matched. It takes the groups and
// peers from a match, but shares no code with the matcher's sequences or its simulation.
class RendezvousModel {
 public:
  // A call of a `buffered` kind ends as soon as it is posted.
  RendezvousModel(const TestJob& job, const JobMatch& match, std::set<CollectiveKind> buffered = {})
      : job_(job), match_(match), buffered_(std::move(buffered)) {
    for (const UnpackedLog& rank : job) done_.emplace_back().reserve(rank.collectives.size());
  }

  bool RunsToTheEnd() {
    for (bool moved = true; moved;) {
      moved = false;
      for (const UnpackedLog& rank : job_) moved = Post(rank.rank) || moved;
    }
    return std::ranges::all_of(job_, [&](const UnpackedLog& rank) {
      return std::ranges::count(done_[rank.rank], true) == std::ssize(rank.collectives);
    });
  }

 private:
  using Queues = std::map<int, std::vector<std::size_t>>;  // Each rank's posted calls.

  bool Post(int rank) {
    const std::vector<Collective>& calls = job_[rank].collectives;
    const std::size_t next = done_[rank].size();
    if (next == calls.size()) return false;
    for (std::size_t i = 0; i < next; ++i) {
      if (!done_[rank][i] && std::cmp_less_equal(calls[i].waited_after, next)) return false;
    }
    done_[rank].push_back(buffered_.contains(calls[next].kind));
    const Assignment& place = match_.ranks[rank][next];
    Ranks parties = match_.MembersOf(place);
    const bool is_transfer = IsTransfer(calls[next].kind);
    if (is_transfer) parties = {parties.at(place.peer.value_or(-1)), rank};
    if (calls[next].kind == kSend) std::swap(parties[0], parties[1]);
    Queues& queues = channels_[{place.group, is_transfer, parties, calls[next].tag}];
    queues[rank].push_back(next);
    Meet(parties, queues);
    return true;
  }

  void Meet(const Ranks& parties, Queues& queues) {
    if (std::ranges::any_of(parties, [&](int rank) { return queues[rank].empty(); })) return;
    const auto head = [&](std::size_t party) -> const Collective& {
      return job_[parties[party]].collectives[queues[parties[party]].front()];
    };
    for (std::size_t from = 0; from < parties.size(); ++from) {
      for (std::size_t to = 0; to < parties.size(); ++to) {
        if (!Agree(head(from), head(to), from, to)) return;
      }
    }
    for (const int rank : parties) {
      done_[rank][queues[rank].front()] = true;
      queues[rank].erase(queues[rank].begin());
    }
  }

  static bool Agree(const Collective& a, const Collective& b, std::size_t from, std::size_t to) {
    if (a.dtype != b.dtype || a.root != b.root) return false;
    if (a.kind != b.kind && !IsTransfer(a.kind)) return false;
    if (a.kind == kAllToAll) return a.in_numel.at(to) == b.out_numel.at(from);
    if (a.kind == kAllToAllSingle) {
      return a.in_splits.at(to) * a.in_numel[0] / std::max<std::int64_t>(a.in_rows, 1) ==
             b.out_splits.at(from) * b.out_numel[0] / std::max<std::int64_t>(b.out_rows, 1);
    }
    return a.kind == kScatter ? a.out_numel == b.out_numel : a.in_numel == b.in_numel;
  }

  const TestJob& job_;
  const JobMatch& match_;
  std::set<CollectiveKind> buffered_;
  std::vector<std::vector<bool>> done_;  // For each call posted.
  std::map<std::tuple<int, bool, Ranks, int>, Queues> channels_;
};

}  // namespace et::jobs
