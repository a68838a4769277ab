#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/builder/build_program.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

TEST(NotedFacts, ALongListOfInputsIsSearchedByItsNotedStorages) {
  TraceBuilder builder;
  TestTensors parts;
  while (parts.size() < 100) parts.push_back(builder.Tensor({2}));
  const NodeId id = builder.Op("aten::cat(Tensor[] tensors) -> Tensor", {Arg::Tensors(parts)},
                               {builder.Tensor({200})});
  const Trace trace = builder.Build();
  Notes notes;
  OperatorNote& note = notes.operators[trace.nodes[IndexOfNode(trace.nodes, id)].record_id];
  for (std::int64_t part = 0; part < std::ssize(parts); ++part) note.input_storages.push_back(part);
  const auto program = BuildProgram({trace, notes});
  const Node& cat = program->nodes[IndexOfNode(program->nodes, id)];
  ForEachTensor(cat.inputs, [&](const RecordedTensor& input) {
    EXPECT_TRUE(cat.HasInputIn(input.storage, input.id));
  });
}

TEST(NotedFacts, AKinetoTraceOfAnotherProcessIsNotUsed) {
  TraceBuilder builder;
  builder.Op("aten::neg(Tensor self) -> Tensor", {builder.Tensor({2})}, {builder.Tensor({2})});
  const Trace trace = builder.Build();
  const auto times_with = [&](std::int64_t pid) {
    const KinetoTrace kineto{.ranges = {{.name = "aten::neg", .duration_us = 5, .pid = pid}}};
    return BuildProgram({.trace = trace, .kineto = kineto})->times;
  };
  EXPECT_EQ(times_with(trace.origin.pid).work_source, TimeSource::kKineto);
  EXPECT_EQ(times_with(trace.origin.pid + 1).work_source, TimeSource::kNone);
  EXPECT_THAT(times_with(trace.origin.pid + 1).kineto_fault, testing::HasSubstr("wrote it"));
}

}  // namespace
}  // namespace et
