#include "et/trace/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "et/base/text.h"
#include "et/trace/arena.h"
#include "et/trace/json_tape.h"
#include "et/trace/node_decoder.h"
#include "et/trace/node_patterns.h"

namespace et {
namespace {

using Outcome = JsonTape::Outcome;

void CheckSchemaLabel(const std::string& label, Findings& findings) {
  std::array<std::optional<int>, 3> version;
  std::string_view rest = std::string_view(label).substr(0, label.find('-'));
  for (std::optional<int>& part : version) {
    const std::size_t dot = std::min(rest.find('.'), rest.size());
    part = ParseInteger<int>(rest.substr(0, dot));
    rest.remove_prefix(std::min(dot + 1, rest.size()));
  }
  constexpr std::array<std::optional<int>, 3> kOldest = {1, 0, 1};
  constexpr std::array<std::optional<int>, 3> kNewest = {1, 1, 1};
  if (version[0] != 1 || !version[1] || !version[2] || version < kOldest) {
    findings.Add(Rule::kUnknownSchema, std::nullopt,
                 fmt::format("schema \"{}\" is unknown; 1.0.1 to 1.1.1 are supported", label));
  } else if (version > kNewest) {
    findings.Add(Rule::kNewerSchema, std::nullopt,
                 fmt::format("schema \"{}\" is newer than 1.1.1, and was read as that", label));
  }
}

// PyTorch writes a node's name between `"name": "` and the next key without escaping it. Returns
// that raw name, or an empty view if `node` does not start in PyTorch's format.
std::string_view FindRawLabel(std::string_view node) {
  constexpr std::string_view kOpening = R"("name": ")";
  constexpr std::size_t kSearchBytes = 96;
  const std::size_t key = node.substr(0, kSearchBytes).find(kOpening);
  if (key == std::string_view::npos) return {};
  const bool follows_id = Contains(node.substr(0, key), "\"id\"");
  node.remove_prefix(key + kOpening.size());
  const std::size_t end = node.find(follows_id ? R"(", "ctrl_deps": )" : R"(", "id": )");
  // A match that runs past "inputs" is not a name, so the node is invalid for another reason.
  if (end == std::string_view::npos || Contains(node.substr(0, end), "\"inputs\":")) return {};
  return node.substr(0, end);
}

// Counts newlines in fixed-size blocks, so that the compiler can vectorize the loop.
std::int64_t CountLines(std::string_view text) {
  constexpr std::size_t kBlock = 128;
  std::int64_t lines = 0;
  for (; text.size() >= kBlock; text.remove_prefix(kBlock)) {
    std::uint8_t in_block = 0;
    for (std::size_t i = 0; i < kBlock; ++i) in_block += text[i] == '\n' ? 1 : 0;
    lines += in_block;
  }
  return lines + std::ranges::count(text, '\n');
}

class Reader {
 public:
  Reader(ByteSource& source, const ProgressCallback& on_progress, const Limits& limits)
      : source_(source), on_progress_(on_progress), limits_(limits), tape_(limits.nesting) {}

  void VisitNodes(const std::function<void(const NodeText&)>& visit) && {
    visit_ = visit;
    ReadDocument();
  }

  Trace Read(bool salvages) && {
    salvages_ = salvages;
    trace_.is_whole = ReadDocument();
    if (trace_.is_whole) CheckTopLevelKeys();
    trace_.arena = arena_;
    if (trace_.findings.Has(Rule::kLimitPassed)) trace_.nodes = std::vector<Node>();
    LinkNodes(trace_);
    return std::move(trace_);
  }

 private:
  std::string_view Unread() const { return std::string_view(window_).substr(position_); }

