#include "et/conformance/reduce.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/ops/labels.h"
#include "et/paths/job_paths.h"
#include "et/trace/reader.h"

namespace et {
namespace {

std::string_view DigitsAt(std::string_view text, std::size_t at) {
  text.remove_prefix(std::min(at, text.size()));
  return text.substr(0, text.find_first_not_of("0123456789"));
}

namespace fs = std::filesystem;

struct File {
  RankPaths paths;
  std::string name;
  SplitTrace trace;
  std::vector<std::vector<std::size_t>> children;
  std::vector<bool> is_pinned;     // Never removed: the root, group tables, the finding's nodes.
  std::vector<bool> holds_pinned;  // The pinned nodes and their ancestors.
};

using Kept = std::vector<std::vector<bool>>;                    // Indexed by file, then node.
using Unit = std::vector<std::pair<std::size_t, std::size_t>>;  // (file, node), removed together.

bool FindingIsAt(const Finding& finding, const RankPaths& file, bool is_alone, NodeId node) {
  const auto is_here = [&](const Place& place) {
    return place.node == node && (is_alone || place.rank == file.rank);
  };
  return is_here(finding.place) || std::ranges::any_of(finding.involves, is_here);
}

Result<std::vector<File>> LoadFiles(const JobPaths& job, const Finding& finding) {
  std::vector<File> files;
  std::size_t bytes_left = std::size_t{4} << 30U;
  for (const RankPaths& paths : job.ranks) {
    Result<std::string> text = ReadStart(paths.trace, bytes_left);
    if (!text.ok()) return text.error();
    bytes_left -= text->size();
    if (bytes_left == 0) {
      return UsageError("the job is larger than 4 GiB unzipped, which is too much to reduce");
    }
    // The output is not gzipped, so drop ".gz" unless another rank's file has the resulting name.
    fs::path name = paths.trace.filename();
    const fs::path plain = fs::path(paths.trace).replace_extension();
    if (name.extension() == ".gz" && std::ranges::count(job.ranks, plain, &RankPaths::trace) == 0) {
      name = plain.filename();
    }
    File& file = files.emplace_back(File{paths, name.string(), SplitTrace(*std::move(text))});
    const std::vector<SplitTrace::Node>& nodes = file.trace.nodes();
    file.children.resize(nodes.size());
    file.is_pinned = file.holds_pinned = std::vector<bool>(nodes.size());
    for (std::size_t index = 0; index < nodes.size(); ++index) {
      const SplitTrace::Node& node = nodes[index];
      if (node.parent) file.children[*node.parent].push_back(index);
      if (node.name.ends_with("|process]") || node.name == kGroupTableLabel ||
          (node.id && FindingIsAt(finding, paths, job.ranks.size() == 1, *node.id))) {
        file.is_pinned[index] = file.holds_pinned[index] = true;
        for (const std::size_t above : file.trace.Ancestors(index)) {
          file.holds_pinned[above] = true;
        }
      }
    }
  }
  return files;
}

Result<Finding> ChooseFinding(const Findings& findings, const ReduceOptions& options) {
  const auto chosen = options.rule ? std::ranges::find(findings, *options.rule, &Finding::rule)
                                   : std::ranges::max_element(findings, {}, &Finding::severity);
  if (chosen != findings.end() && (options.rule || chosen->severity() != Severity::kWarning)) {
    return *chosen;
  }
  if (options.rule) {
    return UsageError(fmt::format("the job has no {} at this --level", Describe(*options.rule).id));
  }
  return UsageError(
      "the job does not fail at this --level, so there is nothing to reduce; --rule picks a "
      "warning");
}

// Delta debugging: tries to remove ever shorter ranges of nodes, and keeps each removal after which
// the finding still occurs.
class Reducer {
 public:
  Reducer(std::vector<File> files, Findings original, Finding finding, fs::path folder,
          bool is_folder, const ReduceOptions& options)
      : files_(std::move(files)),
        original_(std::move(original)),
        folder_(std::move(folder)),
        is_folder_(is_folder),
        options_(options),
        result_{.finding = std::move(finding)},
        written_(files_.size()) {
    for (const File& file : files_) kept_.emplace_back(file.trace.nodes().size(), true);
  }

