#pragma once

#include <ATen/core/Generator.h>

#include <optional>

namespace keel {

// All that decides one launch's random numbers. It is taken at the launch, so they do not depend on timing.
struct RandomState {
  uint64_t seed;
  uint64_t offset;
};

const at::Generator& default_generator(int device);
at::Generator new_generator(int device);

// Advances the generator, or the device's default one.
RandomState next_random_state(const std::optional<at::Generator>& generator, int device);

// Fills the whole of a CPU generator's engine. Its own seeding keeps 32 bits, with which launches would collide.
void seed_cpu_generator(const at::Generator& generator, RandomState state);

}  // namespace keel
