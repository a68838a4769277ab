// Holds the programs to what each release wrote and promised. README.md describes the folders.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "support/script.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::vector<fs::path> Releases() {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(ET_SOURCE_DIR "/tests/released")) {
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

class ReleasedCommand : public Script, public testing::WithParamInterface<Command> {};

TEST_P(ReleasedCommand, KeepsItsStatusAndFields) {
  const Command& command = GetParam();
  fs::copy(command.release, File("release"), fs::copy_options::recursive);
  const Ending ending = Sh("cd release && set -o pipefail && " + command.line);
  ASSERT_EQ(ending.status, command.status) << command.line << ending;
  const fs::path stored = command.release / "stored" / (command.name + ".json");
  if (!fs::exists(stored)) return;
  std::set<std::string> missing = FieldsOf(ReadJson(stored));
  for (const std::string& field : FieldsOf(ReadJson(File("release/out.json")))) {
    missing.erase(field);
  }
  EXPECT_THAT(missing, testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Each, ReleasedCommand, testing::ValuesIn(Commands()), [](const auto& one) {
  return one.param.release.filename().string() + "_" + one.param.name;
});

using Released = Script;

TEST_F(Released, FlagsRemain) {
  for (const fs::path& release : Releases()) {
    for (const std::string& line : LinesOf(release / "flags.txt")) {
      const std::string program = line.substr(0, line.find(':'));
      const std::string help = Sh(program + " --help").output;
      std::istringstream flags(line.substr(program.size() + 1));
      for (std::string flag; flags >> flag;) {
        EXPECT_THAT(help, testing::ContainsRegex("(\n {2,10}|, +)" + flag + "[ ,\n]")) << program;
      }
    }
  }
}

TEST_F(Released, RulesKeepTheirIdsAndSeverities) {
  const std::string rules = "\n" + Sh("et_conformance --list-rules | tr -s ' '").output;
  for (const fs::path& release : Releases()) {
    for (const std::string& rule : LinesOf(release / "rules.txt")) {
      EXPECT_THAT(rules, testing::HasSubstr("\n" + rule + " "));
    }
  }
}

}  // namespace
}  // namespace et
