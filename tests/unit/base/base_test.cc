#include <gmock/gmock.h>

#include <filesystem>
#include <numeric>
#include <set>
#include <sstream>

#include "et/base/byte_source.h"
#include "et/base/files.h"
#include "et/base/finding.h"
#include "et/base/numbers.h"
#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using ::testing::_;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

TEST(Numbers, StickAtTheTopInsteadOfOverflowing) {
  const std::vector<std::int64_t> huge = {kSaturated - 1, 2, 3};
  EXPECT_EQ(Sum(huge), kSaturated);
  EXPECT_EQ(Product(huge), kSaturated);
  EXPECT_EQ(Sum(std::span(huge).last(2)), 5);
  EXPECT_EQ(Product(std::span(huge).last(2)), 6);
  EXPECT_EQ(Product({}), 1);
}

TEST(Numbers, HashDependsOnOrderAndLength) {
  EXPECT_EQ(std::set({HashOf(1, 2), HashOf(2, 1), HashOf(1, 2, 0), HashOf(0), HashOf(0, 0)}).size(),
            5);
}

TEST(Text, EscapesControlCharactersButNotUnicode) {
  EXPECT_EQ(Printable("a\n\x1b[31m\x7f é"), "a\\n\\x1b[31m\\x7f é");
  EXPECT_EQ(Printable("\u009bJ \u202ez \x9b"), "\\u009bJ \\u202ez \ufffd");
}

TEST(Text, FormatsCountsAndSizes) {
  EXPECT_EQ(Counted(0, "rank"), "0 ranks");
  EXPECT_EQ(Counted(1, "rank"), "1 rank");
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1024), "1.0 KiB");
  EXPECT_EQ(FormatBytes(std::int64_t{3} << 29), "1.5 GiB");
  EXPECT_EQ(FormatBytes(kSaturated), "8.0 EiB");
}

TEST(Text, LeavesOutTheMiddleOfALongList) {
  std::vector<int> numbers(100);
  std::iota(numbers.begin(), numbers.end(), 0);
  EXPECT_THAT(FormatList(numbers), MatchesRegex(R"(\[0, 1, .*, \.\.\., 99\])"));
  EXPECT_EQ(FormatList(std::vector<std::int64_t>{2, 3}), "[2, 3]");
}

TEST(Text, ParsesOnlyAWholeNumberThatFits) {
  EXPECT_EQ(ParseInteger<int>("-12"), -12);
  for (const char* text : {"", "12x", " 12", "99999999999"}) {
    EXPECT_EQ(ParseInteger<int>(text), std::nullopt) << text;
  }
}

TEST(Text, CutsAndLowers) {
  EXPECT_EQ(FirstLine("one\ntwo"), "one");
  EXPECT_EQ(Lowercase("Rank_3"), "rank_3");
}

TEST(RuleCatalogue, FollowsTheEnumWithUniqueIdsAndFullText) {
  std::size_t position = 0;
  for (const RuleInfo& info : RuleCatalogue()) {
    EXPECT_EQ(static_cast<std::size_t>(info.rule), position++) << info.id;
    EXPECT_EQ(FindRule(info.id), info.rule) << info.id;
    EXPECT_THAT(std::string(info.id), MatchesRegex("[A-Z]+-[0-9]{3}"));
    EXPECT_FALSE(info.requirement.empty() || info.remedy.empty()) << info.id;
  }
  EXPECT_EQ(FindRule("NONE-001"), std::nullopt);
}

TEST(RuleCatalogue, NamesSeverities) {
  EXPECT_EQ(ToString(Severity::kWarning), "warning");
  EXPECT_EQ(ToString(Severity::kIncomplete), "incomplete");
  EXPECT_EQ(ToString(Severity::kError), "error");
}

TEST(Findings, FoldsRepeatsWithOneSubjectIntoTheFirst) {
  Findings findings;
  findings.Add(Rule::kMissingKey, 4, "first", "id");
  findings.Add(Rule::kMissingKey, 5, "other", "name");
  findings.Add(Rule::kMissingKey, 6, "repeat", "id");
  EXPECT_THAT(findings, ElementsAre(AllOf(IsFinding("FILE-004", "first"), IsAt(std::nullopt, 4),
                                          Field(&Finding::count, 2)),
                                    IsFinding("FILE-004", "other")));
  EXPECT_TRUE(findings.Has(Rule::kMissingKey) && findings.Has(Severity::kError));
  EXPECT_FALSE(findings.Has(Rule::kCutOff) || findings.Has(Severity::kWarning));
}

TEST(Findings, MergeGivesItsRankOnlyToFindingsAboutOneTrace) {
  Findings part;
  part.Add(Rule::kCutOff, 4, "no rank");
  part.Add({.rule = Rule::kDoubledRank, .place = {.rank = 7}});
  part.Add({.rule = Rule::kKindDiffers, .involves = {{.rank = 0}, {.rank = 1}}});
  Findings all;
  all.Merge(part, 2);
  all.Merge(part, 3);
  EXPECT_THAT(all, ElementsAre(IsAt(2, 4), IsAt(7, std::nullopt), IsAt(std::nullopt, std::nullopt),
                               IsAt(3, 4)));
}

TEST(Findings, PrintPlaceIdAndRepeatsOnOneLine) {
  std::ostringstream out;
  out << Finding{.rule = Rule::kCutOff, .place = {1, 42}, .message = "a\nb", .count = 3};
  EXPECT_EQ(out.str(), "rank 1: node 42: error FILE-002: a\\nb (and 2 more like it)");
}