  // Drops the consumed text and reads more. Returns false at the end of the data or on an error.
  bool Refill() {
    if (exhausted_) return false;
    lines_dropped_ += CountLines(std::string_view(window_).substr(0, position_));
    bytes_dropped_ += static_cast<std::int64_t>(position_);
    window_.erase(0, std::exchange(position_, 0));
    const std::size_t kept = window_.size();
    if (std::cmp_greater(kept, limits_.node_bytes)) return RefuseValue();
    // Double the buffer to fit a large value, but not beyond the node size limit.
    const std::size_t room = static_cast<std::size_t>(limits_.node_bytes) - kept;
    const std::size_t wanted = std::max<std::size_t>(256U << 10U, std::min(kept, room));
    window_.resize(kept + wanted);
    const Result<std::size_t> count = source_.Read(std::span(window_).subspan(kept));
    window_.resize(kept + (count.ok() ? *count : 0));
    if (!count.ok()) return Stop(Rule::kUnreadableFile, count.error().message);
    exhausted_ = *count < wanted;
    if (on_progress_) on_progress_(source_.Progress());
    const auto excess = FindExcess(source_, bytes_dropped_ + std::ssize(window_), limits_);
    return excess ? Refuse(*excess) : *count > 0;
  }

  // Skips white space and returns the next character, or nullopt at the end of the data.
  std::optional<char> Peek() {
    while (true) {
      position_ += std::strspn(window_.c_str() + position_, " \t\r\n");
      if (position_ < window_.size()) return window_[position_];
      if (!Refill()) return std::nullopt;
    }
  }

  bool Take(char wanted) {
    if (Peek() != wanted) return false;
    separator_end_ = Offset(&window_[++position_]);
    return true;
  }

  bool Expect(char wanted, std::string_view description) {
    return Take(wanted) || (Peek() ? Invalid(0, description) : CutOff());
  }

  // Parses the next value onto the tape and moves past it.
  bool ParseValue(bool is_node = false) {
    if (!Peek()) return CutOff();
    label_was_raw_ = false;
    while (true) {
      Outcome outcome = tape_.Parse(Unread());
      if (outcome == Outcome::kInvalid && is_node) {
        constexpr std::size_t kLongestLabel = 64U << 10U;
        if (Unread().size() < kLongestLabel && Refill()) continue;
        const std::string_view label = FindRawLabel(Unread().substr(0, kLongestLabel));
        label_was_raw_ = !label.empty();
        outcome = tape_.Parse(Unread(), label);
      }
      if (outcome == Outcome::kParsed) break;
      if (outcome == Outcome::kInvalid) {
        return !(is_node && (visit_ || salvages_)) && Invalid(tape_.consumed(), tape_.expected());
      }
      if (outcome == Outcome::kTooDeep) {
        position_ += tape_.consumed();
        return Refuse(
            LimitText("brackets nest deeper", std::to_string(limits_.nesting), "nesting"));
      }
      if (!Refill()) return CutOff();
    }
    if (std::cmp_greater(tape_.consumed(), limits_.node_bytes)) return RefuseValue();
    position_ += tape_.consumed();
    return true;
  }

  const JsonToken* ParseNode() {
    const NodePatterns::Match match =
        Peek() ? node_patterns_.Parse(Unread()) : NodePatterns::Match();
    if (match.root != nullptr && std::cmp_less_equal(match.length, limits_.node_bytes)) {
      label_was_raw_ = false;
      position_ += match.length;
      return match.root;
    }
    if (!ParseValue(/*is_node=*/true)) return nullptr;
    if (!label_was_raw_) {
      node_patterns_.Learn(
          std::string_view(window_).substr(position_ - tape_.consumed(), tape_.consumed()));
    }
    return &tape_.root();
  }

  bool ReadDocument() {
    Refill();
    if (window_.starts_with(kByteOrderMark)) position_ = kByteOrderMark.size();
    if (!Peek()) {
      return source_.EndedEarly() ? CutOff() : Stop(Rule::kEmptyFile, "the file is empty");
    }
    if (!Expect('{', "'{'")) return false;
    if (!Take('}')) {
      do {
        if (!ReadMember()) return false;
      } while (Take(','));
      if (!Expect('}', "',' or '}'")) return false;
    }
    if (Peek()) return Invalid(0, "the end of the file");
    return source_.EndedEarly() ? CutOff() : !stopped_;
  }

