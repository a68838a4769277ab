#include "et/conformance/split_trace.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "et/base/text.h"
#include "et/trace/json_tape.h"

namespace et {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::size_t kNowhere = std::string_view::npos;

// Where the value of the first member called `key` begins.
std::size_t FindValue(std::string_view text, std::string_view key) {
  const std::string quoted = '"' + std::string(key) + '"';
  for (auto at = text.find(quoted); at != kNowhere; at = text.find(quoted, at + 1)) {
    const std::size_t colon = text.find_first_not_of(kSpace, at + quoted.size());
    if (colon != kNowhere && text[colon] == ':') {
      return text.find_first_not_of(kSpace, colon + 1);
    }
  }
  return kNowhere;
}

std::string_view DigitsAt(std::string_view text, std::size_t at) {
  text.remove_prefix(std::min(at, text.size()));
  return text.substr(0, text.find_first_not_of("0123456789"));
}

// A node that is not JSON ends as the observer ends one: with a brace on a line of its own.
std::size_t EndOfBrokenNode(std::string_view text, std::size_t begin) {
  for (auto line = text.find('\n', begin); line != kNowhere; line = text.find('\n', line + 1)) {
    const std::size_t first = text.find_first_not_of(" \t", line + 1);
    if (first != kNowhere && text[first] == '}') return first + 1;
  }
  return kNowhere;
}

}  // namespace

SplitTrace::SplitTrace(std::string text) : text_(std::move(text)) {
  Split();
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

// What follows the last whole node, such as half of one, is left as the file's tail.
void SplitTrace::Split() {
  const std::string_view text = text_;
  JsonTape tape;
  std::size_t separator = FindValue(text, "nodes");
  for (char expected = '['; separator != kNowhere && text[separator] == expected; expected = ',') {
    const std::size_t start = text.find_first_not_of(kSpace, separator + 1);
    if (start == kNowhere || text[start] == ']') return;
    const bool is_json = tape.Parse(text.substr(start)) == JsonTape::Outcome::kParsed;
    Node node{.begin = separator + 1,
              .end = is_json ? start + tape.consumed() : EndOfBrokenNode(text, start)};
    if (node.end == kNowhere) return;
    const std::string_view own = text.substr(start, node.end - start);
    node.id = ParseInteger<NodeId>(DigitsAt(own, FindValue(own, "id")));
    if (const JsonToken* name = is_json ? tape.root().Find("name") : nullptr) {
      node.name = name->text;
    }
    std::size_t parent = FindValue(own, "ctrl_deps");
    if (parent == kNowhere) parent = FindValue(own, "parent");
    if (parent != kNowhere) node.parent_digits = start + parent;
    separator = text.find_first_not_of(kSpace, node.end);
    nodes_.push_back(std::move(node));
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
