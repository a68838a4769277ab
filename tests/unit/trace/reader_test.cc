#include <gmock/gmock.h>

#include <limits>

#include "et/base/files.h"
#include "et/base/limits.h"
#include "et/program/call_tree.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"
#include "et/trace/reader.h"

namespace et {
namespace {

using namespace std::string_literals;
using ::testing::_;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kReluSchema = "aten::relu(Tensor self) -> Tensor";

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, HasSubstr(from));
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// Nodes 1 (root), 2 (thread), 5 (step) and 8 (relu).
std::string SmallTrace() {
  TraceBuilder b;
  const TestTensor x = b.Tensor({2, 3});
  b.BeginLabel("step", {-12, 0.5, true, false, "a\"b"});
  b.Op(kReluSchema, {x}, {b.Tensor({2, 3})});
  b.End();
  return b.Json();
}

// All that a reader keeps of the nodes, as text.
std::string Summary(const Trace& trace) {
  std::string text;
  for (const Node& node : trace.nodes) {
    text += std::to_string(node.id) + " under " + std::to_string(node.parent_id) + ": " +
            std::string(node.name) + "(" + ToText(node.inputs) + ") " + ToText(node.outputs) + "\n";
  }
  return text;
}

const Node& NodeAt(const Trace& trace, NodeId id) {
  return trace.nodes.at(IndexOfNode(trace.nodes, id));
}

// A trace whose last node has one input, given as JSON.
Trace WithInput(const std::string& json, const std::string& type) {
  Arg arg;
  arg.value = json;
  arg.type = type;
  TraceBuilder b;
  b.Label("label", {arg});
  return b.Build();
}

std::string InputText(const std::string& json, const std::string& type) {
  const Trace trace = WithInput(json, type);
  EXPECT_THAT(trace.findings, IsEmpty()) << json;
  return ToText(trace.nodes.back().inputs);
}

void AppendLittleEndian(std::size_t number, int bytes, std::string& text) {
  for (; bytes-- > 0; number >>= 8U) text += static_cast<char>(number & 0xFFU);
}

// A gzip member with one stored block.
std::string Gzip(const std::string& text) {
  std::uint32_t crc = ~0U;
  for (const char character : text) {
    crc ^= static_cast<unsigned char>(character);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
  }
  std::string member = "\x1f\x8b\x08\0\0\0\0\0\0\x03\x01"s;
  AppendLittleEndian(text.size(), 2, member);
  AppendLittleEndian(~text.size(), 2, member);
  member += text;
  AppendLittleEndian(~crc, 4, member);
  AppendLittleEndian(text.size(), 4, member);
  return member;
}

Trace ReadBytes(const std::string& bytes, const ProgressCallback& on_progress = {}) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  EXPECT_THAT(WriteAtomically(folder.path() / "trace.json", bytes), IsOk());
  return ReadTrace(folder.path() / "trace.json", on_progress);
}

TEST(Reader, OrdersNodesByEntryAndRemembersTheOrderOfExit) {
  const Trace trace = ParseTrace(SmallTrace());
  EXPECT_THAT(trace.findings, IsEmpty());
  EXPECT_TRUE(trace.is_whole);
  EXPECT_EQ(trace.schema, "1.1.1-chakra.0.0.4");
  ASSERT_EQ(trace.nodes.size(), 4);
  EXPECT_TRUE(trace.nodes[0].is_root() && trace.nodes[1].is_thread());
  for (NodeIndex node = 0; node < 4; ++node) EXPECT_EQ(trace.nodes[node].parent, node - 1);
  EXPECT_LT(trace.nodes[3].file_position, trace.nodes[2].file_position);
  EXPECT_EQ(trace.nodes[2].schema, nullptr);
  EXPECT_EQ(trace.nodes[2].scope, 7);
  EXPECT_EQ(trace.nodes[3].record_id, 2);
  EXPECT_EQ(ToText(trace.nodes[3].Argument("self")), "float32[2, 3]");
  EXPECT_EQ(ToText(trace.nodes[3].Argument("other")), "None");
}

