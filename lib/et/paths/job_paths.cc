#include "et/paths/job_paths.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <regex>
#include <set>
#include <tuple>

#include "et/base/files.h"
#include "et/base/limits.h"
#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {

namespace fs = std::filesystem;
namespace {

constexpr std::string_view kDigits = "0123456789";

std::string_view WithoutSuffix(std::string_view name, std::string_view suffix) {
  if (Lowercase(name).ends_with(suffix)) name.remove_suffix(suffix.size());
  return name;
}

std::string_view Stem(std::string_view name) {
  return WithoutSuffix(WithoutSuffix(name, ".gz"), ".json");
}

std::optional<int> AsRank(std::string_view digits) {
  const std::optional<int> rank = ParseInteger<int>(digits);
  return rank && *rank < kMaxRanks ? rank : std::nullopt;
}

// Returns the number that follows the word "rank" anywhere in `name`.
std::optional<int> SpelledOutRank(std::string_view name) {
  const std::string lower = Lowercase(name);
  for (auto at = lower.rfind("rank"); at != std::string::npos;
       at = at == 0 ? std::string::npos : lower.rfind("rank", at - 1)) {
    std::string_view rest = std::string_view(lower).substr(at + 4);
    if (rest.find_first_of("-_.") == 0) rest.remove_prefix(1);
    if (const auto rank = AsRank(rest.substr(0, rest.find_first_not_of(kDigits)))) return rank;
  }
  return std::nullopt;
}

std::optional<fs::path> ResourcesBeside(const fs::path& trace) {
  // For rank.json.gz, PyTorch puts integer data in rank_resources but kernel sources in
  // rank.json_resources.
  const std::string name = trace.filename().string();
  for (const std::string_view stem : {Stem(name), WithoutSuffix(name, ".gz")}) {
    fs::path folder = trace.parent_path() / fmt::format("{}_resources", stem);
    std::error_code ignored;
    if (fs::is_directory(folder, ignored) && StaysInItsFolder(folder)) return folder;
  }
  return std::nullopt;
}

// Finds the trace's resources folder. If a symlink has none beside it, looks beside its target.
std::optional<fs::path> FindResources(const fs::path& trace) {
  std::optional<fs::path> folder = ResourcesBeside(trace);
  std::error_code ignored;
  if (folder || !fs::is_symlink(trace, ignored)) return folder;
  const fs::path target = fs::canonical(trace, ignored);
  return target.empty() ? std::nullopt : ResourcesBeside(target);
}

std::optional<fs::path> NotesBeside(const fs::path& trace) {
  for (const std::string_view suffix : {".notes", ".notes.gz"}) {
    fs::path file =
        trace.parent_path() / fmt::format("{}{}", Stem(trace.filename().string()), suffix);
    std::error_code ignored;
    if (fs::is_regular_file(file, ignored)) return file;
  }
  return std::nullopt;
}

RankPaths PathsOf(const fs::path& trace) {
  const std::string name = trace.filename().string();
  return {.rank = RankInFileName(name),
          .trace = trace,
          .resources = FindResources(trace),
          .name = name,
          .is_rank_spelled_out = SpelledOutRank(name).has_value(),
          .notes = NotesBeside(trace)};
}

std::string FileNames(std::span<const RankPaths> ranks) {
  constexpr std::size_t kShown = 12;
  std::string names;
  for (const RankPaths& rank : ranks.first(std::min(kShown, ranks.size()))) {
    names += (names.empty() ? "" : ", ") + rank.name;
  }
  return ranks.size() > kShown ? fmt::format("{} and {} more", names, ranks.size() - kShown)
                               : names;
}

// A broken symlink counts as a file, so that it gets reported.
bool IsFile(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_regular_file(ignored) || (entry.is_symlink(ignored) && !entry.exists(ignored));
}

bool IsNamedAsJson(const std::string& name) {
  return Contains(Lowercase(name), ".json") && name[0] != '.';
}

// Whether a file is named like a trace but is empty, unreadable or of no known format.
bool LooksDamaged(const std::string& name, Content content) {
  const bool is_blank = content == Content::kEmpty || content == Content::kUnreadable;
  const bool is_junk = content == Content::kUnknown && SpelledOutRank(name).has_value();
  return (is_blank || is_junk) && IsNamedAsJson(name);
}

// Whether `file` shows that its folder holds a recorded job, even a damaged or unreadable one.
bool IndicatesAJob(const fs::path& file) {
  using enum Content;
  const std::string name = file.filename().string();
  const Content content = IdentifyFile(file);
  const bool needs_conversion = content == kGitLfsPointer || content == kArchive ||
                                (content == kUtf16 && RankInFileName(name).has_value());
  return content == kExecutionTrace || content == kNotes || LooksDamaged(name, content) ||
         (needs_conversion && IsNamedAsJson(name));
}

// True for a broken symlink, or an archive that has not been unpacked into a folder beside it.
bool MayHideAJob(const fs::path& file) {
  std::error_code ignored;
  if (!fs::exists(file, ignored)) return true;
  const std::string name = file.filename().string();
  const std::size_t suffix = std::min({name.find(".tar"), name.find(".tgz"), name.find(".zip")});
  return suffix != std::string::npos &&
         !fs::is_directory(file.parent_path() / name.substr(0, suffix), ignored) &&
         IdentifyFile(file) == Content::kArchive;
}

Result<JobPaths> FindInSubfolders(const fs::path& folder);

// Subfolders named rank-N form one job only if N runs from 0 with no gap or repeat. Otherwise N may
// be, say, a LoRA rank.
bool HasASubfolderForEachRank(const fs::path& folder) {
  const Result<JobPaths> job = FindInSubfolders(folder);
  return job.ok() && job->findings.empty() &&
         std::ranges::all_of(job->ranks, &RankPaths::is_rank_spelled_out);
}

// Visits each folder once. Real folders go before symlinks, so a job is listed under its real path.
std::vector<fs::path> FindSomeJobFolders(const fs::path& root, std::size_t max_count) {
  std::vector<fs::path> jobs;
  std::set<fs::path> visited;
  std::error_code ignored;
  // Skip the root's ancestors: a symlink to one would lead to everything beside the root.
  for (fs::path above = fs::canonical(root, ignored); above.has_relative_path();) {
    visited.insert(above = above.parent_path());
  }
  std::set<std::pair<bool, fs::path>> pending = {{false, root}};  // Symlinks sort last.
  while (!pending.empty() && jobs.size() < max_count) {
    const fs::path folder = pending.extract(pending.begin()).value().second;
    if (!fs::is_directory(folder, ignored) ||
        !visited.insert(fs::canonical(folder, ignored)).second) {
      continue;
    }
    std::error_code error;
    std::vector<fs::path> files;
    std::set<std::pair<bool, fs::path>> subfolders;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      if (IsFile(entry)) files.push_back(entry.path());
      // Tools such as Git and Jupyter keep copies in hidden folders.
      if (!entry.is_directory(ignored) || entry.path().filename().string().starts_with('.')) {
        continue;
      }
      subfolders.emplace(entry.is_symlink(ignored), entry.path());
    }
    if (error || std::ranges::any_of(files, IndicatesAJob)) {
      jobs.push_back(folder);
    } else if (HasASubfolderForEachRank(folder)) {
      jobs.push_back(folder);
      continue;
    } else {
      std::ranges::copy_if(files, std::back_inserter(jobs), MayHideAJob);
    }
    pending.merge(subfolders);
  }
  std::ranges::sort(jobs);
  return jobs;
}