  Result<Reduced> Run() && {
    // Most findings need only the pinned nodes and their ancestors, so try that small job first.
    Kept named;
    for (const File& file : files_) named.push_back(file.holds_pinned);
    const auto recurs = [&] { return Try(named) || Try(kept_); };
    if (!recurs() && !(CopyResources() && recurs())) {
      return error_.value_or(TraceError(fmt::format("{} does not recur in a copy of the job",
                                                    Describe(result_.finding.rule).id)));
    }
    for (Kept before; before != kept_ && CanGoOn();) {
      before = kept_;
      if (files_.size() > 1) Shrink(Pass::kAcrossRanks);
      Shrink(Pass::kSubtrees);
      Shrink(Pass::kSingleNodes);
    }
    if (error_ || !Write(kept_)) return *error_;
    for (std::size_t file = 0; file < files_.size(); ++file) {
      result_.files.push_back(
          {files_[file].name, std::ssize(kept_[file]), std::ranges::count(kept_[file], true)});
    }
    result_.ran_out_of_trials = !CanGoOn();
    return std::move(result_);
  }

 private:
  enum class Pass : std::uint8_t {
    // Removes the n-th node with a given name from all ranks at once, so collectives still match.
    kAcrossRanks,
    kSubtrees,
    kSingleNodes,  // The children of a removed node move to its parent.
  };

  bool CanGoOn() const { return !error_ && result_.trials < options_.max_trials; }

  // The nodes that `pass` may remove, sorted by id (start order) so that a subtree is contiguous.
  std::vector<std::size_t> Removable(std::size_t file, Pass pass) const {
    const std::vector<SplitTrace::Node>& nodes = files_[file].trace.nodes();
    std::vector<std::size_t> indices;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
      const bool stays = pass == Pass::kSingleNodes ? files_[file].is_pinned[node] ||
                                                          nodes[node].name.ends_with("|thread]")
                                                    : files_[file].holds_pinned[node];
      if (kept_[file][node] && !stays) indices.push_back(node);
    }
    std::ranges::stable_sort(indices, {}, [&](std::size_t node) { return nodes[node].id; });
    return indices;
  }

  std::vector<Unit> Units(Pass pass) const {
    std::vector<Unit> units;
    std::map<std::pair<std::string_view, int>, std::size_t> positions;
    for (std::size_t file = 0; file < files_.size(); ++file) {
      std::map<std::string_view, int> seen;
      for (const std::size_t node : Removable(file, pass)) {
        const std::string_view name = files_[file].trace.nodes()[node].name;
        const std::size_t position =
            pass == Pass::kAcrossRanks
                ? positions.try_emplace({name, seen[name]++}, units.size()).first->second
                : units.size();
        units.resize(std::max(units.size(), position + 1));
        units[position].emplace_back(file, node);
      }
    }
    return units;
  }

  Kept Without(std::span<const Unit> units, Pass pass) const {
    Kept kept = kept_;
    Unit pending;
    for (const Unit& unit : units) pending.insert(pending.end(), unit.begin(), unit.end());
    while (!pending.empty()) {
      const auto [file, node] = pending.back();
      pending.pop_back();
      if (!kept[file][node]) continue;
      kept[file][node] = false;
      if (pass == Pass::kSingleNodes) continue;
      for (const std::size_t child : files_[file].children[node]) {
        pending.emplace_back(file, child);
      }
    }
    return kept;
  }

  void Shrink(Pass pass) {
    const std::vector<Unit> units = Units(pass);
    for (std::size_t run = units.size(); run > 0; run = run == 1 ? 0 : (run + 1) / 2) {
      for (std::size_t first = 0; first < units.size() && CanGoOn(); first += run) {
        const Kept kept =
            Without(std::span(units).subspan(first, std::min(run, units.size() - first)), pass);
        if (kept != kept_) Try(kept);
      }
    }
  }

  bool Write(const Kept& kept) {
    for (std::size_t file = 0; file < files_.size(); ++file) {
      if (written_[file] == kept[file]) continue;
      const Status status =
          WriteAtomically(folder_ / files_[file].name, files_[file].trace.Write(kept[file]));
      if (!status.ok()) error_ = status.error();
      written_[file] = kept[file];
    }
    return !error_;
  }

