#include "et/timing/measure_machine.h"

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>

#include "et/ops/probe_ops.h"

namespace et {
namespace {

using Dims = TraceMaker::Sizes;

constexpr int kSamples = 7;
const Value kTrue = Value::Bool(true);
const Value kFalse = Value::Bool(false);

class ProbeWriter {
 public:
  ProbeWriter(TraceMaker& trace, bool is_gpu, int rank, int ranks)
      : trace_(trace), is_gpu_(is_gpu), rank_(rank), ranks_(ranks), scale_(is_gpu ? 8 : 1) {}

  // The probes' samples are interleaved, so that a disturbance affects all probes equally.
  std::vector<Probe> Run() && {
    trace_.AddGroupTable(std::array{DeclaredGroup{.name = "0", .size = ranks_}});
    for (int sample = 0; sample < kSamples; ++sample) {
      next_ = 0;
      AddElementwise();
      AddProducts();
      if (ranks_ > 1) AddCollectives();
    }
    return std::move(probes_);
  }

 private:
  template <typename Body>
  void Sample(double MachineFigures::* figure, const Body& body) {
    if (next_ == probes_.size()) probes_.push_back({figure});
    probes_[next_].operators.clear();
    const NodeId before = AddMarker();
    body();
    probes_[next_++].samples.emplace_back(before, AddMarker());
  }

  NodeId AddMarker() {
    return trace_.AddOperator(probe::kNegate, {Input({1})}, {trace_.Tensor({1})}).id;
  }

  // Reuses one tensor for each shape, dtype and `number`, so that more samples take no more memory.
  const Value& Input(const Dims& shape, DType dtype = DType::kFloat32, int number = 0) {
    const auto [input, is_new] = inputs_.try_emplace({shape, dtype, number});
    if (is_new) input->second = trace_.Tensor(shape, dtype);
    return input->second;
  }

  void Op(std::string_view schema, const std::vector<Value>& inputs,
          const std::vector<Value>& outputs) {
    probes_[next_].operators.push_back(trace_.AddOperator(schema, inputs, outputs).id);
  }

  void AddElementwise() {
    const Dims shape = {1024 * scale_, 1024 * scale_};
    Sample(&MachineFigures::launch_us, [&] {
      for (int i = 0; i < 100; ++i) {
        Op(probe::kMultiply, {Input({4}), Input({4})}, {trace_.Tensor({4})});
      }
    });
    Sample(&MachineFigures::memory_gb_per_s, [&] {
      Value product = Input(shape);
      for (int i = 1; i <= 32; ++i) {
        const Value next = trace_.Tensor(shape);
        Op(probe::kMultiply, {product, Input(shape, DType::kFloat32, i % 4)}, {next});
        product = next;
      }
    });
    if (!is_gpu_) {
      const Dims large = {10 << 20};
      Sample(&MachineFigures::allocation_gb_per_s,
             [&] { Op(probe::kNegate, {Input(large)}, {trace_.Tensor(large)}); });
    }
    Sample(&MachineFigures::vector_gops, [&] {
      for (int i = 0; i < 4; ++i) {
        Op(probe::kGelu, {Input(shape), trace_.Text("none")}, {trace_.Tensor(shape)});
      }
    });
    const Dims rows = {256 * scale_ * scale_, 512};
    Sample(&MachineFigures::scalar_gops, [&] {
      Op(probe::kSort, {Input(rows), Value::Int(-1), kFalse},
         {trace_.Tensor(rows), trace_.Tensor(rows, DType::kInt64)});
    });
  }

  void Multiply(std::int64_t rows, std::int64_t inner, std::int64_t columns, DType dtype) {
    const Value& weight = Input({columns, inner}, dtype, 1);
    Op(probe::kMatrixProduct,
       {Input({rows, inner}, dtype), trace_.View(weight, {inner, columns}, {1, inner})},
       {trace_.Tensor({rows, columns}, dtype)});
  }

  void MultiplyAsALayer() {
    Multiply(1024 * scale_, 384 * scale_, 1024 * scale_, DType::kFloat32);
    Multiply(1024 * scale_, 1024 * scale_, 384 * scale_, DType::kFloat32);
  }

