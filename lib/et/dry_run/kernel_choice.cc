#include "et/dry_run/kernel_choice.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <c10/util/ScopeExit.h>

#include <cmath>

#include "et/dry_run/dry_run.h"
#include "et/dry_run/overrides.h"
#include "et/ops/dry_run_ops.h"

namespace et::dry_run {
namespace {

AttentionRules attention_rules;
thread_local bool is_in_batch_norm = false;

// The limits of CUDA's attention kernels. A test holds them against PyTorch's own choices.
struct AttentionCall {
  bool Fits(at::SDPBackend kernel) const {
    const at::Context& switches = at::globalContext();
    if (kernel == at::SDPBackend::math) return switches.userEnabledMathSDP();
    const bool has_batch =
        query.dim() == 4 || (query.dim() == 3 && attention_rules.has_general_kernels);
    if (!has_batch || query.sym_stride(-1) != 1) return false;
    switch (kernel) {
      case at::SDPBackend::flash_attention:
        return switches.userEnabledFlashSDP() && FitsFlash();
      case at::SDPBackend::efficient_attention:
        return switches.userEnabledMemEfficientSDP() && FitsEfficient();
      case at::SDPBackend::cudnn_attention:
        return switches.userEnabledCuDNNSDP() && FitsCudnn();
      default:
        return false;
    }
  }

  bool IsHalf() const {
    return attention_rules.major_capability >= 8 ? query.element_size() == 2
                                                 : query.scalar_type() == at::kHalf;
  }
  bool AreHeadsMultiplesOf(int size) const {
    return query.sym_size(-1) % size == 0 && value.sym_size(-1) % size == 0;
  }
  bool HasHeads(int of_query, int of_value) const {
    return query.sym_size(-1) == of_query && value.sym_size(-1) == of_value;
  }

  bool FitsFlash() const {
    return attention_rules.major_capability >= 8 && IsHalf() && !has_mask &&
           query.sym_size(-1) <= 256 && query.sym_size(-1) == value.sym_size(-1) &&
           (!is_causal || query.sym_size(-2) == key.sym_size(-2));
  }

  bool FitsEfficient() const {
    return (IsHalf() || query.scalar_type() == at::kFloat) &&
           AreHeadsMultiplesOf(IsHalf() ? 8 : 4) &&
           (attention_rules.has_general_kernels || query.sym_size(-3) == key.sym_size(-3));
  }

  bool FitsCudnn() const {
    const int major = attention_rules.major_capability;
    const bool fits_heads =
        (query.sym_size(-1) <= 128 && value.sym_size(-1) <= 128) ||
        ((major == 9 || major == 10) && (HasHeads(192, 128) || HasHeads(256, 256)));
    const bool has_exact_dropout = dropout * 16 == std::round(dropout * 16);
    return major >= 8 && IsHalf() && fits_heads && AreHeadsMultiplesOf(8) &&
           key.sym_size(-2) != 1 && has_exact_dropout &&
           !at::globalContext().deterministicAlgorithms();
  }

  const at::Tensor& query;
  const at::Tensor& key;
  const at::Tensor& value;
  bool has_mask;
  double dropout;
  bool is_causal;
};

std::int64_t ChooseAttention(const at::Tensor& query, const at::Tensor& key,
                             const at::Tensor& value, const std::optional<at::Tensor>& mask,
                             double dropout, bool is_causal, std::optional<double> /*scale*/,
                             bool /*enable_gqa*/) {
  const AttentionCall call = {query, key, value, mask && mask->defined(), dropout, is_causal};
  for (const at::SDPBackend kernel : at::globalContext().sDPPriorityOrder()) {
    if (call.Fits(kernel)) return static_cast<std::int64_t>(kernel);
  }
  TORCH_CHECK(false,
              "No available kernel: none of the attention kernels that are enabled takes "
              "these inputs");
}

}  // namespace

bool IsCudnnShown() { return is_in_batch_norm; }

void ChooseKernelsAsOnGpus(const AttentionRules& rules) {
  attention_rules = rules;
  at::native::_fused_sdp_choice_stub.set_cuda_dispatch_ptr(ChooseAttention);
  Override(
      {std::string(kChoosesAttention), ""}, c10::DispatchKey::CUDA,
      [](const c10::OperatorHandle& op, auto, c10::Stack* stack) {
        const c10::Stack given = torch::jit::pop(*stack, op.schema().arguments().size());
        stack->emplace_back(ChooseAttention(given[0].toTensor(), given[1].toTensor(),
                                            given[2].toTensor(), given[3].toOptional<at::Tensor>(),
                                            given[4].toDouble(), given[5].toBool(), {}, false));
      });
  const c10::OperatorName name(std::string(kChoosesBatchNorm), "");
  const c10::OperatorHandle op =
      c10::Dispatcher::singleton().findSchemaOrThrow(name.name.c_str(), "");
  const Kernel with_cudnn = [choose = op.getComputedKernelForDispatchKey(c10::DispatchKey::CUDA)](
                                const c10::OperatorHandle& own, auto keys, c10::Stack* stack) {
    is_in_batch_norm = true;
    const auto hide = c10::make_scope_exit([] { is_in_batch_norm = false; });
    choose.callBoxed(own, keys, stack);
  };
  for (const auto key : {c10::DispatchKey::CUDA, c10::DispatchKey::AutogradCUDA}) {
    Override(name, key, with_cudnn);
  }
}

}  // namespace et::dry_run
