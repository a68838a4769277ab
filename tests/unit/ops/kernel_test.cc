#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/ops/kernel.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

class Kernels : public testing::Test {
 protected:
  std::optional<Kernel> Of(const std::string& schema, const Args& inputs, const Args& outputs) {
    const NodeId id = builder_.Op(schema, inputs, outputs);
    const Trace trace = builder_.Build();
    return KernelOf(trace.nodes[IndexOfNode(trace.nodes, id)]);
  }
  Kernel Must(const std::string& schema, const Args& inputs, const Args& outputs) {
    return Of(schema, inputs, outputs).value_or(Kernel{.bytes_read = -1});
  }
  TestTensor New(const Dims& shape) { return builder_.Tensor(shape); }

  TraceBuilder builder_;
  const TestTensor x_ = New({64, 256});
  static constexpr double kBytes = 64 * 256 * 4;
};

TEST_F(Kernels, ViewsAndAllocationsHaveNone) {
  EXPECT_FALSE(
      Of("aten::reshape(Tensor(a) self) -> Tensor(a)", {x_}, {builder_.View(x_, {256, 64})}));
  EXPECT_FALSE(Of("aten::empty_like(Tensor self) -> Tensor", {x_}, {New({64, 256})}));
  EXPECT_TRUE(Of("aten::reshape(Tensor(a) self) -> Tensor(a)", {x_}, {New({256, 64})}));
}

TEST_F(Kernels, ReadABroadcastInputOnce) {
  const Kernel kernel = Must("aten::add_(Tensor(a!) self, Tensor other) -> Tensor(a!)",
                             {x_, builder_.View(New({256}), {64, 256}, 0, {0, 1})}, {x_});
  EXPECT_EQ(kernel.bytes_read, kBytes + 1024);
  EXPECT_EQ(kernel.bytes_written, kBytes);
  EXPECT_EQ(kernel.bytes_allocated, 0);
}

TEST_F(Kernels, TouchOnlyTheRowsThatTheyPickOrPlace) {
  const TestTensor rows = builder_.Tensor({2}, DType::kInt64);
  EXPECT_EQ(
      Must("aten::embedding(Tensor weight, Tensor indices) -> Tensor", {x_, rows}, {New({2, 256})})
          .bytes_read,
      2048 + 16);
  EXPECT_NEAR(Must("aten::index_add_(Tensor(a!) self, Tensor index, Tensor source) -> Tensor(a!)",
                   {x_, rows, New({2, 256})}, {x_})
                  .bytes_written,
              2048, 16);
}

TEST_F(Kernels, OfComparisonsGrowWithTheRow) {
  const std::string sort = "aten::sort(Tensor self, int dim) -> Tensor";
  EXPECT_EQ(Must(sort, {x_, -1}, {New({64, 256})}).scalar_steps, 64 * 256 * 8);
  EXPECT_EQ(Must(sort, {x_, 0}, {New({64, 256})}).scalar_steps, 64 * 256 * 6);
  const std::string topk = "aten::topk(Tensor self, int k) -> Tensor";
  EXPECT_LT(Must(topk, {x_, 2}, {New({64, 2})}).scalar_steps,
            Must(topk, {x_, 64}, {New({64, 64})}).scalar_steps);
  EXPECT_GT(
      Must("aten::searchsorted(Tensor a, Tensor b) -> Tensor", {New({9}), x_}, {New({64, 256})})
          .scalar_steps,
      64 * 256);
}

TEST_F(Kernels, OfFourierTransformsGrowWithTheirDimensionsAndPrimeLengths) {
  const auto steps = [&](const Dims& shape, const Dims& dims) {
    return Must("aten::_fft_c2c(Tensor self, SymInt[] dim) -> Tensor",
                {New(shape), Arg::Ints(dims)}, {New(shape)})
        .vector_steps;
  };
  EXPECT_DOUBLE_EQ(steps({256, 256}, {0, 1}), 2 * steps({256, 256}, {1}));
  EXPECT_NEAR(steps({4093}, {0}) / steps({4096}, {0}), 3, 0.01);
}

TEST_F(Kernels, OfLeastSquaresCostMoreByAnSvd) {
  const auto steps = [&](const char* driver) {
    return Must("aten::linalg_lstsq(Tensor self, str? driver) -> Tensor", {x_, driver},
                {New({256})})
        .vector_steps;
  };
  EXPECT_GT(steps("gelss"), 2 * steps("gels"));
}

TEST_F(Kernels, KnowTheArgumentsAndLayoutsThatChangeTheWork) {
  const std::string pow = "aten::pow(Tensor self, Scalar exponent) -> Tensor";
  EXPECT_LT(Must(pow, {x_, 2}, {New({64, 256})}).vector_steps * 10,
            Must(pow, {x_, 2.5}, {New({64, 256})}).vector_steps);
  const std::string clone = "aten::clone(Tensor self) -> Tensor";
  EXPECT_EQ(Must(clone, {x_}, {New({64, 256})}).scalar_steps, 0);
  EXPECT_GT(Must(clone, {builder_.View(x_, {256, 64}, 0, {1, 256})}, {New({256, 64})}).scalar_steps,
            0);
  EXPECT_EQ(Must("aten::avg_pool2d(Tensor self, int[2] kernel_size) -> Tensor",
                 {x_, Arg::Ints({3})}, {New({8, 8})})
                .scalar_steps,
            8 * 8 * 9);
  EXPECT_GT(Must("aten::_linalg_svd(Tensor A) -> Tensor", {x_}, {New({64})}).vector_steps,
            64 * 64 * 256);
  const TestTensor heads = New({1, 1, 1 << 16, 8});
  const auto attention = [&](bool is_causal) {
    return Must(
               "aten::_scaled_dot_product_flash_attention(Tensor query, Tensor key, bool "
               "is_causal) -> Tensor",
               {heads, heads, is_causal}, {New(heads.shape)})
        .flops;
  };
  EXPECT_NEAR(attention(true) / attention(false), 0.5, 0.01);
}

}  // namespace
}  // namespace et
