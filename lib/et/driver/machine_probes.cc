#include "et/driver/machine_probes.h"

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

namespace et {
namespace {

constexpr int kSamples = 7;

class ProbeWriter {
 public:
  ProbeWriter(TraceBuilder& trace, bool is_gpu, int ranks)
      : trace_(trace), is_gpu_(is_gpu), ranks_(ranks), scale_(is_gpu ? 8 : 1) {}

  // The samples take turns, so that a disturbance meets all probes alike.
  std::vector<Probe> Run() && {
    trace_.GroupTable({{.name = "0", .size = ranks_}});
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
    const NodeId before = Mark();
    body();
    probes_[next_++].samples.emplace_back(before, Mark());
  }

  NodeId Mark() { return trace_.Op(kNegate, {Input({1})}, {trace_.Tensor({1})}); }

  // One for each shape and number, so that the samples add no memory.
  const TestTensor& Input(const Dims& shape, DType dtype = DType::kFloat32, int number = 0) {
    const auto [input, is_new] = inputs_.try_emplace({shape, dtype, number});
    if (is_new) input->second = trace_.Tensor(shape, dtype);
    return input->second;
  }

  void Op(std::string_view schema, const Args& inputs, const Args& outputs) {
    probes_[next_].operators.push_back(trace_.Op(schema, inputs, outputs));
  }

  void AddElementwise() {
    const Dims shape = {1024 * scale_, 1024 * scale_};
    Sample(&MachineFigures::launch_us, [&] {
      for (int i = 0; i < 100; ++i) Op(kMultiply, {Input({4}), Input({4})}, {trace_.Tensor({4})});
    });
    Sample(&MachineFigures::memory_gb_per_s, [&] {
      TestTensor product = Input(shape);
      for (int i = 1; i <= 32; ++i) {
        const TestTensor next = trace_.Tensor(shape);
        Op(kMultiply, {product, Input(shape, DType::kFloat32, i % 4)}, {next});
        product = next;
      }
    });
    if (!is_gpu_) {
      const Dims large = {10 << 20};
      Sample(&MachineFigures::allocation_gb_per_s,
             [&] { Op(kNegate, {Input(large)}, {trace_.Tensor(large)}); });
    }
    Sample(&MachineFigures::vector_gops, [&] {
      for (int i = 0; i < 4; ++i) {
        Op("aten::gelu(Tensor self, *, str approximate='none') -> Tensor", {Input(shape), "none"},
           {trace_.Tensor(shape)});
      }
    });
    const Dims rows = {256 * scale_ * scale_, 512};
    Sample(&MachineFigures::scalar_gops, [&] {
      Op("aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor "
         "indices)",
         {Input(rows), -1, false}, {trace_.Tensor(rows), trace_.Tensor(rows, DType::kInt64)});
    });
  }

  void Multiply(std::int64_t rows, std::int64_t inner, std::int64_t columns, DType dtype) {
    const TestTensor& weight = Input({columns, inner}, dtype, 1);
    Op("aten::mm(Tensor self, Tensor mat2) -> Tensor",
       {Input({rows, inner}, dtype), trace_.View(weight, {inner, columns}, 0, {1, inner})},
       {trace_.Tensor({rows, columns}, dtype)});
  }

  void MultiplyAsALayer() {
    Multiply(1024 * scale_, 384 * scale_, 1024 * scale_, DType::kFloat32);
    Multiply(1024 * scale_, 1024 * scale_, 384 * scale_, DType::kFloat32);
  }

  void AddProducts() {
    Sample(&MachineFigures::float32_tflops, [&] { MultiplyAsALayer(); });
    // Many CPUs are very slow at these.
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
    const Arg ones = Arg::Ints({1, 1});
    const Arg zeros = Arg::Ints({0, 0});
    const TestTensor output = trace_.Tensor(images);
    Op("aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] "
       "padding, "
       "SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> Tensor",
       {Input(images), Input(filters), Arg::None(), ones, ones, ones, false, zeros, 1}, {output});
    Op("aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? "
       "bias_sizes, "
       "SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] "
       "output_padding, "
       "SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
       {output, Input(images), Input(filters), Arg::None(), ones, ones, ones, false, zeros, 1,
        Arg::List({true, true, false})},
       {trace_.Tensor(images), trace_.Tensor(filters), TestTensor()});
  }

  void Attend() {
    const DType dtype = is_gpu_ ? DType::kBFloat16 : DType::kFloat32;
    const Dims heads = {2 * scale_, 4 * scale_, is_gpu_ ? 1024 : 256, 64};
    const TestTensor& input = Input(heads, dtype);
    const TestTensor output = trace_.Tensor(heads, dtype);
    const TestTensor sums = trace_.Tensor({heads[0], heads[1], heads[2]});
    Op("aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, "
       "float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> "
       "(Tensor output, Tensor logsumexp)",
       {input, input, input, 0.0, false, Arg::None(), Arg::None()}, {output, sums});
    Op("aten::_scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, "
       "Tensor key, Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, "
       "*, "
       "Tensor? attn_mask=None, float? scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor "
       "grad_value)",
       {input, input, input, input, output, sums, 0.0, false, Arg::None(), Arg::None()},
       {trace_.Tensor(heads, dtype), trace_.Tensor(heads, dtype), trace_.Tensor(heads, dtype)});
  }

  void AllReduce(double MachineFigures::* figure, std::int64_t elements) {
    const TestTensor& buffer = Input({elements}, DType::kFloat32, -1);
    // The ranks meet first, so that none's lateness is taken for the call's time.
    trace_.Gloo({.kind = CollectiveKind::kBarrier});
    Sample(figure, [&] {
      probes_[next_].call = {.kind = CollectiveKind::kAllReduce,
                             .dtype = DType::kFloat32,
                             .in_numel = {elements},
                             .out_numel = {elements}};
      const bool overlaps = figure == &MachineFigures::overlap;
      trace_.Gloo({.inputs = {buffer}, .is_async = overlaps});
      if (overlaps) MultiplyAsALayer();
      trace_.Op(kNegate, {trace_.View(buffer, {1})}, {trace_.Tensor({1})});
    });
  }

  void AddCollectives() {
    const std::int64_t bucket = (2 << 20) * scale_;
    AllReduce(&MachineFigures::node_latency_us, 2);
    AllReduce(&MachineFigures::node_gb_per_s, bucket);
    AllReduce(&MachineFigures::overlap, bucket);
  }

  static constexpr std::string_view kNegate = "aten::neg(Tensor self) -> Tensor";
  static constexpr std::string_view kMultiply =
      "aten::mul.Tensor(Tensor self, Tensor other) -> Tensor";

  TraceBuilder& trace_;
  bool is_gpu_;
  int ranks_;
  std::int64_t scale_;
  std::vector<Probe> probes_;
  std::size_t next_ = 0;
  std::map<std::tuple<Dims, DType, int>, TestTensor> inputs_;
};

}  // namespace

std::vector<Probe> WriteProbes(TraceBuilder& trace, bool is_gpu, int ranks) {
  return ProbeWriter(trace, is_gpu, ranks).Run();
}

}  // namespace et