TEST(Reader, AcceptsAByteOrderMarkAndWindowsLineEnds) {
  const Trace trace = ParseTrace("\xEF\xBB\xBF" + Replaced(SmallTrace(), "\n", "\r\n") + "\r\n");
  EXPECT_THAT(trace.findings, IsEmpty());
  EXPECT_EQ(Summary(trace), Summary(ParseTrace(SmallTrace())));
}

TEST(Reader, ReadsSchema101WithKeysInAnyOrder) {
  const Trace trace = ParseTrace(R"json({"nodes": [
    {"name": "aten::relu", "id": 3, "rf_id": 9, "parent": 1, "tid": 2, "scope": 0,
     "op_schema": "aten::relu(Tensor self) -> Tensor", "inputs": [[4,5,1,6,8,"cuda:0"]],
     "input_shapes": [[2,3]], "input_types": ["Tensor(long)"],
     "outputs": [], "output_shapes": [], "output_types": []},
    {"outputs": [], "output_shapes": [], "output_types": [], "inputs": [], "input_shapes": [],
     "input_types": [], "op_schema": "", "parent": 1, "id": 1,
     "name": "[pytorch|profiler|execution_graph|process]"}], "schema": "1.0.1"})json");
  EXPECT_THAT(trace.findings, IsEmpty());
  const Node& relu = NodeAt(trace, 3);
  EXPECT_EQ(relu.parent, 0);
  EXPECT_EQ(relu.thread, 2);
  EXPECT_EQ(relu.record_id, 9);
  const RecordedTensor& self = *TensorsOf(relu.Argument("self")).at(0);
  EXPECT_EQ(ToText(self), "int64[2, 3]");
  EXPECT_FALSE(self.is_on_host() || self.layout->strides.has_value());
  EXPECT_THAT(self.layout->StridesOrContiguous(), ElementsAre(3, 1));
  EXPECT_EQ(self.EndByte(), 56);
}

TEST(Reader, ChecksTheSchemaLabel) {
  const auto findings = [](const std::string& label) {
    return ParseTrace(Replaced(SmallTrace(), "1.1.1-chakra.0.0.4", label)).findings;
  };
  for (const char* known : {"1.0.1", "1.0.2-chakra.0.0.4", "1.1.0-chakra.0.0.4"}) {
    EXPECT_THAT(findings(known), IsEmpty());
  }
  for (const char* unknown : {"1.0.0", "2.0.0", "1.1", "latest"}) {
    EXPECT_THAT(findings(unknown), ElementsAre(IsFinding("FILE-005", HasSubstr(unknown))));
  }
  EXPECT_THAT(findings("1.2.0"), ElementsAre(IsFinding("FILE-006", HasSubstr("newer"))));
}

TEST(Reader, ReportsAnEmptyOrMissingFileAndAnEmptyEnvelope) {
  EXPECT_THAT(ParseTrace(" \n").findings, ElementsAre(IsFinding("FILE-001", _)));
  EXPECT_THAT(ParseTrace("{}").findings, ElementsAre(IsFinding("FILE-004", HasSubstr("nodes")),
                                                     IsFinding("FILE-004", HasSubstr("schema"))));
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const Trace missing = ReadTrace(folder.path() / "absent.json");
  EXPECT_FALSE(missing.is_whole);
  EXPECT_THAT(missing.findings, ElementsAre(IsFinding("FILE-010", HasSubstr("absent.json"))));
}

TEST(Reader, CallsEveryProperPrefixCutOffAndKeepsItsWholeNodes) {
  const std::string text = SmallTrace();
  std::size_t whole_nodes = 0;
  for (std::size_t size = 1; size < text.size(); ++size) {
    const std::string prefix = text.substr(0, size);
    if (prefix.ends_with("\n    }")) ++whole_nodes;
    const Trace trace = ParseTrace(prefix);
    ASSERT_THAT(trace.findings, ElementsAre(IsFinding("FILE-002", _))) << prefix;
    ASSERT_FALSE(trace.is_whole);
    ASSERT_EQ(trace.nodes.size(), whole_nodes) << prefix;
  }
}

