#include "et/trace/node_patterns.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <string>

namespace et {
namespace {

const std::string kLearnedNode =
    R"({"id": 12, "name": "a", "values": [[3,40,"cpu"],-1,0.5,true,[]], "attrs": {"k": ""}})";

std::string TokensText(const JsonToken& root) {
  std::string text;
  for (const JsonToken* token = &root; token != root.next(); ++token) {
    text += fmt::format("{} {} {} {} {} {}\n", static_cast<int>(token->kind), token->size,
                        token->extent, token->integer, token->real, token->text);
  }
  return text;
}

TEST(NodePatterns, ReadsOtherNumbersAndNamesAndThenThePatternAgain) {
  NodePatterns patterns;
  patterns.Learn(kLearnedNode);
  JsonTape tape;
  for (
      const std::string& text :
      {std::string(
           R"({"id": 123, "name": "a", "values": [[31,4,"cuda:0"],7,0,true,[]], "attrs": {"j": "x"}},)"),
       kLearnedNode}) {
    const NodePatterns::Match match = patterns.Parse(text);
    ASSERT_NE(match.root, nullptr) << text;
    ASSERT_EQ(tape.Parse(text), JsonTape::Outcome::kParsed);
    EXPECT_EQ(TokensText(*match.root), TokensText(tape.root()));
    EXPECT_EQ(match.length, tape.consumed());
  }
}

TEST(NodePatterns, AgreesWithTheParserOnEveryEditOrDeclines) {
  NodePatterns patterns;
  patterns.Learn(kLearnedNode);
  JsonTape tape;
  int matches = 0;
  for (std::size_t at = 0; at < kLearnedNode.size(); ++at) {
    EXPECT_EQ(patterns.Parse(kLearnedNode.substr(0, at)).root, nullptr);
    for (std::size_t removed = 0; removed < 6; ++removed) {
      for (const char* added : {"", "7", "\"", "\\", "\n", ",", "]", " ", ".5", "e3", "-", "\"b\"",
                                "9223372036854775808"}) {
        const std::string text = std::string(kLearnedNode).replace(at, removed, added);
        const NodePatterns::Match match = patterns.Parse(text);
        if (match.root == nullptr) continue;
        ++matches;
        ASSERT_EQ(tape.Parse(text), JsonTape::Outcome::kParsed) << text;
        ASSERT_EQ(TokensText(*match.root), TokensText(tape.root())) << text;
        ASSERT_EQ(match.length, tape.consumed()) << text;
      }
    }
  }
  EXPECT_GT(matches, 100);
}

}  // namespace
}  // namespace et
