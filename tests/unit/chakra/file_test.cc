#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/chakra/file.h"
#include "et/chakra/order.h"
#include "et/chakra/rank_file.h"
#include "et/testing/matchers.h"
#include "support/chakra_files.h"

namespace et::chakra {
namespace {

namespace bytes = et::wire;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

File Parsed(const std::string& nodes) { return Read(*OpenText(bytes::Header() + nodes)); }

Findings FaultsOf(const std::string& node) {
  Findings findings;
  CheckNode(Parsed(node).nodes.at(0), /*rank=*/0, /*world_size=*/2, {}, findings);
  return findings;
}

// The ids in the order of issue, with "w" before a wait.
std::string OrderOf(const std::string& nodes, Findings& findings) {
  const File file = Parsed(nodes);
  std::string text;
  for (const Order::Step& step : FindOrder(file, findings).steps) {
    text += (step.is_wait ? "w" : "") + std::to_string(file.nodes[step.node].id) + " ";
  }
  return text;
}

TEST(ChakraFile, ReadsWhatAnotherWriterWroteAndWritesItBack) {
  const File file = Parsed(bytes::Compute(1) + bytes::Collective(2, {1}, 128));
  for (const File& each : {file, Read(*OpenText(Encode(file)))}) {
    EXPECT_THAT(each.findings, IsEmpty());
    ASSERT_EQ(each.nodes.size(), 2U);
    EXPECT_EQ(each.nodes[1].type, NodeType::kCollective);
    EXPECT_THAT(each.nodes[1].dependencies, ElementsAre(1));
    EXPECT_EQ(each.nodes[1].attributes.Integer("comm_size"), 128);
  }
}

TEST(ChakraFile, KeepsTheWholeNodesOfAFileThatIsCutAnywhere) {
  const std::string last = bytes::Collective(2, {1});
  for (std::size_t length = 1; length < last.size(); ++length) {
    const File file = Parsed(bytes::Compute(1) + last.substr(0, length));
    EXPECT_FALSE(file.is_whole) << length;
    EXPECT_EQ(file.nodes.size(), 1U) << length;
  }
}

TEST(ChakraNodes, MustBeWhatTheSimulatorCanRun) {
  EXPECT_THAT(FaultsOf(bytes::Transfer(1, true, 1)), IsEmpty());
  EXPECT_THAT(FaultsOf(bytes::Transfer(1, true, 2)),
              ElementsAre(IsFinding(Describe(Rule::kChakraAttribute).id, HasSubstr("comm_dst 2"))));
  EXPECT_TRUE(FaultsOf(bytes::Collective(1, {}, 64, "0", 9)).Has(Rule::kChakraUnmodelled));
  EXPECT_TRUE(FaultsOf(bytes::Collective(1, {}, 64, "dp")).Has(Rule::kChakraAttribute));
}

TEST(ChakraOrder, WaitsForACallOnlyWhenNothingElseCanRun) {
  Findings findings;
  EXPECT_EQ(OrderOf(bytes::Collective(1) + bytes::Compute(2, {1}) + bytes::Compute(3), findings),
            "1 3 w1 2 ");
  EXPECT_THAT(findings, IsEmpty());
}

TEST(ChakraOrder, NamesACycleAndAMissingDependency) {
  Findings findings;
  OrderOf(bytes::Compute(1, {2}) + bytes::Compute(2, {1}) + bytes::Compute(3, {9}), findings);
  EXPECT_TRUE(findings.Has(Rule::kChakraCycle));
  EXPECT_TRUE(findings.Has(Rule::kChakraDangling));
}

}  // namespace
}  // namespace et::chakra