TEST(Reader, SaysWhereTheJsonIsInvalid) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"[]", "'{' at line 1 (byte 0), before any node"},
      {"{\n\n3}", "a key at line 3"},
      {R"({"a" 1})", "':'"},
      {R"({"a": 1 "b": 2})", "',' or '}'"},
      {"{} {}", "the end of the file"},
      {R"({"a": {"b" 1}})", "':'"},
      {R"({"a": {"b": 1,}})", "a key"},
      {R"({"a": [1 2]})", "',' or ']'"},
      {R"({"a": maybe})", "a value"},
      {R"({"a": "\q"})", "an escape sequence"},
      {R"({"a": "\uXYZW"})", "an escape sequence"},
      {R"({"a": 99999999999999999999})", "64 bits"},
      {Replaced(SmallTrace(), "    },", "    }"), "after 1 whole node; the last is node 2"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ParseTrace(text).findings, ElementsAre(IsFinding("FILE-003", HasSubstr(message))));
  }
}

TEST(Reader, RefusesNestingAndValuesPastTheLimits) {
  EXPECT_THAT(ParseTrace("{\"a\": " + std::string(100000, '[')).findings,
              ElementsAre(IsFinding("FILE-009", HasSubstr("nest deeper"))));
  EXPECT_THAT(ParseTrace("{\"a\": \"" + std::string(Limits().node_bytes + (1 << 20), 'x')).findings,
              ElementsAre(IsFinding("FILE-009", HasSubstr("64.0 MiB"))));
}

TEST(Reader, ReadsLabelsThatTheObserverDidNotEscape) {
  for (const char* label : {"load \"train\" split", "two\nlines", "C:\\data\\x", "ends in \\"}) {
    TraceBuilder b;
    const NodeId id = b.Label(label, {"an \"argument\""});
    const Trace trace = b.Build();
    ASSERT_THAT(trace.findings,
                ElementsAre(AllOf(IsFinding("FILE-007", _), IsAt(std::nullopt, id))))
        << label;
    EXPECT_EQ(NodeAt(trace, id).name, label);
    EXPECT_EQ(NodeAt(trace, id).inputs[0].text(), "an \"argument\"");
  }
}

TEST(Reader, GivesTheSameNodesWhereverTheReadWindowEnds) {
  constexpr std::size_t kWindow = 256U << 10U;
  TraceBuilder b;
  b.Label("a \"raw\" label");
  b.Label("values", {123456789, false, 0.25, "ESCAPES"});
  const std::string text = Replaced(Replaced(b.Json(), "0.250000", "-2.5e-1"), "ESCAPES",
                                    R"(\u00e9\ud83d\ude00\uffffffc3\uffffffa9\n)");
  const std::string expected = Summary(ParseTrace(text));
  ASSERT_THAT(expected, HasSubstr("123456789, false, -0.25, \"é😀é\\n\""));
  for (std::size_t before_end = 0; before_end < text.size(); ++before_end) {
    const Trace trace = ParseTrace(std::string(kWindow - before_end, ' ') + text);
    ASSERT_TRUE(trace.is_whole) << text.substr(0, before_end);
    ASSERT_EQ(Summary(trace), expected) << text.substr(0, before_end);
  }
}

TEST(Reader, ReadsAValueLargerThanTheWindow) {
  const std::string large(1U << 20U, 'x');
  EXPECT_TRUE(WithInput('"' + large + '"', "String").nodes.back().inputs[0].text() == large);
}

TEST(Reader, UnzipsEveryGzipMemberWhateverTheFileIsCalled) {
  const std::string text = SmallTrace();
  double progress = 0;
  const Trace trace = ReadBytes(Gzip(text.substr(0, 700)) + Gzip(text.substr(700)),
                                [&](double share) { progress = share; });
  EXPECT_THAT(trace.findings, IsEmpty());
  EXPECT_EQ(Summary(trace), Summary(ParseTrace(text)));
  EXPECT_DOUBLE_EQ(progress, 1);
}