TEST(Result, HoldsAValueOrWhoIsAtFault) {
  EXPECT_EQ(*Result<int>(3), 3);
  EXPECT_THAT(Ok(), IsOk());
  EXPECT_THAT(Status(TraceError("broken")), FailsWith("broken"));
  EXPECT_EQ(UsageError("").fault, Fault::kUsage);
  EXPECT_EQ(TraceError("").fault, Fault::kTrace);
  EXPECT_EQ(MachineError("").fault, Fault::kMachine);
}

TEST(ParallelFor, VisitsEachIndexOnce) {
  EXPECT_GE(UsableCores(), 1);
  for (const std::size_t count : {0, 1, 1000}) {
    std::vector<int> visits(count);
    ParallelFor(count, [&](std::size_t index) { ++visits.at(index); });
    EXPECT_THAT(visits, Each(1));
  }
}

class Files : public ::testing::Test {
 protected:
  const TemporaryFolder folder_ = *TemporaryFolder::Create();
  const fs::path file_ = folder_.path() / "report.json";
};

TEST_F(Files, WriteReplacesTheTextAndLeavesNoDraft) {
  EXPECT_THAT(CheckWritable(file_), IsOk());
  ASSERT_THAT(WriteAtomically(file_, "a longer old text"), IsOk());
  ASSERT_THAT(WriteAtomically(file_, "new"), IsOk());
  EXPECT_EQ(*ReadFile(file_), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(Files, ANameCannotLeaveItsFolder) {
  const fs::path inside = folder_.path() / "resources";
  fs::create_directory(inside);
  ASSERT_THAT(WriteAtomically(file_, "private"), IsOk());
  ASSERT_THAT(WriteAtomically(inside / "data", "shared"), IsOk());
  fs::create_symlink(file_, inside / "link");
  EXPECT_EQ(FindFileInside(inside, "/elsewhere/data"), inside / "data");
  for (const std::string& name :
       {file_.string(), std::string("../report.json"), std::string("link")}) {
    EXPECT_FALSE(FindFileInside(inside, name)) << name;
  }
}

TEST_F(Files, ADeviceIsWrittenInPlace) {
  EXPECT_THAT(WriteAtomically("/dev/null", "text"), IsOk());
  EXPECT_THAT(WriteAtomically("/dev/full", "text"), FailsWith(::testing::HasSubstr("No space")));
}

TEST_F(Files, WriteFollowsALink) {
  const fs::path link = folder_.path() / "link";
  fs::create_symlink(file_, link);
  ASSERT_THAT(WriteAtomically(link, "text"), IsOk());
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(*ReadFile(file_), "text");
  EXPECT_THAT(CheckWritable(link), IsOk());
}

TEST_F(Files, WriteIntoAMissingFolderFailsAsTheCheckForetells) {
  const fs::path path = folder_.path() / "missing" / "report.json";
  fs::create_symlink(path, file_);
  EXPECT_THAT(CheckWritable(path), FailsWith(HasSubstr("No such file")));
  EXPECT_THAT(WriteAtomically(path, "text"), FailsWith(HasSubstr(path.string())));
  EXPECT_THAT(WriteAtomically(file_, "text"), FailsWith(HasSubstr("No such file")));
}

TEST_F(Files, AFolderIsNeitherReadNorWritten) {
  EXPECT_THAT(CheckWritable(folder_.path()), FailsWith(HasSubstr("it is a folder")));
  EXPECT_THAT(ReadFile(folder_.path()), FailsWith(HasSubstr("is a folder")));
  EXPECT_THAT(ReadStart(folder_.path(), 4), FailsWith(_));
}

TEST_F(Files, ReadingAMissingFileNamesIt) {
  EXPECT_THAT(ReadFile(file_), FailsWith(HasSubstr("report.json: No such file")));
  EXPECT_THAT(ReadStart(file_, 4), FailsWith(HasSubstr("report.json: No such file")));
}

TEST_F(Files, ReadStartStopsAtTheLimitOrTheEnd) {
  ASSERT_THAT(WriteAtomically(file_, "abcdef"), IsOk());
  EXPECT_EQ(*ReadStart(file_, 4), "abcd");
  EXPECT_EQ(*ReadStart(file_, 40), "abcdef");
}

TEST_F(Files, ATemporaryFolderGoesWithItsContents) {
  {
    const TemporaryFolder inner = *TemporaryFolder::Create(folder_.path());
    EXPECT_EQ(inner.path().parent_path(), folder_.path());
    ASSERT_THAT(WriteAtomically(inner.path() / "file", "text"), IsOk());
  }
  EXPECT_TRUE(fs::is_empty(folder_.path()));
  EXPECT_THAT(TemporaryFolder::Create(file_), FailsWith(HasSubstr("cannot create")));
}

TEST(ByteSource, TextFallsShortOnlyAtItsEnd) {
  const auto source = OpenText("abcdef");
  std::string buffer(4, ' ');
  EXPECT_EQ(*source->Read(buffer), 4);
  EXPECT_DOUBLE_EQ(source->Progress(), 4.0 / 6);
  EXPECT_EQ(*source->Read(buffer), 2);
  EXPECT_EQ(buffer, "efcd");
  EXPECT_EQ(*source->Read(buffer), 0);
  EXPECT_FALSE(source->EndedEarly());
}

}  // namespace
}  // namespace et