struct Listing {
  std::vector<RankPaths> traces;
  std::vector<fs::path> kineto;
  std::vector<std::string> others;  // Describes each file that is not a trace: "NAME is ...".
  std::map<int, std::string> others_by_rank;
};

// For each rank with no readable trace, adds its damaged file to `traces`. If it has none, adds its
// notes file, because the recorder writes notes but no trace in hang mode.
void FillMissingRanks(std::vector<RankPaths> damaged, std::vector<RankPaths> notes,
                      std::vector<RankPaths>& traces) {
  const bool has_traces = !traces.empty();
  std::set<std::optional<int>> taken;
  for (const RankPaths& trace : traces) taken.insert(trace.rank);
  for (RankPaths& file : damaged) {
    if ((file.rank || !has_traces) && taken.insert(file.rank).second) {
      traces.push_back(std::move(file));
    }
  }
  std::set<std::optional<fs::path>> used;
  for (const RankPaths& trace : traces) used.insert(trace.notes);
  for (RankPaths& file : notes) {
    if (file.is_rank_spelled_out && !used.contains(file.notes) && taken.insert(file.rank).second) {
      traces.push_back(std::move(file));
    }
  }
}

Result<Listing> List(const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (IsFile(entry)) files.push_back(entry.path());
  }
  if (error) {
    return UsageError(fmt::format("cannot list {}: {}", folder.string(), error.message()));
  }
  Listing listing;
  std::vector<RankPaths> damaged;
  std::vector<RankPaths> notes;
  std::ranges::sort(files);
  std::vector<Content> contents(files.size());
  ParallelFor(files.size(),
              [&](std::size_t index) { contents[index] = IdentifyFile(files[index]); });
  for (std::size_t index = 0; index < files.size(); ++index) {
    const fs::path& file = files[index];
    const std::string name = file.filename().string();
    const Content content = contents[index];
    if (content == Content::kExecutionTrace) {
      listing.traces.push_back(PathsOf(file));
    } else if (content == Content::kNotes) {
      notes.emplace_back(PathsOf(file)).notes = file;
    } else if (LooksDamaged(name, content)) {
      damaged.push_back(PathsOf(file));
    } else {
      if (content == Content::kKineto) listing.kineto.push_back(file);
      listing.others.push_back(fmt::format("{} is {}", name, Describe(content)));
      if (const auto rank = RankInFileName(name); rank && content != Content::kAppleDouble) {
        listing.others_by_rank.emplace(*rank, listing.others.back());
      }
    }
  }
  FillMissingRanks(std::move(damaged), std::move(notes), listing.traces);
  return listing;
}

