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
#include "et/gate/baseline_json.h"
#include "et/paths/content.h"

namespace et {
namespace {

using baseline_json::Field;
using baseline_json::Json;

constexpr int kFormatVersion = 2;

// Collects the ranks or process groups that have equal values, so the file lists each value once.
template <typename Owner>
class Folded {
 public:
  std::size_t Find(const Json& value) {
    const auto [position, is_new] = positions_.try_emplace(value, entries.size());
    if (is_new) entries.emplace_back(value, std::vector<Owner>());
    return position->second;
  }
  void Add(const Owner& owner, const Json& value) { entries[Find(value)].second.push_back(owner); }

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

constexpr auto kSizeLists =
    std::to_array<std::pair<const char*, std::vector<std::int64_t> WorkTable::*>>(
        {{"batch_sizes", &WorkTable::batch_sizes}, {"weight_sizes", &WorkTable::weight_sizes}});

constexpr auto kKernelAmounts = std::to_array<std::pair<std::string_view, double Kernel::*>>(
    {{"flops", &Kernel::flops},
     {"rows", &Kernel::rows},
     {"columns", &Kernel::columns},
     {"inner", &Kernel::inner},
     {"vector_steps", &Kernel::vector_steps},
     {"scalar_steps", &Kernel::scalar_steps},
     {"read", &Kernel::bytes_read},
     {"written", &Kernel::bytes_written},
     {"allocated", &Kernel::bytes_allocated},
     {"transferred", &Kernel::bytes_transferred}});
constexpr auto kProductNames = std::to_array<std::pair<std::string_view, ProductKind>>(
    {{"convolution", ProductKind::kConvolution}, {"attention", ProductKind::kAttention}});
constexpr auto kAttentionNames = std::to_array<std::pair<std::string_view, AttentionKernel>>(
    {{"flash", AttentionKernel::kFlash}, {"efficient", AttentionKernel::kEfficient}});

// Formats a kernel for the file, as in "float32 tensors=1 flops=768 read=640 written=96 host".
std::string KernelText(const Kernel& kernel) {
  std::string text = fmt::format("{} tensors={}", Describe(kernel.dtype).name, kernel.tensors);
  for (const auto& [name, amount] : kKernelAmounts) {
    if (kernel.*amount != 0) text += fmt::format(" {}={}", name, kernel.*amount);
  }
  for (const auto& [name, product] : kProductNames) {
    if (kernel.product == product) text += fmt::format(" {}", name);
  }
  for (const auto& [name, attention] : kAttentionNames) {
    if (kernel.attention == attention) text += fmt::format(" {}", name);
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
    for (const auto& [known, attention] : kAttentionNames) {
      if (name == known) kernel.attention = attention;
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
  json["recomputed_layers"] = work.recomputed_layers;
  for (const auto& [key, sizes] : kSizeLists) {
    json[key] = fmt::to_string(fmt::join(work.*sizes, " "));
  }
  return json;
}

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
  if (field.Has("recomputed_layers")) {
    work.recomputed_layers = field["recomputed_layers"].Count();
  }
  for (const auto& [key, sizes] : kSizeLists) {
    if (field.Has(key)) work.*sizes = field[key].Numbers();
    std::ranges::sort(work.*sizes);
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

// Reads a list whose entries give some ranks a part that they need not have.
template <typename Part, typename Reader>
void ReadPart(const Field& file, const std::string& key, Baseline& baseline, Part RankWork::* part,
              const Reader& read) {
  if (baseline.is_old || !file.Has(key)) return;
  for (const Field& entry : file[key].Items()) {
    const std::vector<int> ranks = entry["ranks"].Ranks(baseline.world_size);
    std::size_t entries = kSaturated;  // The fewest that one of these ranks has in `priced`.
    for (const int rank : ranks) {
      entry["ranks"].Require(baseline.ranks.contains(rank) && baseline.ranks[rank].work &&
                                 !(baseline.ranks[rank].*part),
                             "in work, and in no other entry of " + key);
      entries = std::min(entries, baseline.ranks[rank].work->priced.size());
    }
    const Part value = read(entry, entries);
    for (const int rank : ranks) baseline.ranks[rank].*part = value;
  }
}

std::shared_ptr<const StepOrder> ReadOrder(const Field& field, std::size_t entries) {
  OrderText text{field["steps"].Text()};
  for (const Field& call : field["calls"].Items()) text.calls.push_back(call.Text());
  std::optional<StepOrder> order = ParseOrder(text, entries);
  field.Require(order.has_value(), "as --write-baseline wrote it");
  return std::make_shared<StepOrder>(std::move(order).value_or(StepOrder()));
}

Machine ReadMachine(const Field& field) {
  const auto known = std::ranges::find_if(
      KnownMachines(), [&](const Machine& each) { return field.json() == each.name; });
  if (known != KnownMachines().end()) return *known;
  const Result<Machine> machine = ParseMachine(field.json().dump());
  field.Require(machine.ok(), "a machine's name, or what a machine file holds");
  return *machine;
}

// A built-in machine is stored by name, so that it gets the figures of the release that reads it.
Json StoredMachine(const Machine& machine) {
  const std::string text = MachineJson(machine);
  return std::ranges::count(KnownMachines(), text, MachineJson) > 0 ? Json(machine.name)
                                                                    : Json::parse(text);
}

// Writes a part of each rank that has it. Ranks that share an object have it converted once.
template <typename Part, typename Writer>
Json PartJson(const Baseline& baseline, Part RankWork::* part, const Writer& write) {
  Folded<int> folded;
  std::map<const void*, std::size_t> positions;
  for (const auto& [rank, work] : baseline.ranks) {
    if (!(work.*part)) continue;
    const auto [position, is_new] = positions.try_emplace(&*(work.*part));
    if (is_new) position->second = folded.Find(write(*(work.*part)));
    folded.entries[position->second].second.push_back(rank);
  }
  return ByRanks(folded);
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
  ReadPart(file, "order", baseline, &RankWork::order, ReadOrder);
  ReadPart(file, "memory", baseline, &RankWork::memory, [](const Field& field, std::size_t) {
    return std::make_shared<JobMemory>(baseline_json::ReadMemory(field));
  });
  ReadPart(file, "python", baseline, &RankWork::python,
           [](const Field& field, std::size_t) { return ReadPython(field); });
  ReadPart(file, "compiler", baseline, &RankWork::compiler,
           [](const Field& field, std::size_t) { return ReadCompiler(field); });
  ReadPart(file, "later_steps", baseline, &RankWork::later_steps,
           [](const Field& field, std::size_t) { return ReadLaterSteps(field); });
  if (file.Has("inputs")) baseline.inputs = baseline_json::ReadInputs(file["inputs"]);
  if (file.Has("machine")) baseline.machine = ReadMachine(file["machine"]);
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
  for (const auto& [rank, work] : baseline.ranks) {
    costs.Add(
        rank,
        {{"flops", work.flops}, {"bytes_sent", work.bytes_sent}, {"peak_bytes", work.peak_bytes}});
  }
  Folded<std::string> groups;
  for (const auto& [group, calls] : baseline.collectives) groups.Add(group, calls);
  Json collectives = Json::array();
  for (const auto& [calls, names] : groups.entries) {
    collectives.push_back({{"groups", names}, {"calls", calls}});
  }
  Json json = {{"format_version", kFormatVersion},
               {"world_size", baseline.world_size},
               {"steps", baseline.steps},
               {"findings", baseline.findings},
               {"costs", ByRanks(costs)},
               {"collectives", collectives},
               {"inputs", baseline_json::ToJson(baseline.inputs)}};
  const auto as_noted = [](const auto& part) { return baseline_json::ToJson(part); };
  json["operators"] = PartJson(baseline, &RankWork::operators, [](const Counts& calls) {
    return Json::object({{"calls", calls}});
  });
  json["work"] = PartJson(baseline, &RankWork::work, WorkJson);
  json["order"] = PartJson(baseline, &RankWork::order, [](const StepOrder& order) {
    const OrderText text = ToText(order);
    return Json{{"steps", text.steps}, {"calls", text.calls}};
  });
  json["memory"] = PartJson(baseline, &RankWork::memory, as_noted);
  json["python"] = PartJson(baseline, &RankWork::python, as_noted);
  json["compiler"] = PartJson(baseline, &RankWork::compiler, as_noted);
  json["later_steps"] = PartJson(baseline, &RankWork::later_steps, as_noted);
  if (baseline.machine) json["machine"] = StoredMachine(*baseline.machine);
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
    return UsageError(text.error().message +
                      ". Write the baseline with --write-baseline or, in a CMake project, by "
                      "building the target et_baselines");
  }
  Result<Baseline> baseline = ParseBaseline(*text);
  if (baseline.ok()) return baseline;
  return UsageError(fmt::format("{} is not a usable baseline: {}", file.string(),
                                Printable(baseline.error().message)));
}

}  // namespace et
