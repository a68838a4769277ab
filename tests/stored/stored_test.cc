// Files that earlier releases wrote must still open. README.md describes the folders.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "support/edited_job.h"
#include "support/script.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::Ne;

std::vector<fs::path> Releases() {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(ET_SOURCE_DIR "/tests/stored")) {
    if (entry.is_directory()) folders.push_back(entry.path());
  }
  return folders;
}

Words LinesOf(const fs::path& file) {
  Words lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (!line.empty() && !line.starts_with('#')) lines.push_back(line);
  }
  if (lines.empty()) throw std::runtime_error(file.string() + " lists nothing");
  return lines;
}

// The type of the value at each path, with the items of a list under one path.
void AddFields(const json& value, const std::string& path, std::set<std::string>& fields) {
  fields.insert(path + ": " + (value.is_number_integer() ? "integer" : value.type_name()));
  // Below these, the keys are the job's operators and dtypes.
  if (!value.is_structured() || path.ends_with(".calls") || path.ends_with(".flops")) return;
  for (const auto& item : value.items()) {
    AddFields(item.value(), path + (value.is_array() ? "[]" : "." + item.key()), fields);
  }
}

std::set<std::string> FieldsOf(const json& document) {
  std::set<std::string> fields;
  AddFields(document, "", fields);
  for (const json& check : document.is_object() ? document.value("checks", json()) : json()) {
    fields.insert("the check " + check.at("name").dump());
  }
  if (document.contains("verdict")) fields.insert("the verdict " + document["verdict"].dump());
  return fields;
}

struct Command {
  fs::path release;
  int status = 0;
  std::string name;
  std::string line;
};

std::vector<Command> Commands() {
  std::vector<Command> commands;
  for (const fs::path& release : Releases()) {
    for (const std::string& line : LinesOf(release / "commands.txt")) {
      Command& command = commands.emplace_back(release);
      std::istringstream words(line);
      std::getline(words >> command.status >> command.name, command.line);
    }
  }
  return commands;
}

class Stored : public Script {
 protected:
  Stored() {
    for (const fs::path& release : Releases()) {
      fs::copy(release, File(release.filename()), fs::copy_options::recursive);
      for (const fs::directory_entry& fixture : fs::directory_iterator(Fixture(""))) {
        fs::create_symlink(fixture, File(release.filename() / fixture.path().filename()));
      }
    }
  }

  // Runs in a copy of the release's folder, which also holds the fixtures.
  Ending In(const fs::path& release, const std::string& script) const {
    return Sh("cd " + release.filename().string() + " && " + script);
  }
};

class StoredCommand : public Stored, public testing::WithParamInterface<Command> {};

TEST_P(StoredCommand, KeepsItsStatusAndFields) {
  const Command& command = GetParam();
  const Ending ending = In(command.release, "set -o pipefail && " + command.line);
  ASSERT_EQ(ending.status, command.status) << command.line << ending;
  const fs::path stored = command.release / (command.name + ".json");
  if (!fs::exists(stored)) return;
  std::set<std::string> missing = FieldsOf(ReadJson(stored));
  for (const std::string& field :
       FieldsOf(ReadJson(File(command.release.filename() / "out.json")))) {
    missing.erase(field);
  }
  EXPECT_THAT(missing, testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Each, StoredCommand, testing::ValuesIn(Commands()), [](const auto& one) {
  return one.param.release.filename().string() + "_" + one.param.name;
});

TEST_F(Stored, AnUnchangedJobPassesItsBaseline) {
  for (const fs::path& release : Releases()) {
    for (const fs::directory_entry& job : fs::directory_iterator(release / "baselines")) {
      EXPECT_THAT(In(release, fmt::format("et_conformance {0} --level static --baseline "
                                          "baselines/{0}/baseline.json",
                                          job.path().filename().string())),
                  FieldsAre(0, HasSubstr("Rewrite it with --write-baseline")))
          << job;
    }
  }
}

TEST_F(Stored, AChangeThatTheBaselineCannotPriceIsIncomplete) {
  const EditedJob job(Fixture("mlp_step"), 0, {{R"("aten::relu")", "aten::relu", "aten::tanh"}});
  for (const fs::path& release : Releases()) {
    EXPECT_THAT(In(release,
                   "et_conformance --level static --baseline "
                   "baselines/mlp_step/baseline.json " +
                       job.path().string()),
                FieldsAre(3, HasSubstr("Rewrite the baseline from the code before this change")))
        << release;
  }
}

TEST_F(Stored, FlopsThatAReleaseCountedDifferentlyAreNoChange) {
  json baseline = ReadJson(File("c73a0d1/baselines/mlp_step/baseline.json"));
  baseline["costs"][0]["flops"] = json::object();
  Write("b.json", baseline.dump());
  EXPECT_EQ(Sh("et_conformance c73a0d1/mlp_step --level static --baseline b.json").status, 0);
}

TEST_F(Stored, AnOldBaselineExcusesNothing) {
  const std::string recordings = ET_SOURCE_DIR "/tests/recordings/";
  // Each case is a fault that the job's own baseline, in the oldest format, says nothing of.
  const auto gate = [&](const std::string& name, const std::string& damage) {
    fs::remove_all(File("job"));
    fs::copy(recordings + name, File("job"));
    Sh("et_conformance job --level static --write-baseline b.json");
    json baseline = ReadJson(File("b.json"));
    baseline["format_version"] = 1;
    baseline["findings"].clear();
    baseline.erase("work");
    Write("b.json", baseline.dump());
    return Sh(damage + " && et_conformance job --level static --baseline b.json");
  };
  EXPECT_EQ(gate("ddp", "true").status, 0);
  EXPECT_THAT(gate("ddp", "rm job/rank-1.*"), FieldsAre(Ne(0), HasSubstr("PATH-")));
  EXPECT_THAT(
      gate("ddp", R"(gunzip job/*.notes.gz && sed -i 's/"end":true/"end":false/' job/*.notes)"),
      FieldsAre(Ne(0), HasSubstr("ended within the step")));
  EXPECT_THAT(gate("hidden_work", "true"), FieldsAre(Ne(0), HasSubstr("WORK-")));
}

// Expected-failure lists name rules by their ids.
TEST_F(Stored, RulesKeepTheirIdsAndSeverities) {
  // CHANGELOG.md has the upgrade step for each.
  const std::map<std::string, std::string> changed = {
      {"FILE-013 warning", "FILE-013 incomplete"}, {"REPLAY-024 incomplete", "REPLAY-024 warning"}};
  const std::string rules = "\n" + Sh("et_conformance --list-rules | tr -s ' '").output;
  for (const fs::path& release : Releases()) {
    for (const std::string& rule : LinesOf(release / "rules.txt")) {
      EXPECT_THAT(rules,
                  HasSubstr("\n" + (changed.contains(rule) ? changed.at(rule) : rule) + " "));
    }
  }
}

}  // namespace
}  // namespace et