TEST(Reader, TellsACutGzipStreamFromADamagedOne) {
  std::string bytes = Gzip(SmallTrace());
  for (const std::size_t size : {std::size_t{12}, bytes.size() / 2, bytes.size() - 3}) {
    EXPECT_THAT(ReadBytes(bytes.substr(0, size)).findings, ElementsAre(IsFinding("FILE-002", _)));
  }
  bytes[bytes.find("relu")] = 'g';
  EXPECT_THAT(ReadBytes(bytes).findings, ElementsAre(IsFinding("FILE-010", _)));
}

TEST(Values, KeepTheirKinds) {
  TraceBuilder b;
  const TestTensor sparse{.id = 90, .type_name = "float", .shape = {4, 4}, .strides = {0, 0}};
  b.Label("all",
          {Arg::None(), true, std::numeric_limits<std::int64_t>::max(), 1e-8, "inf", "<None>",
           Arg::Device("cpu"), Arg::Opaque("Generator"), Arg::Ints({}), TestTensor(), sparse,
           Arg::List({Arg::Tensors({b.Tensor({2}, DType::kComplex64)}), Arg::Tuple({1, "a"})})});
  const Trace trace = b.Build();
  EXPECT_THAT(trace.findings, IsEmpty());
  const auto inputs = trace.nodes.back().inputs;
  ASSERT_EQ(ToText(inputs),
            R"(None, true, 9223372036854775807, 0.0, "inf", "<None>", "cpu", <Generator>, [], )"
            R"(undefined, sparse float32[4, 4], [[complex64[2]], [1, "a"]])");
  EXPECT_EQ(inputs[6].kind(), Value::Kind::kDevice);
  EXPECT_EQ(TensorsOf(inputs).size(), 3);
  EXPECT_EQ(inputs[1].integer(), std::nullopt);
  EXPECT_EQ(Value::Int(3).number(), 3.0);
}

TEST(Values, AreReadInEverySpellingThatWritersUse) {
  EXPECT_EQ(InputText(R"("-inf")", "Double"), "-inf");
  EXPECT_EQ(InputText(R"(["inf","nan"])", "GenericList[Double,Double]"), "[inf, nan]");
  EXPECT_EQ(InputText("[inf,-inf,nan,-Infinity]", "GenericList[]"), "[inf, -inf, nan, -inf]");
  EXPECT_EQ(InputText("1", "Double"), "1.0");
  EXPECT_EQ(InputText("18446744073709551615", "Int"), "-1");
  EXPECT_EQ(InputText("null", "None"), "None");
  EXPECT_EQ(InputText(R"({"a": 1})", "GenericDict"), "<Object>");
  EXPECT_EQ(InputText(R"("\u20ac\/\u0041")", "String"), "\"€/A\"");
}

TEST(Values, TensorsKnowTheBytesTheyReachAndShareEqualLayouts) {
  TraceBuilder b;
  const TestTensor base = b.Tensor({4, 6});
  b.Label("views", {base, b.Tensor({4, 6}), b.View(base, {4, 2}, 3, {6, 1}),
                    b.View(base, {100, 6}, 0, {0, 1}), b.View(base, {0, 6})});
  const Trace trace = b.Build();
  const TensorList tensors = TensorsOf(trace.nodes.back().inputs);
  ASSERT_EQ(tensors.size(), 5);
  EXPECT_EQ(tensors[0]->layout, tensors[1]->layout);
  EXPECT_EQ(tensors[2]->BeginByte(), 12);
  EXPECT_EQ(tensors[2]->EndByte(), 92);
  EXPECT_EQ(tensors[3]->numel(), 600);
  EXPECT_EQ(tensors[3]->EndByte(), 24);
  EXPECT_EQ(tensors[4]->EndByte(), 0);
}

TEST(Decoder, KeepsNamedAttributesUnlessEmpty) {
  TraceBuilder b;
  b.BeginLabel("label");
  b.Attr("pg_size", 8);
  b.Attr("sizes", Arg::Ints({1, 2}));
  b.Attr("kernel_file", "");
  b.End();
  const Trace trace = b.Build();
  EXPECT_EQ(trace.nodes.back().Attr("pg_size").integer(), 8);
  EXPECT_THAT(trace.nodes.back().Attr("sizes").integers(), ElementsAre(1, 2));
  EXPECT_EQ(trace.nodes.back().Attr("kernel_file").kind(), Value::Kind::kNone);
}

