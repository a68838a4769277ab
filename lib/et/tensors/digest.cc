#include "et/tensors/digest.h"

#include <algorithm>
#include <string_view>

#include "et/base/numbers.h"
#include "et/trace/dtype.h"

namespace et {

std::vector<double> SampleElements(const at::Tensor& tensor, int count) {
  std::vector<double> samples;
  if (!tensor.defined() || tensor.layout() != at::kStrided || tensor.is_meta() ||
      tensor.is_nested() ||
      Describe(static_cast<DType>(tensor.scalar_type())).kind == DTypeClass::kOpaque) {
    return samples;
  }
  const std::int64_t taken = std::min<std::int64_t>(count, tensor.numel());
  for (std::int64_t sample = 0; sample < taken; ++sample) {
    std::int64_t index = sample * (tensor.numel() - 1) / std::max<std::int64_t>(taken - 1, 1);
    std::int64_t offset = tensor.storage_offset();
    for (std::int64_t dim = tensor.dim(); dim-- > 0; index /= tensor.size(dim)) {
      offset += index % tensor.size(dim) * tensor.stride(dim);
    }
    samples.push_back(tensor.as_strided({}, {}, offset).item().toComplexDouble().real());
  }
  return samples;
}

Digest DigestOf(std::span<const at::Tensor> pieces, bool with_samples) {
  Digest digest;
  for (const at::Tensor& piece : pieces) {
    if (piece.numel() == 0) continue;
    const at::Tensor host = piece.cpu();
    const std::string_view bytes(static_cast<const char*>(host.const_data_ptr()), host.nbytes());
    digest.hash = Mix(digest.hash, std::hash<std::string_view>()(bytes));
    if (with_samples) {
      std::ranges::copy(SampleElements(host, Digest::kSamplesOfEachTensor),
                        std::back_inserter(digest.samples));
    }
  }
  return digest;
}

}  // namespace et
