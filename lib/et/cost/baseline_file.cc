#include "et/cost/baseline_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include "et/base/files.h"
#include "et/base/json.h"
#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {
namespace {

// Not the ordered kind, whose look-ups are linear. Its sorted keys are as stable.
using Json = nlohmann::json;

constexpr int kFormatVersion = 1;

// Gathers the owners of equal values, in the order first seen.
template <typename Owner>
class Folded {
 public:
  void Add(const Owner& owner, const Json& value) {
    const auto [position, is_new] = positions_.try_emplace(value, entries.size());
    if (is_new) entries.emplace_back(value, std::vector<Owner>());
    entries[position->second].second.push_back(owner);
  }

  std::vector<std::pair<Json, std::vector<Owner>>> entries;

 private:
  std::map<Json, std::size_t> positions_;
};

Json ByRanks(const Folded<int>& folded) {
  Json list = Json::array();
  for (const auto& [value, ranks] : folded.entries) {
    list.emplace_back(value)["ranks"] = RanksText(ranks);
  }
  return list;
}

constexpr auto kWorkParts = std::to_array<std::pair<const char*, WorkEntries WorkTable::*>>(
    {{"priced", &WorkTable::priced},
     {"host_reads", &WorkTable::host_reads},
     {"unseen", &WorkTable::unseen},
     {"collectives", &WorkTable::collectives}});

Json WorkJson(const WorkTable& work) {
  Json json = {{"machine", work.machine}, {"data_sizes", Json::object()}};
  for (const auto& [key, part] : kWorkParts) {
    json[key] = Json::object();
    for (const auto& [signature, entry] : work.*part) {
      Json& own = json[key][signature] = {
          {"count", entry.count}, {"neighbours", fmt::to_string(fmt::join(entry.neighbours, " "))}};
      if (entry.ns > 0) own["ns"] = entry.ns;
      if (entry.flops > 0) own["flops"] = entry.flops;
    }
  }
  for (const auto& [inputs, sizes] : work.data_sizes) {
    json["data_sizes"][inputs] = fmt::to_string(fmt::join(sizes, " "));
  }
  return json;
}

// A value and its path in the file. A fault is thrown, as the JSON library's own are.
class Field {
 public:
  Field(const Json& json, std::string path) : json_(json), path_(std::move(path)) {}

  bool Has(const std::string& key) const { return json_.contains(key); }

  Field operator[](const std::string& key) const {
    Require(json_.is_object(), "an object");
    const std::string path = path_.empty() ? key : path_ + "." + key;
    if (!Has(key)) throw std::invalid_argument(path + " is missing");
    return {json_.at(key), path};
  }

  std::vector<Field> Items() const {
    Require(json_.is_array(), "a list");
    std::vector<Field> items;
    for (const Json& item : json_) {
      items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
    }
    return items;
  }

  std::string Text() const {
    Require(json_.is_string(), "a string");
    return json_.get<std::string>();
  }

  double Positive() const {
    Require(json_.is_number() && json_.get<double>() > 0, "a number above 0");
    return json_.get<double>();
  }

  // Tools that hold every number as a double may write 1000 as 1000.0 or 1e3.
  std::int64_t Count() const {
    const double number = json_.is_number() ? json_.get<double>() : -1;
    if (json_.is_number_integer() && json_.get<std::int64_t>() >= 0) {
      return json_.get<std::int64_t>();
    }
    Require(number >= 0 && number < 0x1p63 && number == std::floor(number),
            "a whole number, 0 or more");
    return static_cast<std::int64_t>(number);
  }

  std::vector<std::string> Keys() const {
    Require(json_.is_object(), "an object");
    std::vector<std::string> keys;
    for (const auto& item : json_.items()) keys.push_back(item.key());
    return keys;
  }

  Counts CountsByKey() const {
    Counts counts;
    for (const std::string& key : Keys()) counts[key] = (*this)[key].Count();
    return counts;
  }

  // One string, so that a long list is one line of the file.
  std::vector<std::int64_t> Numbers() const {
    const std::string text = Text();
    std::vector<std::int64_t> numbers;
    for (const std::string_view word : SplitAtSpaces(text)) {
      numbers.push_back(ParseInteger<std::int64_t>(word).value_or(-1));
      Require(numbers.back() >= 0, "whole numbers with spaces between them");
    }
    return numbers;
  }