TEST(Decoder, AcceptsStridesOneShortAsATritonKernelHasThem) {
  TraceBuilder b;
  b.Label("triton_poi_0", {b.Tensor({8}), 12345});
  EXPECT_THAT(ParseTrace(Replaced(b.Json(), "[[1],[]]", "[[1]]")).findings, IsEmpty());
}

TEST(Decoder, ReportsEachBrokenPartOfANodeAndReadsOn) {
  struct Case {
    std::string from, to, id, message;
  };
  const std::vector<Case> cases = {
      {R"("id": 8)", R"("id": "8")", "FILE-004", "no integer \"id\""},
      {R"("name": "aten::relu", )", "", "FILE-004", "no string \"name\""},
      {R"("ctrl_deps": 5,)", "", "FILE-004", "ctrl_deps"},
      {R"("attrs")", R"("other")", "FILE-004", "no \"attrs\""},
      {R"("name": "scope", )", "", "FILE-004", "an attribute lacks"},
      {R"("outputs")", R"("other")", "FILE-004", "\"outputs\" lacks"},
      {" -> Tensor", "", "OP-004", "no signature"},
      {"[3,4,0,6,4,\"cpu\"]", "[3,4,0,6,4]", "OP-002", "typed Tensor"},
      {"\"Int\",", "", "OP-003", "5 values, 5 shapes and 4 types"},
      {"[[2,3]]", "[[2,\"n\"]]", "OP-003", "not a list of integers"},
      {"[[3,1]]", "[[1]]", "OP-003", "has strides [1]"},
      {"[[3,1]]", "[]", "OP-003", "has no strides"},
      {R"("ctrl_deps": 5)", R"("ctrl_deps": 77)", "GRAPH-004", "node 77"},
      {R"("ctrl_deps": 5)", R"("ctrl_deps": 0)", "GRAPH-006", "parent 0"},
      {R"("ctrl_deps": 2)", R"("ctrl_deps": 8)", "GRAPH-002", "its own ancestor"},
      {R"("id": 8)", R"("id": 2)", "GRAPH-001", "share an id"},
  };
  for (const Case& broken : cases) {
    const Trace trace = ParseTrace(Replaced(SmallTrace(), broken.from, broken.to));
    EXPECT_THAT(trace.findings, Contains(IsFinding(broken.id, HasSubstr(broken.message))))
        << broken.from;
    EXPECT_TRUE(trace.is_whole);
    if (broken.id != "GRAPH-001") {
      EXPECT_EQ(CallTree(trace.nodes, trace.findings).top_down().size(), trace.nodes.size())
          << broken.from;
    }
  }
}

TEST(Graph, ReportsAMissingRootOnceAndNotAsOrphans) {
  const std::string text = SmallTrace();
  EXPECT_THAT(ParseTrace(text.substr(0, text.rfind(",\n    {")) + "]}").findings,
              ElementsAre(IsFinding("GRAPH-003", _)));
}

TEST(Graph, BlamesSharedIdsOnDataLoaderWorkersWhereTheyRan) {
  TraceBuilder b;
  b.Label("enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__");
  b.Label("main");
  b.Label("worker");
  const Trace trace = ParseTrace(Replaced(b.Json(), "\"id\": 5", "\"id\": 4"));
  EXPECT_THAT(trace.findings, ElementsAre(IsFinding("GRAPH-005", HasSubstr("main and worker"))));
  EXPECT_FALSE(CallTree(trace.nodes, trace.findings).knows_exit_order());
}

TEST(CallTree, ListsChildrenAndDescendantsInOrderOfEntry) {
  TraceBuilder b;
  b.BeginLabel("2");
  b.BeginLabel("3");
  b.Label("4");
  b.End();
  b.Label("5");
  b.End();
  b.Label("6");
  const CallTree tree(b.Build().nodes, {});
  const auto list = [](auto nodes) { return std::vector(nodes.begin(), nodes.end()); };
  EXPECT_THAT(list(tree.children(2)), ElementsAre(3, 5));
  EXPECT_THAT(list(tree.descendants(2)), ElementsAre(3, 4, 5));
  EXPECT_TRUE(tree.IsWithin(4, 2) && tree.IsWithin(2, 2));
  EXPECT_FALSE(tree.IsWithin(6, 2) || tree.IsWithin(2, 4) || tree.has_gloo());
}

