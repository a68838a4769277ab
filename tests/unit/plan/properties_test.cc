#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "et/builder/build_program.h"
#include "et/plan/plan.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

// A job whose allocator hands out freed addresses again. It knows what the trace does not show:
// which operator made each tensor, and which tensors share memory.
class RandomJob {
 public:
  struct Tensor {
    TestTensor recorded;
    int maker = -1;  // An index into `operators`, or -1 for an input of the step.
    int memory = 0;  // An index into `memories`.
  };
  struct Operator {
    std::vector<Tensor> inputs;
    Tensor output;
  };
  struct Memory {
    std::int64_t bytes = 0;
    int first_use = -1;
    int last_use = -1;
    bool is_input = false;
  };

  explicit RandomJob(unsigned seed) : random_(seed) {
    for (int i = 0; i < 3; ++i) {
      alive_.push_back({builder_.Tensor({4 * (i + 1)}), -1, i});
      memories.push_back({.bytes = alive_.back().recorded.numel * 4, .is_input = true});
    }
    while (operators.size() < 60) {
      const Tensor input = alive_[Below(alive_.size())];
      switch (Below(5)) {
        case 0:
          Record("aten::alias(Tensor(a) self) -> Tensor(a)", {input},
                 {builder_.View(input.recorded, input.recorded.shape), 0, input.memory});
          break;
        case 1:
          Free();
          break;
        default:
          Record("aten::dist(Tensor self, Tensor other) -> Tensor",
                 {input, alive_[Below(alive_.size())]}, Allocate());
      }
    }
    AssumedCatalog catalog;
    plan = *BuildPlan(BuildProgram({builder_.Build()}), {}, catalog);
  }

  std::vector<Operator> operators;
  std::vector<Memory> memories;
  Plan plan;

 private:
  std::size_t Below(std::size_t limit) { return random_() % limit; }

  Tensor Allocate() {
    const Dims shape = {4 * static_cast<std::int64_t>(1 + Below(3))};
    Tensor tensor{freed_.empty() ? builder_.Tensor(shape) : builder_.Recycled(freed_.back(), shape),
                  0, static_cast<int>(memories.size())};
    if (!freed_.empty()) freed_.pop_back();
    memories.push_back({.bytes = shape[0] * 4});
    return tensor;
  }

  void Free() {
    const Tensor victim = alive_[Below(alive_.size())];
    if (memories[victim.memory].is_input) return;
    std::erase_if(alive_, [&](const Tensor& tensor) { return tensor.memory == victim.memory; });
    freed_.push_back(victim.recorded);
  }

  void Record(const char* schema, const std::vector<Tensor>& inputs, Tensor output) {
    output.maker = static_cast<int>(operators.size());
    Args arguments;
    for (const Tensor& input : inputs) {
      arguments.emplace_back(input.recorded);
      memories[input.memory].last_use = output.maker;
    }
    Memory& memory = memories[output.memory];
    if (memory.first_use < 0) memory.first_use = output.maker;
    memory.last_use = output.maker;
    builder_.Op(schema, arguments, {output.recorded});
    operators.push_back({inputs, output});
    alive_.push_back(output);
  }

  std::mt19937 random_;
  TraceBuilder builder_;
  std::vector<Tensor> alive_;
  std::vector<TestTensor> freed_;
};

constexpr unsigned kPlanSeeds = 200;

void ExpectTheJobsDataflow(const RandomJob& job) {
  const Plan& plan = job.plan;
  ASSERT_EQ(plan.steps.size(), job.operators.size());
  std::map<int, StorageIndex> storages;
  std::map<StorageIndex, int> memories;
  const auto expect_in_its_storage = [&](const RandomJob::Tensor& tensor, ValueIndex value) {
    const StorageIndex storage = plan.StorageOf(value);
    EXPECT_EQ(storages.try_emplace(tensor.memory, storage).first->second, storage);
    EXPECT_EQ(memories.try_emplace(storage, tensor.memory).first->second, tensor.memory);
    EXPECT_EQ(plan.storages[storage].is_input, job.memories[tensor.memory].is_input);
  };
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    const RandomJob::Operator& op = job.operators[step];
    expect_in_its_storage(op.output, plan.steps[step].outputs[0]);
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      expect_in_its_storage(op.inputs[i], plan.steps[step].inputs[i]);
      if (op.inputs[i].maker < 0) continue;
      EXPECT_EQ(plan.steps[step].inputs[i], plan.steps[op.inputs[i].maker].outputs[0]) << step;
    }
  }
}

void ExpectTheJobsLifetimes(const RandomJob& job) {
  std::set<ValueIndex> held;
  for (int index = 0; index < std::ssize(job.plan.steps); ++index) {
    const Step& step = job.plan.steps[index];
    held.insert(step.supplies.begin(), step.supplies.end());
    for (const ValueIndex input : step.inputs) EXPECT_TRUE(held.contains(input)) << index;
    held.insert(step.outputs.begin(), step.outputs.end());
    for (const ValueIndex value : step.releases) EXPECT_EQ(held.erase(value), 1U) << index;

    std::int64_t bytes = 0;
    for (const RandomJob::Memory& memory : job.memories) {
      const bool is_live = memory.is_input ? memory.last_use >= 0
                                           : memory.first_use <= index && index <= memory.last_use;
      if (is_live) bytes += memory.bytes;
    }
    EXPECT_EQ(job.plan.live_bytes[index], bytes) << index;
  }
  for (const ValueIndex value : held) {
    EXPECT_TRUE(job.plan.storages[job.plan.StorageOf(value)].is_input);
  }
}

TEST(PlanProperty, EachOperatorGetsWhatTheJobGaveIt) {
  for (unsigned seed = 0; seed < kPlanSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ExpectTheJobsDataflow(RandomJob(seed));
  }
}

TEST(PlanProperty, AResultLivesFromItsOperatorToItsLastUse) {
  for (unsigned seed = 0; seed < kPlanSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    ExpectTheJobsLifetimes(RandomJob(seed));
  }
}

}  // namespace
}  // namespace et