  bool ReadMember() {
    if (Peek() != '"') return Expect('"', "a key");
    if (!ParseValue()) return false;
    const std::string key(tape_.root().text);
    if (!Expect(':', "':'")) return false;
    if (key == "nodes" && Take('[')) return ReadNodes();
    if (!ParseValue()) return false;
    if (key == "schema") trace_.schema = tape_.root().text;
    if (key == "recorder") trace_.has_notes = tape_.root().text == "et_replay";
    if (key == "time") trace_.origin.time = tape_.root().text;
    if (!tape_.root().is(JsonToken::Kind::kInt)) return true;
    if (key == "pid") trace_.origin.pid = tape_.root().integer;
    if (key == "start_ts") trace_.origin.start_ms = tape_.root().integer;
    if (key == "finish_ts") trace_.origin.finish_ms = tape_.root().integer;
    return true;
  }

  bool ReadNodes() {
    has_nodes_ = true;
    if (Take(']')) return true;
    do {
      if (visit_) {
        if (!VisitNode()) return false;
        continue;
      }
      while (salvages_ && Take(',')) Salvage("a stray comma", "nothing");
      if (salvages_ && Peek() == ']') {
        Salvage("a stray comma", "nothing");
        break;
      }
      const JsonToken* const json = ParseNode();
      if (json == nullptr) {
        if (stopped_ || !DropNode()) return CutOff();
        continue;
      }
      if (++nodes_seen_ > limits_.nodes) {
        return Refuse(LimitText("there are more nodes", std::to_string(limits_.nodes), "nodes"));
      }
      std::optional<Node> node = decoder_.Decode(*json);
      if (!node) continue;
      if (label_was_raw_) {
        trace_.findings.Add(Rule::kUnescapedLabel, node->id,
                            fmt::format("the label '{}' is not escaped, so the file is not strict "
                                        "JSON; it was read as PyTorch wrote it",
                                        node->name));
      }
      node->file_position = static_cast<std::int32_t>(trace_.nodes.size());
      trace_.nodes.push_back(*node);
    } while (Take(',') || SalvageMissingComma());
    return Expect(']', "',' or ']'");
  }

  bool SalvageMissingComma() {
    if (!salvages_ || Peek() != '{') return false;
    Salvage("a missing comma", "nothing");
    return true;
  }

  bool DropNode() {
    constexpr std::size_t kHeadBytes = 160;
    const std::string_view name = FindRawLabel(Unread().substr(0, kHeadBytes));
    Salvage("invalid JSON", name.empty() ? "one node" : fmt::format("one node, {}", name));
    return SkipBrokenNode();
  }

  // Reports a fault that was skipped. Only the first few get a line number, which is slow to find.
  void Salvage(std::string_view fault, const std::string& loss) {
    constexpr std::size_t kMostPlaces = 20;
    const std::string where = trace_.findings.size() < kMostPlaces ? Where(0) : "further on";
    trace_.findings.Add(Rule::kSalvaged, std::nullopt,
                        fmt::format("{} {}; lost: {}", fault, where, loss), where);
  }

  std::size_t Offset(const char* byte) const { return bytes_dropped_ + (byte - window_.data()); }

  bool VisitNode() {
    NodeText node{.begin = separator_end_};
    if (ParseValue(/*is_node=*/true)) {
      const JsonToken& json = tape_.root();
      if (const JsonToken* id = json.Find("id", JsonToken::Kind::kInt)) node.id = id->integer;
      if (const JsonToken* name = json.Find("name")) node.name = name->text;
      const JsonToken* parent = json.Find("ctrl_deps");
      if (parent == nullptr) parent = json.Find("parent");
      // If the key has an escape, its text points to a copy outside `window_`, so check the range.
      const std::size_t key_end = parent != nullptr ? Offset(parent[-1].text.end()) : 0;
      if (key_end > node.begin && key_end < Offset(Unread().data())) node.parent_key_end = key_end;
    } else if (stopped_ || !SkipBrokenNode()) {
      return false;
    }
    node.end = Offset(Unread().data());
    visit_(node);
    return true;
  }