Error NoTraceIn(const fs::path& folder, const Listing& listing) {
  std::string message = "no execution trace in " + folder.string();
  constexpr std::size_t kShown = 3;
  for (std::size_t i = 0; i < std::min(kShown, listing.others.size()); ++i) {
    message += (i == 0 ? ": " : ". ") + listing.others[i];
  }
  const auto is_subfolder = [&](const fs::path& job) {
    return job != folder && fs::is_directory(job);
  };
  if (std::ranges::any_of(FindSomeJobFolders(folder, 8), is_subfolder)) {
    message +=
        ". Its subfolders hold some: name one, or use et_conformance --recursive. If they hold the "
        "ranks of one job, call them rank-N";
  }
  return UsageError(message);
}

void ReportDoubledRanks(JobPaths& job) {
  std::map<std::optional<int>, std::vector<RankPaths>> by_rank;
  for (const RankPaths& paths : job.ranks) by_rank[paths.rank].push_back(paths);
  for (const auto& [rank, files] : by_rank) {
    if (!rank) {
      job.findings.Add(Rule::kRankOutsideJob, std::nullopt,
                       fmt::format("no rank in the name of {}; among several traces each needs "
                                   "one, as in rank-0.json. Files seen: {}",
                                   FileNames(files), FileNames(job.ranks)));
    } else if (files.size() > 1) {
      job.findings.Add({.rule = Rule::kDoubledRank,
                        .place = {.rank = rank},
                        .message = fmt::format("rank {} has {} traces: {}", *rank, files.size(),
                                               FileNames(files))});
    }
  }
}

