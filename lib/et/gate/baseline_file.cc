#include "et/gate/baseline.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "et/base/files.h"
#include "et/base/json.h"
#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {
namespace {

// Not ordered_json, whose lookups take linear time. Sorted keys keep the file stable anyway.
using Json = nlohmann::json;

constexpr int kFormatVersion = 2;

// Collects the ranks or process groups that have equal values, so the file lists each value once.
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

constexpr auto kKernelAmounts = std::to_array<std::pair<std::string_view, double Kernel::*>>(
    {{"flops", &Kernel::flops},
     {"vector_steps", &Kernel::vector_steps},
     {"scalar_steps", &Kernel::scalar_steps},
     {"read", &Kernel::bytes_read},
     {"written", &Kernel::bytes_written},
     {"allocated", &Kernel::bytes_allocated},
     {"transferred", &Kernel::bytes_transferred}});
constexpr auto kProductNames = std::to_array<std::pair<std::string_view, ProductKind>>(
    {{"convolution", ProductKind::kConvolution}, {"attention", ProductKind::kAttention}});

// Formats a kernel for the file, as in "float32 tensors=1 flops=768 read=640 written=96 host".
std::string KernelText(const Kernel& kernel) {
  std::string text = fmt::format("{} tensors={}", Describe(kernel.dtype).name, kernel.tensors);
  for (const auto& [name, amount] : kKernelAmounts) {
    if (kernel.*amount != 0) text += fmt::format(" {}={}", name, kernel.*amount);
  }
  for (const auto& [name, product] : kProductNames) {
    if (kernel.product == product) text += fmt::format(" {}", name);
  }
  return text + (kernel.is_on_host ? " host" : "") + (kernel.allows_tf32 ? " tf32" : "");
}

// The inverse of KernelText. Returns nothing for any other text.
std::optional<Kernel> ParseKernel(std::string_view text) {
  Kernel kernel{.is_on_host = false};
  for (const std::string_view word : SplitAtSpaces(text)) {
    const std::string_view name = word.substr(0, word.find('='));
    double number = 0;
    std::from_chars(word.data() + std::min(name.size() + 1, word.size()), word.data() + word.size(),
                    number);
    if (!std::isfinite(number) || number < 0) return std::nullopt;
    for (const auto& [known, amount] : kKernelAmounts) {
      if (name == known) kernel.*amount = number;
    }
    for (const auto& [known, product] : kProductNames) {
      if (name == known) kernel.product = product;
    }
    for (const DTypeInfo& dtype : KnownDTypes()) {
      if (name == dtype.name) kernel.dtype = dtype.dtype;
    }
    if (name == "tensors") kernel.tensors = static_cast<int>(std::min(number, 1e9));
    kernel.is_on_host = kernel.is_on_host || name == "host";
    kernel.allows_tf32 = kernel.allows_tf32 || name == "tf32";
  }
  return KernelText(kernel) == text ? std::optional(kernel) : std::nullopt;
}

Json WorkJson(const WorkTable& work) {
  Json json = {{"device", work.is_on_gpu ? "gpu" : "cpu"}, {"data_sizes", Json::object()}};
  for (const auto& [key, part] : kWorkParts) {
    json[key] = Json::object();
    for (const auto& [signature, entry] : work.*part) {
      Json& own = json[key][signature] = {
          {"count", entry.count}, {"neighbours", fmt::to_string(fmt::join(entry.neighbours, " "))}};
      for (const auto& [kernel, count] : entry.kernels) own["kernels"][KernelText(kernel)] = count;
      if (entry.flops > 0) own["flops"] = entry.flops;
    }
  }
  for (const auto& [inputs, sizes] : work.data_sizes) {
    json["data_sizes"][inputs] = fmt::to_string(fmt::join(sizes, " "));
  }
  return json;
}

// A JSON value with its path in the file. A value of the wrong type throws std::invalid_argument
// with that path.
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