  bool Try(const Kept& kept) {
    ++result_.trials;
    if (!Write(kept)) return false;
    const Result<Findings> findings =
        options_.findings_of(is_folder_ ? folder_ : folder_ / files_.front().name);
    if (!findings.ok()) {
      // Any error but a machine fault only means that too many nodes were removed.
      if (findings.error().fault == Fault::kMachine) error_ = findings.error();
      return false;
    }
    const auto identity = [](const Finding& finding) {
      return std::tie(finding.rule, finding.subject, finding.place, finding.involves);
    };
    const auto same = std::ranges::find(*findings, identity(result_.finding), identity);
    const bool has_new_error = std::ranges::any_of(*findings, [&](const Finding& finding) {
      return finding.severity() == Severity::kError && !original_.Has(finding.rule);
    });
    if (same == findings->end() || has_new_error) return false;
    result_.finding = *same;
    kept_ = kept;
    return true;
  }

  // Copies the notes and resource folders. They can be large, so this is done only if needed.
  bool CopyResources() {
    bool has_any = false;
    for (const File& file : files_) {
      if (const std::optional<fs::path>& notes = file.paths.notes;
          notes && StaysInItsFolder(*notes)) {
        std::error_code ignored;  // If the copy fails and matters, Run reports that.
        has_any = fs::copy_file(*notes, folder_ / notes->filename(), ignored) || has_any;
      }
      const std::optional<fs::path>& resources = file.paths.resources;
      if (!resources) continue;
      const fs::path copy = folder_ / resources->filename();
      std::error_code error;
      fs::create_directory(copy, error);
      // Users share the reduced job, so skip symlinks that lead out of the folder.
      for (const fs::path& entry : fs::directory_iterator(*resources, error)) {
        if (error || !FindFileInside(*resources, entry.string())) continue;
        fs::copy_file(entry, copy / entry.filename(), error);
      }
      if (error) {
        error_ = MachineError("cannot copy " + resources->string() + ": " + error.message());
      }
      has_any = true;
    }
    return has_any;
  }

  std::vector<File> files_;
  Findings original_;
  fs::path folder_;
  bool is_folder_;
  const ReduceOptions& options_;
  Reduced result_;
  Kept kept_;
  std::vector<std::optional<std::vector<bool>>> written_;  // The nodes that each file on disk has.
  std::optional<Error> error_;
};

}  // namespace

SplitTrace::SplitTrace(std::string text) : text_(std::move(text)) {
  // Any text after the last whole node, such as a truncated node, is kept as the file's tail.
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

Result<Reduced> Reduce(const fs::path& path, const fs::path& output, const ReduceOptions& options) {
  std::error_code error;
  const fs::path target = (fs::absolute(output, error) / "").lexically_normal().parent_path();
  if (fs::exists(target, error) &&
      !(fs::is_directory(target, error) && fs::is_empty(target, error))) {
    return UsageError(output.string() + " already exists; name a new or empty folder");
  }
  const auto cannot_write = [&](const std::string& reason) {
    return MachineError(fmt::format("cannot write {}: {}", output.string(), reason));
  };
  // Work in a folder beside the target, so that one rename puts the result in place.
  const Result<TemporaryFolder> scratch = TemporaryFolder::Create(target.parent_path());
  if (!scratch.ok()) return cannot_write(scratch.error().message);
  const fs::path draft = scratch->path() / "job";
  if (!fs::create_directory(draft, error)) return cannot_write(error.message());

  const Result<JobPaths> job = FindJob(path);
  if (!job.ok()) return job.error();
  Result<Findings> findings = options.findings_of(path);
  if (!findings.ok()) return findings.error();
  Result<Finding> finding = ChooseFinding(*findings, options);
  if (!finding.ok()) return finding.error();
  Result<std::vector<File>> files = LoadFiles(*job, *finding);
  if (!files.ok()) return files.error();
  Result<Reduced> reduced = Reducer(*std::move(files), *std::move(findings), *std::move(finding),
                                    draft, job->is_folder, options)
                                .Run();
  if (!reduced.ok()) return reduced;
  fs::rename(draft, target, error);
  return error ? cannot_write(error.message()) : reduced;
}

}  // namespace et
