#include <algorithm>
#include <array>

#include "et/base/numbers.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

constexpr std::int64_t kMaxListedValues = 1 << 24;

// A layout of embedding tables that fits the recorded sizes. All tables have the same number of
// rows and about the same width.
struct Tables {
  std::vector<std::int64_t> column_offsets;  // Each table's first column, then the total width.
  std::int64_t rows = 0;
  std::int64_t count() const { return std::ssize(column_offsets) - 1; }
};

std::vector<std::int64_t> SpreadColumns(std::int64_t columns, std::int64_t tables) {
  const std::int64_t unit = columns % 4 == 0 ? 4 : 1;  // FBGEMM reads four columns at a time.
  std::vector<std::int64_t> offsets = {0};
  for (std::int64_t table = 0; table < tables; ++table) {
    const std::int64_t units =
        (columns / unit / tables) + (table < columns / unit % tables ? 1 : 0);
    offsets.push_back(offsets.back() + (units * unit));
  }
  return offsets;
}

// Returns the tensors (data, placements, offsets) of the weights or optimizer state `name`. FBGEMM
// passes them in one list, or as separate arguments whose names start or end with `name`.
TensorList PartsOf(const Node& node, std::string_view name) {
  TensorList parts;
  for (std::size_t i = 0; i < std::min(node.inputs.size(), node.schema->arguments.size()); ++i) {
    const std::string& argument = node.schema->arguments[i].name;
    if ((!argument.starts_with(name) && !argument.ends_with(name)) ||
        argument.starts_with("indice") || argument.starts_with("lxu")) {
      continue;
    }
    ForEachTensor(node.inputs.subspan(i, 1), [&](const RecordedTensor& part) {
      if (HasData(part)) parts.push_back(&part);
    });
  }
  return parts;
}

const RecordedTensor* DataOf(const TensorList& parts) {
  const auto size = [](const RecordedTensor* part) {
    return part->dtype() == DType::kInt32 || part->dtype() == DType::kInt64 ? 0 : part->numel();
  };
  const auto largest = std::ranges::max_element(parts, {}, size);
  return largest != parts.end() && size(*largest) > 0 ? *largest : nullptr;
}

void NeedsPlacementsAndOffsets(InputNeeds& op, const TensorList& parts, const Tables& tables) {
  constexpr std::int64_t kOnDevice = 0;
  constexpr std::int64_t kOnHost = 3;
  const RecordedTensor* const data = DataOf(parts);
  if (data == nullptr) return;
  const bool is_rowwise = data->numel() < tables.rows * tables.column_offsets.back();
  for (const RecordedTensor* part : parts) {
    if (part == data || part->numel() != tables.count() || !IsInteger(part->dtype())) continue;
    DataNeed need;
    for (std::int64_t table = 0; table < tables.count(); ++table) {
      const std::int64_t offset = tables.rows * (is_rowwise ? table : tables.column_offsets[table]);
      const std::int64_t placement = data->is_on_host() ? kOnHost : kOnDevice;
      need.values.push_back(part->dtype() == DType::kInt64 ? offset : placement);
    }
    op.RequireInstead(*part, need);
  }
}

void NeedsBagOffsets(InputNeeds& op) {
  const RecordedTensor* const indices = op.TensorAt("indices");
  if (indices == nullptr) return;
  op.Require("offsets",
             {.pattern = DataNeed::Pattern::kOffsetsToEnd, .bounds = Bounds{0, indices->numel()}});
}