  void AddProducts() {
    Sample(&MachineFigures::float32_tflops, [&] { MultiplyAsALayer(); });
    // Many CPUs are very slow in the dtypes below, so a CPU gets small matrices.
    const std::int64_t side = is_gpu_ ? 4096 : 320;
    for (const auto& probe : {std::pair(&MachineFigures::float16_tflops, DType::kFloat16),
                              std::pair(&MachineFigures::bfloat16_tflops, DType::kBFloat16),
                              std::pair(&MachineFigures::float64_tflops, DType::kFloat64)}) {
      Sample(probe.first, [&] { Multiply(side, side, side, probe.second); });
    }
    Sample(&MachineFigures::convolution_share, [&] { Convolve(); });
    Sample(&MachineFigures::attention_share, [&] { Attend(); });
  }

  void Convolve() {
    const Dims images = {8 * scale_ * scale_, 64, 32, 32};
    const Dims filters = {64, 64, 3, 3};
    const Value ones = trace_.Ints({1, 1});
    const Value zeros = trace_.Ints({0, 0});
    const Value output = trace_.Tensor(images);
    Op(probe::kConvolution,
       {Input(images), Input(filters), Value(), ones, ones, ones, kFalse, zeros, Value::Int(1)},
       {output});
    Op(probe::kConvolutionBackward,
       {output, Input(images), Input(filters), Value(), ones, ones, ones, kFalse, zeros,
        Value::Int(1), trace_.List({kTrue, kTrue, kFalse})},
       {trace_.Tensor(images), trace_.Tensor(filters), Value()});
  }

  void Attend() {
    const DType dtype = is_gpu_ ? DType::kBFloat16 : DType::kFloat32;
    const Dims heads = {2 * scale_, 4 * scale_, is_gpu_ ? 1024 : 256, 64};
    const Value& input = Input(heads, dtype);
    const Value output = trace_.Tensor(heads, dtype);
    const Value sums = trace_.Tensor({heads[0], heads[1], heads[2]});
    Op(probe::kAttention, {input, input, input, Value::Double(0), kFalse, Value(), Value()},
       {output, sums});
    Op(probe::kAttentionBackward,
       {input, input, input, input, output, sums, Value::Double(0), kFalse, Value(), Value()},
       {trace_.Tensor(heads, dtype), trace_.Tensor(heads, dtype), trace_.Tensor(heads, dtype)});
  }

  void AllReduce(double MachineFigures::* figure, std::int64_t elements) {
    const Value& buffer = Input({elements}, DType::kFloat32, -1);
    // Start with a barrier, so that waiting for a late rank does not count as the collective's
    // time.
    const RecordedGroup world{
        .name = "0", .size = ranks_, .own_position = rank_, .is_default = true};
    trace_.AddCall({.kind = CollectiveKind::kBarrier, .group = world}, ++calls_);
    Sample(figure, [&] {
      const Collective call{.kind = CollectiveKind::kAllReduce,
                            .dtype = DType::kFloat32,
                            .in_numel = {elements},
                            .out_numel = {elements},
                            .group = world};
      probes_[next_].call = call;
      const bool overlaps = figure == &MachineFigures::overlap;
      trace_.AddCall(call, ++calls_, /*blocks=*/!overlaps, buffer);
      if (overlaps) MultiplyAsALayer();
      if (overlaps) trace_.AddWait(call, calls_);
      trace_.AddOperator(probe::kNegate, {trace_.View(buffer, {1})}, {trace_.Tensor({1})});
    });
  }

  void AddCollectives() {
    const std::int64_t bucket = (2 << 20) * scale_;
    AllReduce(&MachineFigures::node_latency_us, 2);
    AllReduce(&MachineFigures::node_gb_per_s, bucket);
    AllReduce(&MachineFigures::overlap, bucket);
  }

  TraceMaker& trace_;
  bool is_gpu_;
  int rank_;
  int ranks_;
  std::int64_t scale_;
  std::vector<Probe> probes_;
  std::size_t next_ = 0;
  std::int64_t calls_ = 0;
  std::map<std::tuple<Dims, DType, int>, Value> inputs_;
};

}  // namespace

std::vector<Probe> WriteProbes(TraceMaker& trace, bool is_gpu, int rank, int ranks) {
  return ProbeWriter(trace, is_gpu, rank, ranks).Run();
}

}  // namespace et