  // The numbers are stored in one string, so that a long list takes one line of the file.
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

void ReadRanks(const Field& file, Baseline& baseline) {
  for (const Field& entry : file["costs"].Items()) {
    const RankWork work{.flops = entry["flops"].CountsByKey(),
                        .bytes_sent = entry["bytes_sent"].Count(),
                        .peak_bytes = entry["peak_bytes"].Count()};
    for (const int rank : entry["ranks"].Ranks(baseline.world_size)) {
      entry["ranks"].Require(baseline.ranks.emplace(rank, work).second, "in no other entry");
    }
  }
  file["costs"].Require(!baseline.ranks.empty(), "a list of at least one entry");
  for (const Field& entry : file["operators"].Items()) {
    const auto calls = std::make_shared<const Counts>(entry["calls"].CountsByKey());
    for (const int rank : entry["ranks"].Ranks(baseline.world_size)) {
      entry["ranks"].Require(baseline.ranks.contains(rank) && !baseline.ranks[rank].operators,
                             "in costs, and in no other entry of operators");
      baseline.ranks[rank].operators = calls;
    }
  }
  for (const auto& [rank, work] : baseline.ranks) {
    file["operators"].Require(work.operators != nullptr, fmt::format("given for rank {}", rank));
  }
}

WorkEntry ReadWorkEntry(const Field& field) {
  const std::vector<std::int64_t> neighbours = field["neighbours"].Numbers();
  WorkEntry entry{.count = field["count"].Count(),
                  .flops = field.Has("flops") ? field["flops"].Count() : 0,
                  .ns = field.Has("ns") ? field["ns"].Count() : 0,  // Only format 1 stores "ns".
                  .neighbours = {neighbours.begin(), neighbours.end()}};
  for (const auto& [text, count] :
       field.Has("kernels") ? field["kernels"].CountsByKey() : Counts()) {
    const std::optional<Kernel> kernel = ParseKernel(text);
    field["kernels"].Require(kernel.has_value(), "as --write-baseline wrote it");
    entry.kernels[kernel.value_or(Kernel())] = count;
  }
  return entry;
}

WorkTable ReadWorkTable(const Field& field, bool is_old) {
  WorkTable work{.is_on_gpu = field[is_old ? "machine" : "device"].Text() != "cpu"};
  for (const auto& [key, part] : kWorkParts) {
    for (const std::string& signature : field[key].Keys()) {
      (work.*part)[signature] = ReadWorkEntry(field[key][signature]);
    }
  }
  for (const std::string& inputs : field["data_sizes"].Keys()) {
    work.data_sizes[inputs] = field["data_sizes"][inputs].Numbers();
  }
  return work;
}

void ReadWork(const Field& file, Baseline& baseline) {
  for (const Field& entry : file["work"].Items()) {
    const auto work = std::make_shared<const WorkTable>(ReadWorkTable(entry, baseline.is_old));
    for (const int rank : entry["ranks"].Ranks(baseline.world_size)) {
      entry["ranks"].Require(baseline.ranks.contains(rank) && !baseline.ranks[rank].work,
                             "in costs, and in no other entry of work");
      baseline.ranks[rank].work = work;
    }
  }
  for (const auto& [rank, own] : baseline.ranks) {
    file["work"].Require(own.work != nullptr, fmt::format("given for rank {}", rank));
  }
}

void ReadCollectives(const Field& file, Baseline& baseline) {
  for (const Field& entry : file["collectives"].Items()) {
    const Counts calls = entry["calls"].CountsByKey();
    for (const Field& group : entry["groups"].Items()) {
      group.Require(baseline.collectives.emplace(group.Text(), calls).second, "listed only once");
    }
  }
}

Baseline Read(const Field& file) {
  const std::int64_t version = file["format_version"].Count();
  if (version < 1 || version > kFormatVersion) {
    throw std::invalid_argument(
        fmt::format("its format_version is {} and this release reads 1 to {}; use a newer release",
                    version, kFormatVersion));
  }
  const std::int64_t world_size = file["world_size"].Count();
  file["world_size"].Require(world_size > 0 && world_size <= kMaxRanks,
                             fmt::format("from 1 to {}", kMaxRanks));
  Baseline baseline{.world_size = static_cast<int>(world_size), .is_old = version == 1};
  ReadRanks(file, baseline);
  if (!baseline.is_old || file.Has("work")) ReadWork(file, baseline);
  baseline.steps = file["steps"].Count();
  ReadCollectives(file, baseline);
  for (const Field& rule : file["findings"].Items()) baseline.findings.insert(rule.Text());
  if (file.Has("time")) {
    StepTime& time = baseline.time.emplace(StepTime{.device = file["time"]["device"].Text()});
    const Field launches = file["time"]["launches_ms"];
    for (const Field& launch : launches.Items()) time.launches_ms.push_back(launch.Positive());
    launches.Require(!time.launches_ms.empty(), "a list of at least one time");
    std::ranges::sort(time.launches_ms);
  }
  return baseline;
}

}  // namespace

std::string BaselineJson(const Baseline& baseline) {
  Folded<int> costs;
  Folded<int> operators;
  Folded<int> tables;
  std::map<const WorkTable*, Json> written;
  for (const auto& [rank, work] : baseline.ranks) {
    costs.Add(
        rank,
        {{"flops", work.flops}, {"bytes_sent", work.bytes_sent}, {"peak_bytes", work.peak_bytes}});
    operators.Add(rank, Json::object({{"calls", *work.operators}}));
    const auto [table, is_new] = written.try_emplace(work.work.get());
    if (is_new) table->second = WorkJson(*work.work);
    tables.Add(rank, table->second);
  }
  Folded<std::string> groups;
  for (const auto& [group, calls] : baseline.collectives) groups.Add(group, calls);
  Json collectives = Json::array();
  for (const auto& [calls, names] : groups.entries) {
    collectives.push_back({{"groups", names}, {"calls", calls}});
  }
  Json json = {{"format_version", kFormatVersion}, {"world_size", baseline.world_size},
               {"steps", baseline.steps},          {"findings", baseline.findings},
               {"costs", ByRanks(costs)},          {"collectives", collectives},
               {"operators", ByRanks(operators)},  {"work", ByRanks(tables)}};
  if (baseline.time) {
    json["time"] = {{"device", baseline.time->device}, {"launches_ms", baseline.time->launches_ms}};
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Result<Baseline> ParseBaseline(std::string_view json) {
  const Result<Json> parsed = ParseJson<Json>(json);
  if (!parsed.ok()) return parsed.error();
  try {
    return Read(Field(*parsed, ""));
  } catch (const std::invalid_argument& error) {
    return UsageError(error.what());
  }
}

Result<Baseline> ReadBaseline(const std::filesystem::path& file) {
  const Result<std::string> text = ReadTextFile(file);
  if (!text.ok()) {
    return UsageError(text.error().message + "; --write-baseline writes a baseline");
  }
  Result<Baseline> baseline = ParseBaseline(*text);
  if (baseline.ok()) return baseline;
  return UsageError(fmt::format("{} is not a usable baseline: {}", file.string(),
                                Printable(baseline.error().message)));
}

}  // namespace et
