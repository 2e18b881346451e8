#include "ops/definitions.h"

namespace keel::ops {

// clang-format off
namespace attention { void define(); }
namespace batch_norms { void define(); }
namespace convolutions { void define(); }
namespace copies { void define(); }
namespace elementwise { void define(); }
namespace embeddings { void define(); }
namespace encoder { void define(); }
namespace indexing { void define(); }
namespace linear_algebra { void define(); }
namespace losses { void define(); }
namespace matmul { void define(); }
namespace movements { void define(); }
namespace norms { void define(); }
namespace optimizers { void define(); }
namespace pooling { void define(); }
namespace random { void define(); }
namespace recurrent { void define(); }
namespace reductions { void define(); }
namespace softmaxes { void define(); }
namespace sorts { void define(); }
namespace sparse { void define(); }
namespace tensors { void define(); }
namespace transforms { void define(); }
// clang-format on

void define_operators() {
  for (const auto define :
       {attention::define,  batch_norms::define, convolutions::define, copies::define,         elementwise::define,
        embeddings::define, encoder::define,     indexing::define,     linear_algebra::define, losses::define,
        matmul::define,     movements::define,   norms::define,        optimizers::define,     pooling::define,
        random::define,     recurrent::define,   reductions::define,   softmaxes::define,      sorts::define,
        sparse::define,     tensors::define,     transforms::define}) {
    define();
  }
}

}  // namespace keel::ops