void NeedsTables(InputNeeds& op) {
  NeedsBagOffsets(op);
  const TensorList weights = PartsOf(op.node(), "weights");
  const RecordedTensor* const data = DataOf(weights);
  // Count the tables. Without pooling, D_offsets is absent and all tables have one width.
  const std::int64_t count =
      std::max(Product(op.ShapeOf("D_offsets")), Product(op.ShapeOf("hash_size_cumsum"))) - 1;
  const bool pools = op.TensorAt("D_offsets") != nullptr && op.IntAt("pooling_mode") != 2;
  std::int64_t columns = op.IntAt("total_D");
  if (columns <= 0) {
    columns = pools ? SizeAt(op.ShapeOf("grad_output"), -1)
                    : SaturatingMultiply(count, std::max(op.IntAt("D"), op.IntAt("max_D")));
  }
  if (data == nullptr || count < 1 || count > kMaxListedValues || columns < count) return;
  Tables tables{SpreadColumns(columns, count), data->numel() / columns};
  if (const std::int64_t bits = op.IntAt("total_hash_size_bits"); bits > 0 && bits < 62) {
    tables.rows = std::min(tables.rows, ((std::int64_t{1} << bits) - 1) / count);
  }
  const auto states = {"momentum1", "momentum2", "prev_iter", "row_counter"};
  for (const std::string_view state : states) {
    const RecordedTensor* const values = DataOf(PartsOf(op.node(), state));
    if (values != nullptr) tables.rows = std::min(tables.rows, values->numel() / count);
  }
  if (tables.rows < 1) return;
  op.Prefer("indices", Below(tables.rows));
  op.RequireInstead("indices", Below(tables.rows));
  if (Product(op.ShapeOf("D_offsets")) == count + 1) {
    op.RequireInstead("D_offsets", {.values = tables.column_offsets});
  }
  if (Product(op.ShapeOf("hash_size_cumsum")) == count + 1) {
    DataNeed row_offsets;
    for (std::int64_t table = 0; table <= count; ++table) {
      row_offsets.values.push_back(table * tables.rows);
    }
    op.RequireInstead("hash_size_cumsum", row_offsets);
  }
  NeedsPlacementsAndOffsets(op, weights, tables);
  for (const std::string_view state : states) {
    const TensorList parts = PartsOf(op.node(), state);
    NeedsPlacementsAndOffsets(op, parts, tables);
    if (const RecordedTensor* const values = DataOf(parts)) {
      op.Add(*values, {DataNeed::Pattern::kPositive}, /*is_required=*/false);
    }
  }
}

// bounds_check_indices zeroes any index past the end of its table. Give it the largest possible
// `rows_per_table`, so that it leaves the indices alone.
void NeedsRoomForIndices(InputNeeds& op) {
  constexpr std::int64_t kAnyIndex = (std::int64_t{1} << 31) - 1;
  NeedsBagOffsets(op);
  op.RequireInstead("rows_per_table", {.bounds = Bounds{kAnyIndex, kAnyIndex}});
  op.Prefer("rows_per_table", {.bounds = Bounds{kAnyIndex, kAnyIndex}});
}

// Generates `permute` as 0, 1, 2, ... (wrapping around), and `lengths` so that the selected
// features share the recorded output's elements evenly.
void NeedsFeaturesToPermute(InputNeeds& op) {
  const std::int64_t features = SizeAt(op.ShapeOf("lengths"), 0);
  const std::int64_t lengths = Product(op.ShapeOf("lengths"));
  const std::int64_t taken = Product(op.ShapeOf("permute"));
  if (features < 1 || taken < 1 || lengths < 1 || std::max(lengths, taken) > kMaxListedValues) {
    return;
  }
  const std::int64_t rounds = (taken + features - 1) / features;
  const std::int64_t used = std::min(taken, features) * (lengths / features);
  const std::int64_t total =
      std::min(Product(op.ShapeOf("values")), Product(op.OutputShape(1)) / rounds);
  DataNeed order;
  for (std::int64_t i = 0; i < taken; ++i) order.values.push_back(i % features);
  DataNeed shares{.values = std::vector<std::int64_t>(lengths)};
  for (std::int64_t i = 0; i < used; ++i) {
    shares.values[i] = (total / used) + (i < total % used ? 1 : 0);
  }
  op.RequireInstead("permute", order);
  op.RequireInstead("lengths", shares);
}

void NeedsLengthsOfIndices(InputNeeds& op) {
  op.Require("lengths",
             {.pattern = DataNeed::Pattern::kSum, .count = Product(op.ShapeOf("indices"))});
}

// FBGEMM's kernels do not check offsets, lengths or indices, and crash on invalid ones.
constexpr auto kFbgemmOps = std::to_array<OpInfo>({
    {.names = "fbgemm::split_embedding_*codegen_* fbgemm::dense_embedding_*codegen_*",
     .may_be_absent = true,
     .needs = NeedsTables},
    {.names = "fbgemm::bounds_check_indices", .may_be_absent = true, .needs = NeedsRoomForIndices},
    {.names = "fbgemm::permute_1D_sparse_data fbgemm::permute_2D_sparse_data "
              "fbgemm::permute_sparse_data",
     .may_be_absent = true,
     .needs = NeedsFeaturesToPermute},
    {.names = "fbgemm::block_bucketize_sparse_features fbgemm::bucketize_sparse_features",
     .may_be_absent = true,
     .needs = NeedsLengthsOfIndices},
});

}  // namespace

std::span<const OpInfo> FbgemmOps() { return kFbgemmOps; }

}  // namespace et