  std::vector<int> Ranks(int world_size) const {
    const std::string text = Text();
    const std::string form = fmt::format("a list of ranks below {}, such as \"0-3,8\"", world_size);
    std::vector<int> ranks;
    const auto take = [&](std::string_view& from, char mark, int otherwise) {
      const std::size_t at = from.find(mark);
      if (at == std::string_view::npos) return otherwise;
      const int number = ParseInteger<int>(from.substr(at + 1)).value_or(-1);
      Require(number >= 0, form);
      from = from.substr(0, at);
      return number;
    };
    for (std::size_t begin = 0; begin <= text.size();) {
      std::string_view part = std::string_view(text).substr(begin, text.find(',', begin) - begin);
      begin += part.size() + 1;
      const int stride = take(part, ':', 1);
      int last = take(part, '-', -1);
      const int first = ParseInteger<int>(part).value_or(-1);
      if (last < 0) last = first;
      Require(first >= 0 && first <= last && last < world_size && stride > 0 &&
                  stride <= world_size && std::ssize(ranks) < world_size,
              form);
      for (int rank = first; rank <= last; rank += stride) ranks.push_back(rank);
    }
    return ranks;
  }

  void Require(bool holds, std::string_view what) const {
    if (holds) return;
    throw std::invalid_argument(
        fmt::format("{} must be {}", path_.empty() ? "the file" : path_, what));
  }

 private:
  const Json& json_;
  std::string path_;
};

// No key of a released field is used again, since scripts find those by name.
std::string VersionKey(std::string_view figure) { return fmt::format("{}_version", figure); }

// Figures that a later release adds are passed over.
void ReadVersions(const Field& file, JobSummary& summary) {
  if (!file.Has("versions")) return;
  const Counts stated = file["versions"].CountsByKey();
  const auto version_of = [&](std::string_view name) -> std::optional<int> {
    const auto found = stated.find(VersionKey(name));
    if (found == stated.end()) return std::nullopt;
    return std::min<std::int64_t>(found->second, std::numeric_limits<int>::max());
  };
  summary.versions.clear();
  for (const std::string_view figure : kFigures) {
    if (const auto version = version_of(figure)) {
      summary.versions.emplace(figure, FigureVersion{*version, *version});
    }
  }
  summary.rules_version = version_of("findings");
}

void ReadRanks(const Field& file, JobSummary& summary) {
  const auto has = [&](std::string_view figure) { return summary.versions.contains(figure); };
  for (const Field& entry : file["costs"].Items()) {
    const RankWork work{.operators = has("operators") ? nullptr : std::make_shared<const Counts>(),
                        .flops = has("flops") ? entry["flops"].CountsByKey() : Counts(),
                        .bytes_sent = has("bytes_sent") ? entry["bytes_sent"].Count() : 0,
                        .peak_bytes = has("peak_memory") ? entry["peak_bytes"].Count() : 0};
    for (const int rank : entry["ranks"].Ranks(summary.world_size)) {
      entry["ranks"].Require(summary.ranks.emplace(rank, work).second, "in no other entry");
    }
  }
  file["costs"].Require(!summary.ranks.empty(), "a list of at least one entry");
  if (!has("operators")) return;
  for (const Field& entry : file["operators"].Items()) {
    const auto calls = std::make_shared<const Counts>(entry["calls"].CountsByKey());
    for (const int rank : entry["ranks"].Ranks(summary.world_size)) {
      entry["ranks"].Require(summary.ranks.contains(rank) && !summary.ranks[rank].operators,
                             "in costs, and in no other entry of operators");
      summary.ranks[rank].operators = calls;
    }
  }
  for (const auto& [rank, work] : summary.ranks) {
    file["operators"].Require(work.operators != nullptr, fmt::format("given for rank {}", rank));
  }
}

WorkTable ReadWorkTable(const Field& field) {
  WorkTable work{.machine = field["machine"].Text()};
  for (const auto& [key, part] : kWorkParts) {
    for (const std::string& signature : field[key].Keys()) {
      const Field entry = field[key][signature];
      const std::vector<std::int64_t> neighbours = entry["neighbours"].Numbers();
      (work.*part)[signature] = {entry["count"].Count(),
                                 entry.Has("ns") ? entry["ns"].Count() : 0,
                                 entry.Has("flops") ? entry["flops"].Count() : 0,
                                 {neighbours.begin(), neighbours.end()}};
    }
  }
  for (const std::string& inputs : field["data_sizes"].Keys()) {
    work.data_sizes[inputs] = field["data_sizes"][inputs].Numbers();
  }
  return work;
}

void ReadWork(const Field& file, JobSummary& summary) {
  for (const Field& entry : file["work"].Items()) {
    const auto work = std::make_shared<const WorkTable>(ReadWorkTable(entry));
    for (const int rank : entry["ranks"].Ranks(summary.world_size)) {
      entry["ranks"].Require(summary.ranks.contains(rank) && !summary.ranks[rank].work,
                             "in costs, and in no other entry of work");
      summary.ranks[rank].work = work;
    }
  }
  for (const auto& [rank, own] : summary.ranks) {
    file["work"].Require(own.work != nullptr, fmt::format("given for rank {}", rank));
  }
}

void ReadCollectives(const Field& file, JobSummary& summary) {
  for (const Field& entry : file["collectives"].Items()) {
    const Counts calls = entry["calls"].CountsByKey();
    for (const Field& group : entry["groups"].Items()) {
      group.Require(summary.collectives.emplace(group.Text(), calls).second, "listed only once");
    }
  }
}

JobSummary Read(const Field& file) {
  if (const std::int64_t version = file["format_version"].Count(); version != kFormatVersion) {
    throw std::invalid_argument(
        fmt::format("its format_version is {} and this release reads {}; use a newer release",
                    version, kFormatVersion));
  }
  const std::int64_t world_size = file["world_size"].Count();
  file["world_size"].Require(world_size > 0 && world_size <= kMaxRanks,
                             fmt::format("from 1 to {}", kMaxRanks));
  JobSummary summary{.world_size = static_cast<int>(world_size)};
  ReadVersions(file, summary);
  ReadRanks(file, summary);
  if (summary.versions.contains("cost")) ReadWork(file, summary);
  summary.steps = file["steps"].Count();
  if (summary.versions.contains("collectives")) ReadCollectives(file, summary);
  if (summary.rules_version) {
    for (const Field& rule : file["findings"].Items()) summary.findings.insert(rule.Text());
  }
  if (file.Has("time")) {
    StepTime& time = summary.time.emplace(StepTime{.device = file["time"]["device"].Text()});
    const Field launches = file["time"]["launches_ms"];
    for (const Field& launch : launches.Items()) time.launches_ms.push_back(launch.Positive());
    launches.Require(!time.launches_ms.empty(), "a list of at least one time");
    std::ranges::sort(time.launches_ms);
  }
  return summary;
}

}  // namespace