// Finds a job that has one subfolder for each rank or host.
Result<JobPaths> FindInSubfolders(const fs::path& folder) {
  std::error_code ignored;
  JobPaths job{.is_folder = true};
  int folders_with_traces = 0;
  std::set<int> spelled_out;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (!entry.is_directory(ignored) || name.starts_with('.')) continue;
    Result<Listing> listing = List(entry.path());
    if (!listing.ok()) return listing.error();
    std::ranges::move(listing->kineto, std::back_inserter(job.kineto));
    for (RankPaths& trace : listing->traces) {
      if (!trace.is_rank_spelled_out && listing->traces.size() == 1 && SpelledOutRank(name)) {
        trace.rank = SpelledOutRank(name);
        trace.is_rank_spelled_out = true;
      }
      if (trace.is_rank_spelled_out && !spelled_out.insert(trace.rank.value_or(0)).second) {
        return UsageError("the subfolders hold several jobs");
      }
      trace.name = name + "/" + trace.name;
      job.ranks.push_back(std::move(trace));
    }
    if (!listing->traces.empty()) ++folders_with_traces;
  }
  if (folders_with_traces < 2) return UsageError("no ranks lie in subfolders");
  ArrangeRanks(job);
  return job;
}

// Megatron and NeMo keep execution traces and Kineto traces in sibling folders.
std::vector<fs::path> KinetoTracesBeside(const fs::path& folder) {
  std::error_code ignored;
  const fs::path own = fs::canonical(folder, ignored);
  for (const auto& [traces, kineto] :
       {std::pair("chakra", "torch_profile"), std::pair("host", "device")}) {
    if (own.filename() != traces) continue;
    if (Result<Listing> listing = List(own.parent_path() / kineto); listing.ok()) {
      return listing->kineto;
    }
  }
  return {};
}

Result<JobPaths> FindInFolder(const fs::path& folder) {
  Result<Listing> listing = List(folder);
  if (!listing.ok()) return listing.error();
  if (listing->traces.empty()) {
    std::error_code ignored;
    const bool has_early_notes =
        fs::is_directory(fs::symlink_status(BeforeStepFolder(folder), ignored));
    Result<JobPaths> nested =
        has_early_notes ? FindInFolder(BeforeStepFolder(folder)) : FindInSubfolders(folder);
    return nested.ok() ? nested : NoTraceIn(folder, *listing);
  }
  JobPaths job{.ranks = std::move(listing->traces),
               .is_folder = true,
               .passed_over = std::move(listing->others_by_rank),
               .kineto = listing->kineto.empty() ? KinetoTracesBeside(folder) : listing->kineto};
  ArrangeRanks(job);
  return job;
}

}  // namespace

void ArrangeRanks(JobPaths& job) {
  std::ranges::sort(job.ranks, {},
                    [](const RankPaths& paths) { return std::tie(paths.rank, paths.name); });
  std::map<std::optional<int>, fs::path> kineto;
  for (const fs::path& file : job.kineto) kineto.emplace(RankOfKinetoTrace(file), file);
  for (RankPaths& paths : job.ranks) {
    const auto found =
        job.ranks.size() == 1 && job.kineto.size() == 1 ? kineto.begin() : kineto.find(paths.rank);
    paths.kineto = found != kineto.end() ? std::optional(found->second) : std::nullopt;
  }
  job.findings = {};
  // Skip these checks for a single trace: the number in its name may be a step or a process id. Its
  // rank is checked later, against its contents.
  if (job.ranks.size() > 1) {
    ReportDoubledRanks(job);
    ReportMissingRanks(job, job.ranks.back().rank.value_or(-1) + 1, job.findings);
  }
}

std::vector<std::int64_t> NumbersInName(std::string_view name) {
  std::vector<std::int64_t> numbers;
  for (std::string_view rest = Stem(name); !rest.empty();) {
    const auto separator = rest.find_last_of("-_./");
    if (const auto number = ParseInteger<std::int64_t>(rest.substr(separator + 1))) {
      numbers.push_back(*number);
    }
    rest = rest.substr(0, separator == std::string_view::npos ? 0 : separator);
  }
  return numbers;
}

