// Fused optimizers.

#include "ops/family.h"

namespace keel::ops::optimizers {
void define() {
  Define("_fused_adagrad_ _fused_adam_ _fused_adamw_").traits(kFreeNumbers);
  Define("_fused_sgd_").traits(kFreeNumbers).unread("momentum_buffer_list");
}

}  // namespace keel::ops::optimizers
