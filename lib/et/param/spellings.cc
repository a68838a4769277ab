#include "et/param/command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "et/base/limits.h"
#include "et/base/text.h"

namespace et {
namespace {

enum class Handling : std::uint8_t {
  kRenamed,
  kRefused,
  kIgnored,
  kIgnoredWithValue,
  kIgnoredWithValues,
};

struct ParamFlag {
  std::string_view name;
  Handling handling;
  std::string_view text;  // Our name for a renamed flag; otherwise the reason shown to the user.
};

constexpr std::string_view kDead = "it has none in PARAM either";
constexpr std::string_view kVendor = "it needs modules that are not public";
constexpr std::string_view kLookups = "shapes come from the trace, and indices from --seed";
constexpr std::string_view kNoGenerator =
    "no code is generated; et_trace plan shows what would run";

using enum Handling;
constexpr auto kParamFlags = std::to_array<ParamFlag>({
    {"--allow-list", kRenamed, "--allow-ops"},
    {"--c", kRenamed, "--check-results"},
    {"--cuda", kRenamed, "--gpu"},
    {"--data-accuracy-localpath", kRenamed, "--data-accuracy-savemodepath"},
    {"--data-accuracy-path", kRenamed, "--data-accuracy-savemodepath"},
    {"--do-warm-up", kRenamed, "--warmup-iter=1"},
    {"--eg", kRenamed, "--et"},
    {"--enable-lazy-tensor-allocation", kRenamed, "--recycle-storages"},
    {"--enable-profiler", kRenamed, "--profile-replay"},
    {"--no-warm-up", kRenamed, "--warmup-iter=0"},
    {"--num-replays", kRenamed, "--iter"},
    {"--pg-init-method", kRenamed, "--init-method"},
    {"--skip-node-file", kRenamed, "--replay-config"},
    {"--update-skip-node-file", kRenamed, "--update-replay-config"},
    {"--warmup", kRenamed, "--warmup-iter"},
    {"--z", kRenamed, "--blocking"},
    {"-w", kRenamed, "--warmup-iter"},
    {"--data-accuracy-dtype", kRefused,
     "collectives keep their recorded dtypes; record the job in that dtype"},
    {"--data-accuracy-numelems", kRefused,
     "collectives keep their recorded sizes; --max-msg-cnt makes a run smaller"},
    {"--generator", kRefused, kNoGenerator},
    {"-g", kRefused, kNoGenerator},
    {"--alpha", kIgnoredWithValue, kLookups},
    {"--batch", kIgnoredWithValue, kLookups},
    {"--batch-size", kIgnoredWithValue, kLookups},
    {"--bitwidth", kIgnoredWithValue, kVendor},
    {"--data-accuracy-uploadpath", kIgnoredWithValue, kVendor},
    {"--delay", kIgnoredWithValue, kDead},
    {"--device-memory-threshold", kIgnoredWithValue,
     "--recycle-storages frees each storage at its last use"},
    {"--disable-parallel-read", kIgnored, "each rank reads its own trace"},
    {"--dtype", kIgnoredWithValue, "dtypes come from the trace"},
    {"--dump", kIgnored, kDead},
    {"--dump-path", kIgnoredWithValue, kDead},
    {"--enable-local-report", kIgnored, "rank 0 reports for all ranks"},
    {"--force-async", kIgnored, "collectives overlap as they did in the job"},
    {"--ibv-devices", kIgnoredWithValue, "set NCCL_IB_HCA or GLOO_SOCKET_IFNAME"},
    {"--init-device", kIgnored, kDead},
    {"--init-only", kIgnored, kDead},
    {"--log", kIgnoredWithValue, "the report is always printed"},
    {"--log-level", kIgnoredWithValue, "the report is always printed"},
    {"--num-tpu-cores", kIgnoredWithValue, "there is no TPU backend"},
    {"--output", kIgnoredWithValue, kVendor},
    {"--pooling-factor", kIgnoredWithValue, kLookups},
    {"--quant-a2a-embedding-dim", kIgnoredWithValue, kVendor},
    {"--quant-threshold", kIgnoredWithValue, kVendor},
    {"--regenerate-tensors", kIgnored, "every pass starts from the same inputs"},
    {"--rows", kIgnoredWithValue, kLookups},
    {"--separate", kIgnored, "compute and collectives always share their tensors"},
    {"-s", kIgnored, "compute and collectives always share their tensors"},
    {"--use-custom-perf-logger", kIgnoredWithValues, kDead},
    {"--use-ext-dist", kIgnored, kVendor},
    {"--use-ext-pg", kIgnored, kVendor},
    {"--use-perf-logger", kIgnoredWithValues, kDead},
    {"--use-timestamp", kIgnored, "an execution trace holds no times"},
});

// The flags that may be abbreviated to a prefix. The list is fixed, so that a new flag cannot make
// a prefix in someone's script ambiguous.
constexpr std::string_view kShortenable =
    "--cpu --cuda --debug --delay --device-memory-threshold --dump --dump-path "
    "--enable-lazy-tensor-allocation --et --generator --gpu --input --iter --output --output-path "
    "--profile-memory --profile-replay --replay-config --replay-mode --subgraph --tf32 "
    "--trace-path --update-replay-config --warmup-iter";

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
  for (const ParamFlag& flag : kParamFlags) names.push_back(flag.name);
  if (!name.starts_with("--") || std::ranges::count(names, name) > 0) return name;
  const auto completes = [&](std::string_view whole) { return whole.starts_with(name); };
  const std::vector<std::string_view> shortenable = SplitAtSpaces(kShortenable);
  if (takes_prefixes && std::ranges::count_if(shortenable, completes) == 1) {
    return std::string(*std::ranges::find_if(shortenable, completes));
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
    const auto* const flag = std::ranges::find(kParamFlags, *name, &ParamFlag::name);
    if (flag == kParamFlags.end()) {
      respelled.push_back(*name + argument.substr(equals));
    } else if (flag->handling == kRenamed) {
      respelled.push_back(std::string(flag->text) + argument.substr(equals));
    } else if (flag->handling == kRefused) {
      return UsageError(fmt::format("{} is not supported: {}", *name, flag->text));
    } else {
      notices.push_back(fmt::format("{} has no effect: {}", *name, flag->text));
      bool takes_more = flag->handling != kIgnored && equals == argument.size();
      for (; takes_more && next < arguments.size() && !arguments[next].starts_with('-'); ++next) {
        takes_more = flag->handling == kIgnoredWithValues;
      }
    }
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
