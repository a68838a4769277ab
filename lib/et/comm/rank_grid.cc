#include "et/comm/rank_grid.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace et {

void RankGrid::AddStride(int stride) {
  const auto above = strides_.upper_bound(stride);
  if (stride < 1 || above == strides_.end()) return;
  if (*above % stride == 0 && stride % *std::prev(above) == 0) strides_.insert(stride);
}

// A group may span several axes. Each pass finds the innermost axis that is left, and removes it.
void RankGrid::AddGroup(std::vector<int> members) {
  std::ranges::sort(members);
  while (members.size() > 1) {
    const int stride = members[1] - members[0];
    std::size_t run = 2;
    while (run < members.size() && members[run] - members[run - 1] == stride) ++run;
    AddStride(stride);
    AddStride(stride * static_cast<int>(run));
    std::vector<int> firsts;
    for (std::size_t i = 0; i < members.size(); i += run) firsts.push_back(members[i]);
    members = std::move(firsts);
  }
}

std::set<int> RankGrid::AxesBetween(int first, int second) const {
  std::set<int> axes;
  for (auto axis = strides_.begin(); std::next(axis) != strides_.end(); ++axis) {
    const int span = *std::next(axis);
    if (first % span / *axis != second % span / *axis) axes.insert(*axis);
  }
  return axes;
}

std::vector<int> RankGrid::Move(std::span<const int> members, int from, int to) const {
  std::vector<int> moved(members.size());
  for (auto axis = strides_.begin(); std::next(axis) != strides_.end(); ++axis) {
    const int stride = *axis;
    const int size = *std::next(axis) / stride;
    const int shift = (to / stride % size) - (from / stride % size) + size;
    for (std::size_t i = 0; i < members.size(); ++i) {
      moved[i] += ((members[i] / stride) + shift) % size * stride;
    }
  }
  if (std::ranges::is_sorted(members)) std::ranges::sort(moved);
  return moved;
}

}  // namespace et