  // Skips past the next '}' that starts a line, which is how PyTorch ends a node.
  bool SkipBrokenNode() {
    do {
      while (!Contains(Unread(), "\n")) {
        position_ = window_.size();
        if (!Refill()) return false;
      }
      position_ += Unread().find('\n');
    } while (!Take('}'));
    return true;
  }

  void CheckTopLevelKeys() {
    if (!has_nodes_) {
      trace_.findings.Add(Rule::kMissingKey, std::nullopt, "the file has no \"nodes\" list",
                          "nodes");
    }
    if (trace_.schema.empty()) {
      trace_.findings.Add(Rule::kMissingKey, std::nullopt, "the file has no \"schema\" string",
                          "schema");
    } else {
      CheckSchemaLabel(trace_.schema, trace_.findings);
    }
  }

  std::string Where(std::size_t ahead) const {
    const std::size_t end = std::min(position_ + ahead, window_.size());
    const std::string place =
        fmt::format("at line {} (byte {})",
                    lines_dropped_ + CountLines(std::string_view(window_).substr(0, end)) + 1,
                    bytes_dropped_ + static_cast<std::int64_t>(end));
    if (trace_.nodes.empty()) return place + ", before any node";
    return fmt::format("{}, after {}; the last is node {} ({})", place,
                       Counted(std::ssize(trace_.nodes), "whole node"), trace_.nodes.back().id,
                       trace_.nodes.back().name);
  }

  bool Invalid(std::size_t ahead, std::string_view expected) {
    return Stop(Rule::kInvalidJson,
                fmt::format("invalid JSON: expected {} {}", expected, Where(ahead)));
  }

  bool CutOff() { return Stop(Rule::kCutOff, "the file is cut off " + Where(window_.size())); }

  bool Refuse(const std::string& excess) {
    return Stop(Rule::kLimitPassed, excess + " " + Where(0));
  }

  bool RefuseValue() {
    return Refuse(LimitText("a value is larger", FormatBytes(limits_.node_bytes), "node-size"));
  }

  // Only the first fault is reported: the rest follow from it.
  bool Stop(Rule rule, std::string message) {
    if (!stopped_) trace_.findings.Add(rule, std::nullopt, std::move(message));
    stopped_ = exhausted_ = true;
    return false;
  }

  ByteSource& source_;
  const ProgressCallback& on_progress_;
  const Limits& limits_;
  std::string window_;
  std::size_t position_ = 0;
  std::int64_t bytes_dropped_ = 0;
  std::int64_t lines_dropped_ = 0;
  std::int64_t nodes_seen_ = 0;
  std::size_t separator_end_ = 0;  // The file offset after the last character that Take consumed.
  std::function<void(const NodeText&)> visit_;  // If set, nodes go here instead of into `trace_`.
  bool salvages_ = false;
  bool exhausted_ = false;
  bool stopped_ = false;
  bool has_nodes_ = false;
  bool label_was_raw_ = false;
  JsonTape tape_;
  NodePatterns node_patterns_;
  Trace trace_;
  std::shared_ptr<TraceArena> arena_ = std::make_shared<TraceArena>();
  NodeDecoder decoder_{*arena_, trace_.findings};
};

}  // namespace

Trace ReadTrace(const std::filesystem::path& file, const ProgressCallback& on_progress,
                const Limits& limits, bool salvages) {
  const auto source = OpenFile(file);
  if (source.ok()) return Reader(**source, on_progress, limits).Read(salvages);
  Trace trace{.is_whole = false};
  trace.findings.Add(Rule::kUnreadableFile, std::nullopt, source.error().message);
  return trace;
}

Trace ParseTrace(std::string text) {
  return Reader(*OpenText(std::move(text)), {}, {}).Read(/*salvages=*/false);
}

void ForEachNodeText(std::string text, const std::function<void(const NodeText&)>& visit) {
  Reader(*OpenText(std::move(text)), {}, kHighestLimits).VisitNodes(visit);
}

}  // namespace et
