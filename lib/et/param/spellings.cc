#include "et/param/spellings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "et/base/limits.h"
#include "et/base/text.h"

namespace et {
namespace {

struct Alias {
  std::string_view old;
  std::string_view now;
};

constexpr auto kAliases = std::to_array<Alias>({
    {"--allow-list", "--allow-ops"},
    {"--c", "--check-results"},
    {"--cuda", "--gpu"},
    {"--data-accuracy-localpath", "--data-accuracy-savemodepath"},
    {"--data-accuracy-path", "--data-accuracy-savemodepath"},
    {"--do-warm-up", "--warmup-iter=1"},
    {"--eg", "--et"},
    {"--enable-lazy-tensor-allocation", "--recycle-storages"},
    {"--enable-profiler", "--profile-replay"},
    {"--no-warm-up", "--warmup-iter=0"},
    {"--num-replays", "--iter"},
    {"--pg-init-method", "--init-method"},
    {"--skip-node-file", "--replay-config"},
    {"--update-skip-node-file", "--update-replay-config"},
    {"--warmup", "--warmup-iter"},
    {"--z", "--blocking"},
    {"-w", "--warmup-iter"},
});

enum class Takes : std::uint8_t { kNothing, kValue, kValues };

struct Inert {
  std::string_view name;
  Takes takes;
  std::string_view why;
};

constexpr std::string_view kDead = "it has none in PARAM either";
constexpr std::string_view kVendor = "it needs modules that are not public";
constexpr std::string_view kLookups = "shapes come from the trace, and indices from --seed";

using enum Takes;
constexpr auto kInert = std::to_array<Inert>({
    {"--alpha", kValue, kLookups},
    {"--batch", kValue, kLookups},
    {"--batch-size", kValue, kLookups},
    {"--bitwidth", kValue, kVendor},
    {"--data-accuracy-uploadpath", kValue, kVendor},
    {"--delay", kValue, kDead},
    {"--device-memory-threshold", kValue, "--recycle-storages frees each storage at its last use"},
    {"--disable-parallel-read", kNothing, "each rank reads its own trace"},
    {"--dtype", kValue, "dtypes come from the trace"},
    {"--dump", kNothing, kDead},
    {"--dump-path", kValue, kDead},
    {"--enable-local-report", kNothing, "rank 0 reports for all ranks"},
    {"--force-async", kNothing, "collectives overlap as they did in the job"},
    {"--ibv-devices", kValue, "set NCCL_IB_HCA or GLOO_SOCKET_IFNAME"},
    {"--init-device", kNothing, kDead},
    {"--init-only", kNothing, kDead},
    {"--log", kValue, "the report is always printed"},
    {"--log-level", kValue, "the report is always printed"},
    {"--num-tpu-cores", kValue, "there is no TPU backend"},
    {"--output", kValue, kVendor},
    {"--pooling-factor", kValue, kLookups},
    {"--quant-a2a-embedding-dim", kValue, kVendor},
    {"--quant-threshold", kValue, kVendor},
    {"--regenerate-tensors", kNothing, "every pass starts from the same inputs"},
    {"--rows", kValue, kLookups},
    {"--separate", kNothing, "compute and collectives always share their tensors"},
    {"-s", kNothing, "compute and collectives always share their tensors"},
    {"--use-custom-perf-logger", kValues, kDead},
    {"--use-ext-dist", kNothing, kVendor},
    {"--use-ext-pg", kNothing, kVendor},
    {"--use-perf-logger", kValues, kDead},
    {"--use-timestamp", kNothing, "an execution trace holds no times"},
});

constexpr std::string_view kNoGenerator =
    "no code is generated; et_trace plan shows what would run";
constexpr auto kRefused = std::to_array<Alias>({
    {"--data-accuracy-dtype",
     "collectives keep their recorded dtypes; record the job in that dtype"},
    {"--data-accuracy-numelems",
     "collectives keep their recorded sizes; --max-msg-cnt makes a run smaller"},
    {"--generator", kNoGenerator},
    {"-g", kNoGenerator},
});

// A fixed list, so that a flag added later cannot make a script's prefix ambiguous.
constexpr auto kShortenable = std::to_array<std::string_view>({"--cpu",
                                                               "--cuda",
                                                               "--debug",
                                                               "--delay",
                                                               "--device-memory-threshold",
                                                               "--dump",
                                                               "--dump-path",
                                                               "--enable-lazy-tensor-allocation",
                                                               "--et",
                                                               "--generator",
                                                               "--gpu",
                                                               "--input",
                                                               "--iter",
                                                               "--output",
                                                               "--output-path",
                                                               "--profile-memory",
                                                               "--profile-replay",
                                                               "--replay-config",
                                                               "--replay-mode",
                                                               "--subgraph",
                                                               "--tf32",
                                                               "--trace-path",
                                                               "--update-replay-config",
                                                               "--warmup-iter"});

template <typename Table, typename Member>
const typename Table::value_type* Find(const Table& table, std::string_view name, Member member) {
  const auto found = std::ranges::find(table, name, member);
  return found == table.end() ? nullptr : &*found;
}

std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

Result<std::string> WholeName(const std::string& name, std::span<const std::string> known,
                              bool takes_prefixes) {
  std::vector<std::string_view> names(known.begin(), known.end());
  for (const Alias& alias : kAliases) names.push_back(alias.old);
  for (const Alias& refused : kRefused) names.push_back(refused.old);
  for (const Inert& inert : kInert) names.push_back(inert.name);
  if (!name.starts_with("--") || std::ranges::count(names, name) > 0) return name;
  const auto completes = [&](std::string_view whole) { return whole.starts_with(name); };
  if (takes_prefixes && std::ranges::count_if(kShortenable, completes) == 1) {
    return std::string(*std::ranges::find_if(kShortenable, completes));
  }
  const auto distance = [&](std::string_view whole) {
    return completes(whole) ? 0 : EditDistance(name, whole);
  };
  return UsageError(fmt::format("{} is not a flag; did you mean {}? See --help", name,
                                std::ranges::min(names, {}, distance)));
}

}  // namespace

Result<std::vector<std::string>> RespellFlags(std::span<const std::string> arguments,
                                              std::span<const std::string> known,
                                              bool takes_prefixes,
                                              std::vector<std::string>& notices) {
  std::vector<std::string> respelled;
  for (std::size_t next = 0; next < arguments.size();) {
    const std::string& argument = arguments[next++];
    const std::size_t equals = std::min(argument.find('='), argument.size());
    std::string typed = argument.substr(0, equals);
    if (typed.starts_with("--")) std::ranges::replace(typed, '_', '-');
    const Result<std::string> name = WholeName(typed, known, takes_prefixes);
    if (!name.ok()) return name.error();
    if (const Alias* refused = Find(kRefused, *name, &Alias::old)) {
      return UsageError(fmt::format("{} is not supported: {}", *name, refused->now));
    }
    if (const Inert* inert = Find(kInert, *name, &Inert::name)) {
      notices.push_back(fmt::format("{} has no effect: {}", *name, inert->why));
      bool takes_more = inert->takes != kNothing && equals == argument.size();
      for (; takes_more && next < arguments.size() && !arguments[next].starts_with('-'); ++next) {
        takes_more = inert->takes == kValues;
      }
      continue;
    }
    const Alias* const alias = Find(kAliases, *name, &Alias::old);
    respelled.push_back(std::string(alias != nullptr ? alias->now : *name) +
                        argument.substr(equals));
  }
  return respelled;
}

std::optional<std::vector<std::pair<int, int>>> ParseRankRanges(std::string_view text) {
  if (text == "all") return {{{0, kMaxRanks}}};
  std::vector<std::pair<int, int>> ranges;
  for (const std::string& part : SplitAtCommas(text)) {
    const std::size_t colon = part.find(':');
    const auto first = ParseInteger<int>(part.substr(0, colon));
    const auto last =
        colon == std::string::npos ? first : ParseInteger<int>(part.substr(colon + 1));
    if (!first || !last || *first < 0 || *last < *first) return std::nullopt;
    ranges.emplace_back(*first, *last);
  }
  return ranges;
}

}  // namespace et
