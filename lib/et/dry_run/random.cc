#include "et/dry_run/random.h"

#include <ATen/EmptyTensor.h>

#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "et/base/numbers.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/storage_table.h"
#include "et/record/tensor_access.h"

namespace et::dry_run {
namespace {

class GpuGenerator : public c10::GeneratorImpl {
 public:
  struct State {
    std::uint64_t seed = c10::default_rng_seed_val;
    std::uint64_t offset = 0;
  };

  GpuGenerator(c10::DeviceIndex gpu, std::shared_ptr<State> state)
      : GeneratorImpl({c10::kCUDA, gpu}, c10::DispatchKeySet(c10::DispatchKey::CUDA)),
        state_(std::move(state)) {}

  void set_current_seed(std::uint64_t seed) override { *state_ = {seed, 0}; }
  std::uint64_t current_seed() const override { return state_->seed; }
  void set_offset(std::uint64_t offset) override { state_->offset = offset; }
  std::uint64_t get_offset() const override { return state_->offset; }
  std::uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return current_seed();
  }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof(State), "RNG state is wrong size");
    std::memcpy(state_.get(), state.data(), sizeof(State));
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase state = at::detail::empty_cpu({sizeof(State)}, c10::kByte);
    std::memcpy(state.mutable_data_ptr(), state_.get(), sizeof(State));
    return state.getIntrusivePtr();
  }

  // These two share the state, and do not copy it.
  void graphsafe_set_state(const c10::intrusive_ptr<GeneratorImpl>& other) override {
    state_ = dynamic_cast<const GpuGenerator&>(*other).state_;
  }
  c10::intrusive_ptr<GeneratorImpl> graphsafe_get_state() const override {
    return c10::make_intrusive<GpuGenerator>(device().index(), state_);
  }

 private:
  GeneratorImpl* clone_impl() const override {
    return new GpuGenerator(device().index(), std::make_shared<State>(*state_));
  }

  std::shared_ptr<State> state_;
};

struct Randomness {
  std::mutex lock;
  std::map<c10::DeviceIndex, at::Generator> defaults;
  StorageTable<std::uint64_t> draws;
};

Randomness& TheRandomness() {
  static auto* const randomness = new Randomness;  // Threads outlive static destructors.
  return *randomness;
}

}  // namespace

at::Generator NewGpuGenerator(c10::DeviceIndex gpu) {
  at::Generator made =
      at::make_generator<GpuGenerator>(gpu, std::make_shared<GpuGenerator::State>());
  Randomness& all = TheRandomness();
  const std::scoped_lock lock(all.lock);
  all.defaults.try_emplace(gpu, made);
  return made;
}

const at::Generator& DefaultGpuGenerator(c10::DeviceIndex gpu) {
  const std::scoped_lock lock(TheRandomness().lock);
  return TheRandomness().defaults.at(gpu);
}

std::uint64_t TakeSeed(at::Generator generator) {
  TORCH_CHECK(generator.device().is_cuda(),
              "Expected a 'cuda' device type for generator but found '", generator.device().type(),
              "'");
  constexpr std::uint64_t kOffsetStep = 4;  // CUDA's offsets are multiples of it.
  const std::scoped_lock lock(generator.mutex());
  generator.set_offset(generator.get_offset() + kOffsetStep);
  return Mix(generator.current_seed(), generator.get_offset());
}

DrawsFromSeed::DrawsFromSeed(std::uint64_t seed) {
  at::Generator host = at::detail::getDefaultCPUGenerator();
  hosts_state_ = host.get_state();
  host.set_current_seed(seed);
}

DrawsFromSeed::~DrawsFromSeed() {
  at::Generator(at::detail::getDefaultCPUGenerator()).set_state(hosts_state_);
}

std::optional<std::uint64_t> DrawOf(const at::Tensor& tensor) {
  Randomness& all = TheRandomness();
  const std::scoped_lock lock(all.lock);
  const std::uint64_t* const draw = all.draws.Find(StorageWithin(*tensor.unsafeGetTensorImpl()));
  if (draw == nullptr) return std::nullopt;
  const std::int64_t offset = tensor.storage_offset();
  return offset == 0 ? *draw : Mix(*draw, offset);
}

void SetDraw(const at::Tensor& tensor, std::optional<std::uint64_t> draw) {
  const c10::TensorImpl& inner = *tensor.unsafeGetTensorImpl();
  const c10::StorageImpl* const storage = StorageWithin(inner);
  if (storage == nullptr) return;
  Randomness& all = TheRandomness();
  const std::scoped_lock lock(all.lock);
  if (draw && storage->nbytes() == tensor.nbytes()) {
    all.draws.FindOrAdd(inner.unsafe_storage()) = *draw;
  } else {
    all.draws.Erase(storage);
  }
}

std::optional<ValueHash> HashValuesOrDraw(const at::Tensor& tensor) {
  if (!IsUnknown(tensor)) return ValueHash{ValueDigests::OfElements(OnHost(tensor))};
  const std::optional<std::uint64_t> draw = DrawOf(tensor);
  return draw ? std::optional(ValueHash{*draw, /*is_drawn=*/true}) : std::nullopt;
}

}  // namespace et::dry_run
