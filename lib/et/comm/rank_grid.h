#pragma once

#include <set>
#include <span>
#include <vector>

namespace et {

// A job's ranks as a mesh, whose axes are found from the spacing of some of its groups.
class RankGrid {
 public:
  explicit RankGrid(int world_size) : strides_{1, world_size} {}

  // A spacing that does not fit the earlier ones is ignored.
  void AddGroup(std::vector<int> members);
  void AddStride(int stride);

  // The strides of the axes on which the two lie apart.
  std::set<int> AxesBetween(int first, int second) const;

  // `members` after the move along the axes that takes the rank `from` to `to`.
  std::vector<int> Move(std::span<const int> members, int from, int to) const;

 private:
  std::set<int> strides_;  // Each divides the next, and the last is the world size.
};

}  // namespace et
