#include "et/conformance/split_trace.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "et/base/text.h"
#include "et/trace/reader.h"

namespace et {
namespace {

std::string_view DigitsAt(std::string_view text, std::size_t at) {
  text.remove_prefix(std::min(at, text.size()));
  return text.substr(0, text.find_first_not_of("0123456789"));
}

}  // namespace

SplitTrace::SplitTrace(std::string text) : text_(std::move(text)) {
  // What follows the last whole node, such as half of one, is left as the file's tail.
  ForEachNodeText(text_, [&](const NodeText& found) {
    Node& node = nodes_.emplace_back(found.begin, found.end, found.id, std::string(found.name));
    if (found.parent_key_end > 0) {
      node.parent_digits = text_.find_first_not_of("\": \t\r\n", found.parent_key_end);
    }
  });
  std::map<NodeId, std::size_t> by_id;
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    if (nodes_[index].id) by_id.emplace(*nodes_[index].id, index);
  }
  for (Node& node : nodes_) {
    if (node.parent_digits == 0) continue;
    const auto id = ParseInteger<NodeId>(DigitsAt(text_, node.parent_digits));
    if (id && by_id.contains(*id)) node.parent = by_id.at(*id);
  }
}

std::vector<std::size_t> SplitTrace::Ancestors(std::size_t node) const {
  std::vector<std::size_t> ancestors;
  std::set<std::size_t> seen = {node};
  for (auto at = nodes_[node].parent; at && seen.insert(*at).second; at = nodes_[*at].parent) {
    ancestors.push_back(*at);
  }
  return ancestors;
}

std::string SplitTrace::Write(const std::vector<bool>& is_kept) const {
  if (nodes_.empty()) return text_;
  std::string text = text_.substr(0, nodes_.front().begin);
  std::string_view separator;
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    if (!is_kept[index]) continue;
    const Node& node = nodes_[index];
    std::string own = text_.substr(node.begin, node.end - node.begin);
    if (node.parent && !is_kept[*node.parent]) {
      const std::vector<std::size_t> ancestors = Ancestors(index);
      const auto heir =
          std::ranges::find_if(ancestors, [&](std::size_t at) { return is_kept[at]; });
      if (heir != ancestors.end()) {
        own.replace(node.parent_digits - node.begin, DigitsAt(text_, node.parent_digits).size(),
                    std::to_string(*nodes_[*heir].id));
      }
    }
    text.append(std::exchange(separator, ",")).append(own);
  }
  return text.append(text_, nodes_.back().end);
}

}  // namespace et
