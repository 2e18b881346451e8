#include "cuda/registration.h"

#include "aten/registration.h"
#include "core/profile.h"
#include "core/silence.h"
#include "rules/rules.h"
#include "scripts/scripts.h"

namespace keel::cuda {

void add_substitutes() {
  if (profile().gpu) {
    add_saving_substitutes();
  }
  add_norm_substitutes();
  add_product_substitutes();
  add_solver_substitutes();
  add_type_substitutes();
}

void register_operators() {
  const Silence silence;
  torch::Library& aten = new_library("aten", profile().dense);
  register_attention_kernels();
  register_attention_operators(aten);
  register_attention_choice(aten);
  register_composite_operators(aten);
  if (profile().gpu) {
    register_encoder_operators(aten);
  }
  divert_loaded_kernels();
  rules::add_device_rules();
  rules::add_type_rules();
  rules::add_limits();
  rules::add_determinism_rules();
  rules::add_waits();
  scripts::add_products();
  scripts::add_reductions();
  scripts::add_layers();
  scripts::add_convolutions();
  scripts::add_indexing();
  scripts::add_sorts();
}

}  // namespace keel::cuda