std::optional<int> RankInFileName(std::string_view name) {
  if (const auto rank = SpelledOutRank(Stem(name))) return rank;
  // Otherwise use the last part that is a number: job_3, job.3.et, 3.
  const std::vector<std::int64_t> numbers = NumbersInName(name);
  if (numbers.empty() || numbers.front() >= kMaxRanks) return std::nullopt;
  return static_cast<int>(numbers.front());
}

Result<JobPaths> FindJob(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) {
    return UsageError(fmt::format("cannot read {}: {}", path.string(), error.message()));
  }
  const auto mark_if_running = [](Result<JobPaths> job) {
    if (!job.ok()) return job;
    job->is_being_recorded = std::ranges::any_of(job->ranks, [](const RankPaths& rank) {
      return rank.notes && IsLockedForWriting(*rank.notes);
    });
    return job;
  };
  if (fs::is_directory(status)) return mark_if_running(FindInFolder(path));
  if (!fs::is_regular_file(status)) {
    return UsageError(path.string() + " is neither a file nor a folder");
  }
  const Content content = IdentifyFile(path);
  if (content != Content::kExecutionTrace && content != Content::kEmpty &&
      content != Content::kUnreadable) {
    return UsageError(fmt::format("{} is {}", path.string(), Describe(content)));
  }
  return mark_if_running(JobPaths{.ranks = {PathsOf(path)}});
}

std::vector<fs::path> FindJobFolders(const fs::path& root) {
  return FindSomeJobFolders(root, std::numeric_limits<std::size_t>::max());
}

void ReportMissingRanks(const JobPaths& job, int world_size, Findings& findings) {
  std::set<std::optional<int>> present;
  for (const RankPaths& paths : job.ranks) present.insert(paths.rank);
  std::vector<int> missing;
  for (int rank = 0; rank < world_size; ++rank) {
    if (!present.contains(rank)) missing.push_back(rank);
  }
  if (missing.empty()) return;
  const auto other = job.passed_over.find(missing.front());
  findings.Add(
      {.rule = Rule::kMissingRank,
       .place = {.rank = missing.front()},
       .message = fmt::format("no trace for {} of {}; files seen: {}{}", ListRanks(missing),
                              world_size, FileNames(job.ranks),
                              other == job.passed_over.end() ? "" : ". " + other->second)});
}

fs::path AttemptFolder(const fs::path& folder, int attempt) {
  return attempt == 1 ? folder : folder / fmt::format("attempt-{}", attempt);
}

fs::path BeforeStepFolder(const fs::path& folder) { return folder / "before-step"; }

fs::path ReplayRecordingPath(const fs::path& output_folder, int rank) {
  return output_folder / "replay_et" / fmt::format("rank-{}.json", rank);
}

std::optional<int> RankOfKinetoTrace(const fs::path& file) {
  static const std::regex kRank(R"("distributedInfo"\s*:\s*\{[^{}]{0,200}?"rank"\s*:\s*(\d{1,7}))");
  const Result<std::string> start = ReadStart(file, std::size_t{16} << 10U);
  std::smatch found;
  if (start.ok() && std::regex_search(*start, found, kRank)) {
    return ParseInteger<int>(found.str(1));
  }
  return RankInFileName(file.filename().string());
}

std::optional<fs::path> KinetoTraceOf(const RankPaths& paths, int rank,
                                      const std::optional<fs::path>& named) {
  // In a job of several ranks, FindJob has already paired each rank with its Kineto trace.
  if (!named && (paths.kineto || !paths.is_alone)) return paths.kineto;
  fs::path path = named ? *named : fs::absolute(paths.trace).parent_path();
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (entry.is_regular_file(ignored) && IdentifyFile(entry.path()) == Content::kKineto) {
      files.insert(entry.path());
    }
  }
  const auto found = std::ranges::find_if(
      files, [&](const fs::path& file) { return RankOfKinetoTrace(file).value_or(0) == rank; });
  return found == files.end() ? std::nullopt : std::optional(*found);
}

}  // namespace et
