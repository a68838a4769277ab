#ifndef ET_TOOLS_KIT_FLAGS_H_
#define ET_TOOLS_KIT_FLAGS_H_

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "command_line.h"
#include "et/report/certificate.h"
#include "et/summary/difference.h"

// The flags that et_conformance and et_trace share.
namespace et {

inline void AddLevelFlag(CLI::App& app, Level& chosen, const std::string& description) {
  const auto set = [&chosen](const std::string& name) {
    for (const Level level : {Level::kStatic, Level::kProbe, Level::kReplay}) {
      if (name == ToString(level)) chosen = level;
    }
  };
  app.add_option_function<std::string>("--level", set, description)
      ->check(CLI::IsMember({"static", "probe", "replay"}).description(""))
      ->type_name("LEVEL");
}

inline void AddToleranceFlag(CLI::App& app, Tolerances& tolerances) {
  const auto set = [&tolerances](const std::vector<std::string>& assignments) {
    for (const std::string& assignment : assignments) {
      const Status status = tolerances.Set(assignment);
      if (!status.ok()) throw CLI::ValidationError("--tolerance", status.error().message);
    }
  };
  app.add_option_function<std::vector<std::string>>(
         "--tolerance", set,
         "How much a figure may grow; may be repeated. By default flops=1, bytes_sent=1, "
         "peak_memory=5, operators=5, collectives=0, time=10")
      ->allow_extra_args(false)
      ->type_name("NAME=PERCENT");
}

// These only pass through to et_replay.
inline void AddReplayerFlags(CLI::App& app) {
  app.add_option("--load-library", "Load a library of custom operators; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("FILE");
  app.add_option("--seed", "The seed of all generated data; by default 0")
      ->check(CLI::TypeValidator<std::uint64_t>(""))
      ->type_name("N");
  CLI::Option* const cpu = app.add_flag("--cpu", "Replay on the CPU, even where there is a GPU");
  app.add_option("--gpu", "Replay on this GPU")
      ->check(CLI::TypeValidator<unsigned>(""))
      ->type_name("N")
      ->excludes(cpu);
}

// Those of the parsed flags that et_replay must get too.
inline std::vector<std::string> ReplayerArguments(const CLI::App& app, const Limits& limits) {
  std::vector<std::string> arguments = LimitFlags(limits);
  for (const std::string flag : {"--groups", "--skip", "--load-library", "--seed", "--gpu"}) {
    for (const std::string& value : app.get_option(flag)->results()) {
      arguments.insert(arguments.end(), {flag, value});
    }
  }
  if (app.count("--cpu") > 0) arguments.emplace_back("--cpu");
  return arguments;
}

}  // namespace et

#endif  // ET_TOOLS_KIT_FLAGS_H_
