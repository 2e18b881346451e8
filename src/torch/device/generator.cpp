#include "device/generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/PhiloxRNGEngine.h>

#include <cstring>

#include "device/backend.h"

namespace keel {
namespace {

// Offsets count 32-bit words of Philox output, four to a step, as on CUDA.
constexpr uint64_t kOffsetStep = 4;

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  DeviceGenerator(c10::Device device, RandomState state)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)), state_(state) {}

  static c10::DeviceType device_type() { return backend::kDeviceType; }

  RandomState next() {
    const RandomState state = state_;
    state_.offset += kOffsetStep;
    return state;
  }

  uint64_t current_seed() const override { return state_.seed; }
  void set_current_seed(uint64_t seed) override { state_ = {.seed = seed, .offset = 0}; }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return state_.seed;
  }

  uint64_t get_offset() const override { return state_.offset; }

  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of ", kOffsetStep);
    state_.offset = offset;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(state_)}, c10::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof(state_));
    return bytes.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(state_), "RNG state is wrong size: expected ", sizeof(state_),
                " bytes, but got ", bytes.numel());
    RandomState state{};
    std::memcpy(&state, bytes.data(), sizeof(state));
    set_offset(state.offset);
    state_.seed = state.seed;
  }

 private:
  DeviceGenerator* clone_impl() const override { return new DeviceGenerator(device(), state_); }

  RandomState state_;
};

}  // namespace

const at::Generator& default_generator(int device) {
  static const auto* const generators = [] {
    auto* all = new std::vector<at::Generator>;
    for (int index = 0; index < backend::device_count(); ++index) {
      all->emplace_back(new_generator(index)).seed();
    }
    return all;
  }();
  return generators->at(device);
}

at::Generator new_generator(int device) {
  return at::make_generator<DeviceGenerator>(backend::torch_device(device),
                                             RandomState{.seed = c10::default_rng_seed_val, .offset = 0});
}

RandomState next_random_state(const std::optional<at::Generator>& generator, int device) {
  auto* source = at::get_generator_or_default<DeviceGenerator>(generator, default_generator(device));
  const std::scoped_lock lock(source->mutex_);
  return source->next();
}

void seed_cpu_generator(const at::Generator& generator, RandomState state) {
  at::mt19937_data_pod data{.seed_ = state.seed, .left_ = 1, .seeded_ = true, .next_ = 0, .state_ = {}};
  at::Philox4_32 words(state.seed, /*subsequence=*/state.offset);
  for (uint32_t& word : data.state_) {
    word = words();
  }
  auto* cpu = generator.get<at::CPUGeneratorImpl>();
  at::mt19937 engine = cpu->engine();
  engine.set_data(data);
  cpu->set_engine(engine);
  cpu->set_next_float_normal_sample(std::nullopt);
  cpu->set_next_double_normal_sample(std::nullopt);
}

}  // namespace keel
