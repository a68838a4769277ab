#pragma once

#include <set>
#include <span>
#include <vector>

namespace et {

// A job's ranks as a device mesh, whose axes are inferred from the strides of its groups.
class RankGrid {
 public:
  explicit RankGrid(int world_size) : strides_{1, world_size} {}

  // Both ignore a stride that does not fit the axes found so far.
  void AddGroup(std::vector<int> members);
  void AddStride(int stride);

  // The strides of the axes on which the two ranks have different coordinates.
  std::set<int> AxesBetween(int first, int second) const;

  // Shifts `members` along each axis by the distance from rank `from` to rank `to`.
  std::vector<int> Move(std::span<const int> members, int from, int to) const;

 private:
  std::set<int> strides_;  // Each divides the next, and the last is the world size.
};

}  // namespace et
