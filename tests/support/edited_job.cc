#include "support/edited_job.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "et/paths/job_paths.h"
#include "support/programs.h"

namespace et {
namespace fs = std::filesystem;
namespace {

void Apply(const Edit& edit, std::string& text) {
  if (edit.marker.empty()) {
    const std::size_t at = text.find(edit.from);
    ASSERT_NE(at, std::string::npos) << edit.from;
    text.replace(at, edit.from.empty() ? text.size() : edit.from.size(), edit.to);
    return;
  }
  const std::size_t marker = text.find(edit.marker);
  ASSERT_NE(marker, std::string::npos) << edit.marker;
  // The observer opens each node on a line of its own.
  const std::size_t begin = text.rfind("{\n", marker);
  std::string node = text.substr(begin, text.find("{\n", marker) - begin);
  const std::size_t length = node.size();
  ASSERT_NE(node.find(edit.from), std::string::npos) << edit.from << " in " << node;
  for (auto at = node.find(edit.from); at != std::string::npos;
       at = node.find(edit.from, at + edit.to.size())) {
    node.replace(at, edit.from.size(), edit.to);
  }
  text.replace(begin, length, node);
}

}  // namespace

std::string Unzipped(const fs::path& file) { return *ReadStart(file, std::size_t{32} << 20U); }

EditedJob::EditedJob(const fs::path& job, int rank, const std::vector<Edit>& edits)
    : folder_(*TemporaryFolder::Create()) {
  const JobPaths paths = *FindJob(job);
  for (const RankPaths& trace : paths.ranks) {
    const fs::path copy = folder_.path() / trace.trace.filename();
    if (trace.rank.value_or(0) != rank) {
      fs::create_symlink(fs::absolute(trace.trace), copy);
      continue;
    }
    std::string text = Unzipped(trace.trace);
    for (const Edit& edit : edits) Apply(edit, text);
    edited_file_ = fs::path(copy).replace_extension();
    EXPECT_TRUE(WriteAtomically(edited_file_, text).ok());
  }
}

void ExpectRejected(const fs::path& job, const Defect& defect) {
  const EditedJob edited(job, defect.rank, defect.edits);
  const Certified certified = Certify(edited.path(), {"--level", "static"});
  ASSERT_EQ(certified.ending.status, 1) << certified.ending;
  const auto is_at_rank = [&](const nlohmann::json& place) {
    return place.at("rank") == defect.rank;
  };
  const auto is_expected = [&](const nlohmann::json& finding) {
    if (finding.at("rule") != defect.rule || finding.at("severity") != "error") return false;
    return defect.is_tie ? finding.at("rank").is_null() &&
                               std::ranges::any_of(finding.at("involves"), is_at_rank)
                         : is_at_rank(finding);
  };
  EXPECT_TRUE(std::ranges::any_of(certified.json.at("findings"), is_expected)) << certified.ending;
}

}  // namespace et
