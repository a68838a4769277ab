#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "et/base/files.h"
#include "et/builder/build_program.h"
#include "et/rules/job_analysis.h"
#include "et/testing/trace_builder.h"

namespace et {

using RankWriter = std::function<void(TraceBuilder&, int rank)>;

inline Job JobOf(const RankWriter& write, int ranks = 1) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  for (int rank = 0; rank < ranks; ++rank) {
    TraceBuilder builder;
    builder.GroupTable({{.name = "0", .size = ranks}});
    write(builder, rank);
    const std::string name = "rank-" + std::to_string(rank) + ".json";
    EXPECT_TRUE(WriteAtomically(folder.path() / name, builder.Json()).ok());
  }
  return *AnalyzeJob(folder.path(), {.describes_work = true});
}

// The program of `trace`, as if a GPU had done `activity` for it.
inline std::shared_ptr<const Program> WithStreams(Trace trace, DeviceActivity activity) {
  const auto program = std::const_pointer_cast<Program>(BuildProgram({std::move(trace)}));
  program->streams = FindStreams(std::move(activity));
  return program;
}

inline TestTensor Multiply(TraceBuilder& builder, const TestTensor& input, std::int64_t columns) {
  TestTensor output = builder.Tensor({input.shape[0], columns}, DType::kFloat32, input.device);
  builder.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor",
             {input, builder.Tensor({input.shape[1], columns}, DType::kFloat32, input.device)},
             {output});
  return output;
}

inline TestTensor Unary(TraceBuilder& builder, const std::string& name, const TestTensor& input) {
  TestTensor output = builder.Tensor(input.shape, DType::kFloat32, input.device);
  builder.Op(name + "(Tensor self) -> Tensor", {input}, {output});
  return output;
}

}  // namespace et
