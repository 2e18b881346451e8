#pragma once

namespace keel::distributed {

// DistributedDataParallel times its phases with this. Without one, it warns on every rank.
void register_ddp_timer();

}  // namespace keel::distributed