TEST(CallTree, MendsTheLinksThatAGlooCallInFlightShifts) {
  TraceBuilder b;
  const TestTensor x = b.Tensor({4});
  const NodeId step = b.BeginLabel("step");
  const NodeId call = b.StartGloo({.inputs = {x}});
  const NodeId later = b.BeginOp(kReluSchema, {x});
  b.FinishGloo();
  const NodeId inner = b.Op(kReluSchema, {x}, {x});
  b.End({x});
  b.End();
  const Trace trace = b.Build();
  ASSERT_EQ(NodeAt(trace, later).parent_id, call);
  ASSERT_EQ(NodeAt(trace, inner).parent_id, call);
  const CallTree tree(trace.nodes, trace.findings);
  EXPECT_EQ(tree.parent(IndexOfNode(trace.nodes, later)), IndexOfNode(trace.nodes, step));
  EXPECT_EQ(tree.parent(IndexOfNode(trace.nodes, inner)), IndexOfNode(trace.nodes, later));
  EXPECT_TRUE(tree.descendants(IndexOfNode(trace.nodes, call)).empty());
}

TEST(DType, IsKnownByEverySpellingOfIt) {
  for (const DTypeInfo& info : KnownDTypes()) {
    EXPECT_EQ(ParseDType(info.cpp_name), info.dtype) << info.name;
    EXPECT_EQ(&Describe(info.dtype), &info) << info.name;
  }
  EXPECT_EQ(ParseDType("long"), ParseDType("long int"));
  EXPECT_EQ(ParseDType("nullptr (uninitialized)"), DType::kUndefined);
  EXPECT_EQ(Describe(ParseDType("c10::Float3")).name, "unknown");
}

// A parameter's properties in one word: name:type, list depth, then flags.
std::string Spelled(const std::vector<Parameter>& parameters) {
  std::string text;
  for (const Parameter& p : parameters) {
    text += p.name + ":" + p.base_type + std::to_string(p.list_depth) + (p.is_optional ? "?" : "") +
            (p.items_optional ? "i" : "") + (p.is_alias ? "a" : "") + (p.is_written ? "!" : "") +
            (p.is_keyword_only ? "k" : "") + " ";
  }
  return text;
}

TEST(OpSchema, ReadsAliasesListsOptionsAndDefaults) {
  const OpSchema schema =
      ParseOpSchema(
          R"sig(ns::op.out(Tensor(a -> *) self, Tensor?[] indices, int[2]? size=[1, 1], str sep="\",)", )sig"
          R"(Dict(str, int) table, *, Tensor(b!)[] out) -> (Tensor(b!) values, Tensor[][]))")
          .value_or(OpSchema());
  EXPECT_EQ(schema.FullName(), "ns::op.out");
  EXPECT_EQ(Spelled(schema.arguments),
            "self:Tensor0a indices:Tensor1i size:int1? sep:str0 table:Dict0 out:Tensor1a!k ");
  EXPECT_EQ(Spelled(schema.returns), "values:Tensor0a! :Tensor2 ");
  EXPECT_EQ(schema.IndexOf("size"), 2);
  EXPECT_EQ(schema.IndexOf("values"), std::nullopt);
}

TEST(OpSchema, ReadsVariadicForms) {
  const OpSchema schema = ParseOpSchema("aten::format(str self, ...) -> ...").value_or(OpSchema());
  EXPECT_TRUE(schema.has_varargs && schema.has_varreturns && schema.returns.empty());
}

TEST(OpSchema, RejectsWhatIsNoSignature) {
  for (const char* text : {"", "aten::add", "() -> ()", "f(int a -> int", "f(int a)",
                           "f(int a,, int b) -> ()", "f(int[]x a) -> ()", "f() -> int[2"}) {
    EXPECT_FALSE(ParseOpSchema(text).has_value()) << text;
  }
}

}  // namespace
}  // namespace et