std::string BaselineJson(const JobSummary& summary) {
  Folded<int> costs;
  Folded<int> operators;
  Folded<int> tables;
  std::map<const WorkTable*, Json> written;
  for (const auto& [rank, work] : summary.ranks) {
    costs.Add(
        rank,
        {{"flops", work.flops}, {"bytes_sent", work.bytes_sent}, {"peak_bytes", work.peak_bytes}});
    operators.Add(rank, Json::object({{"calls", *work.operators}}));
    if (work.work == nullptr) continue;
    const auto [table, is_new] = written.try_emplace(work.work.get());
    if (is_new) table->second = WorkJson(*work.work);
    tables.Add(rank, table->second);
  }
  Folded<std::string> groups;
  for (const auto& [group, calls] : summary.collectives) groups.Add(group, calls);
  Json collectives = Json::array();
  for (const auto& [calls, names] : groups.entries) {
    collectives.push_back({{"groups", names}, {"calls", calls}});
  }
  Json json = {{"format_version", kFormatVersion}, {"world_size", summary.world_size},
               {"steps", summary.steps},           {"findings", summary.findings},
               {"costs", ByRanks(costs)},          {"collectives", collectives},
               {"operators", ByRanks(operators)},  {"work", ByRanks(tables)}};
  for (const auto& [figure, version] : summary.versions) {
    if (figure != "time" || summary.time) json["versions"][VersionKey(figure)] = version.newest;
  }
  if (summary.rules_version) json["versions"][VersionKey("findings")] = *summary.rules_version;
  if (summary.time) {
    json["time"] = {{"device", summary.time->device}, {"launches_ms", summary.time->launches_ms}};
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Result<JobSummary> ParseBaseline(std::string_view json) {
  const Result<Json> parsed = ParseJson<Json>(json);
  if (!parsed.ok()) return parsed.error();
  try {
    return Read(Field(*parsed, ""));
  } catch (const std::invalid_argument& error) {
    return UsageError(error.what());
  }
}

Result<JobSummary> ReadBaseline(const std::filesystem::path& file) {
  const Result<std::string> text = ReadTextFile(file);
  if (!text.ok()) {
    return UsageError(text.error().message + "; --write-baseline writes a baseline");
  }
  Result<JobSummary> summary = ParseBaseline(*text);
  if (summary.ok()) return summary;
  return UsageError(fmt::format("{} is not a usable baseline: {}", file.string(),
                                Printable(summary.error().message)));
}

}  // namespace et
