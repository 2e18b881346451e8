#include "allocators/device_allocator.h"

#include "allocators/purpose.h"
#include "allocators/stats.h"
#include "commands/memory_commands.h"
#include "commands/work.h"
#include "core/backend.h"
#include "core/graph_input.h"
#include "core/torch_version.h"
#include "runtime/capture.h"
#include "runtime/error.h"
#include "runtime/process.h"

namespace keel {
namespace {

using c10::CachingDeviceAllocator::DeviceStats;

memory::Allocator& allocator_of(const memory::Block& block) { return backend::allocator_of(block.pool->device()); }

// A negative size is a free.
[[gnu::noinline]] void tell_profiler(void* address, int64_t size, int device) {
  const memory::Stats stats = backend::allocator(device).stats();
  c10::reportMemoryUsageToProfiler(address, size, stats.all.allocated_bytes.current(),
                                   stats.all.reserved_bytes.current(), backend::torch_device(device));
}

struct FreeBlock final : Free {
  explicit FreeBlock(memory::Block* block) : Free(MemoryKind::kDevice, block->data(), block), own(block) {}

  void execute(const Submission& /*submission*/) override {
    if (own->watched) [[unlikely]] {
      own->watched = false;
      GraphInput::note_free(address);
    }
    const auto size = static_cast<int64_t>(own->size);
    const int device = own->pool->device().index();
    allocator_of(*own).free(own);
    if (c10::memoryProfilingEnabled()) [[unlikely]] {
      tell_profiler(address, -size, device);
    }
  }

  memory::Block* own;
};

void free_block(void* context) {
  if (!process::forked()) {
    submit(FreeBlock(static_cast<memory::Block*>(context)));
  }
}

// `take` gets the block from the device's allocator.
template <class Take>
c10::DataPtr allocate_block(Stream& stream, size_t bytes, memory::PoolId pool, const Take& take) {
  struct AllocateBlock final : Allocate {
    AllocateBlock(size_t bytes, const Take& take) : Allocate(MemoryKind::kDevice, bytes), take(take) {}

    void execute(const Submission& submission) override {
      const int device = submission.stream().device().index();
      block = take(backend::allocator_of(submission.stream().device()));
      address = block->data();
      if (c10::memoryProfilingEnabled()) [[unlikely]] {
        tell_profiler(address, static_cast<int64_t>(block->size), device);
      }
    }

    const Take& take;
  } command(bytes, take);
  command.pool = pool;
  submit(command, &stream);
  return {command.address, command.block, free_block, backend::torch_device(stream.device().index())};
}

void copy_bytes(Stream& stream, std::string_view op, void* to, const void* from, size_t bytes) {
  enqueue(stream, Task::copy(op, to, from, bytes, KEEL_DEVICE_TO_DEVICE));
}

c10::CachingAllocator::StatArray stat_array(const memory::Stats& stats, memory::Counter memory::Usage::* member) {
  return {to_stat(stats.all.*member), to_stat(stats.small_pool.*member), to_stat(stats.large_pool.*member)};
}

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    return allocate_on(backend::current_stream(backend::checked_index(-1)), bytes);
  }

  // The context is the block, which saves each free a look-up, and stands for nothing but the data.
  bool is_simple_data_ptr(const c10::DataPtr& data) const override {
    return data.get() == nullptr || data.get_deleter() == free_block;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    if (bytes != 0) {
      // Copy-on-write calls this with no device guard, and has just allocated `to` on the current device.
      copy_bytes(backend::current_stream(backend::current_device()), "copy-on-write", to, from, bytes);
    }
  }

  bool initialized() override { return backend::initialized(); }

  void emptyCache(c10::MempoolId_t /*pool*/) override {
    if (!backend::initialized()) {
      return;
    }
    for (int index = 0; index < backend::device_count(); ++index) {
      backend::allocator(index).empty_cache();
      submit(EmptyCache(index));
    }
    backend::scratch().trim();
  }

  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    Stream& user = backend::unwrap(stream);
    if (auto* block = data.cast_context<memory::Block>(free_block)) {
      allocator_of(*block).record_stream(block, user);
      submit(RecordStream(block->data(), /*is_undone=*/false), &user);
    }
  }

  DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    using memory::Usage;
    const memory::Stats stats = engine(index).stats();
    DeviceStats result;
    result.allocation = stat_array(stats, &Usage::allocation);
    result.allocated_bytes = stat_array(stats, &Usage::allocated_bytes);
    result.active = stat_array(stats, &Usage::active);
    result.active_bytes = stat_array(stats, &Usage::active_bytes);
    result.requested_bytes = stat_array(stats, &Usage::requested_bytes);
    result.segment = stat_array(stats, &Usage::segment);
    result.reserved_bytes = stat_array(stats, &Usage::reserved_bytes);
    result.inactive_split = stat_array(stats, &Usage::inactive_split);
    result.inactive_split_bytes = stat_array(stats, &Usage::inactive_split_bytes);
    result.num_alloc_retries = stats.num_alloc_retries;
    result.num_ooms = stats.num_ooms;
    result.num_sync_all_streams = stats.num_sync_all_streams;
    result.num_device_alloc = stats.num_device_alloc;
    result.num_device_free = stats.num_device_free;
    result.oversize_allocations = to_stat(stats.oversize_allocations);
    result.oversize_segments = to_stat(stats.oversize_segments);
    result.max_split_size = static_cast<int64_t>(stats.max_split_size);  // It is -1 without a limit.
#if KEEL_HAS_REJECTION_STATS
    result.num_oom_rejections = stats.num_oom_rejections;
#endif
#if KEEL_HAS_PRIVATE_POOL_STATS
    for (const auto& [id, bytes] : stats.private_pools) {
      result.reserved_bytes_by_private_pools[{0, id}] = {to_stat(bytes[0]), to_stat(bytes[1]), to_stat(bytes[2])};
    }
#endif
    return result;
  }

  void resetAccumulatedStats(c10::DeviceIndex index) override { engine(index).reset_accumulated_stats(); }
  void resetPeakStats(c10::DeviceIndex index) override { engine(index).reset_peak_stats(); }

  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    const Device& device = backend::device(backend::checked_index(index));
    return {device.free_memory(), device.info().total_memory};
  }

 private:
  static memory::Allocator& engine(c10::DeviceIndex index) { return backend::allocator(backend::checked_index(index)); }
};

}  // namespace

c10::DeviceAllocator& device_allocator() {
  static auto* const instance = new DeviceAllocator;
  return *instance;
}

c10::DataPtr allocate_on(Stream& stream, size_t bytes) {
  const int index = stream.device().index();
  if (bytes == 0) {
    return {nullptr, backend::torch_device(index)};
  }
  const Capture* capture = stream.capture();
  const memory::PoolId pool = capture != nullptr ? capture->pool() : backend::current_pool(index);
  try {
    return allocate_block(stream, bytes, pool,
                          [&](memory::Allocator& engine) { return engine.allocate(bytes, stream, pool); });
  } catch (const OutOfMemory& error) {
    if (g_observe_out_of_memory != nullptr) {
      g_observe_out_of_memory(index, bytes);
    }
    C10_THROW_ERROR(OutOfMemoryError, error.what());
  }
}

void erase_stream(const c10::DataPtr& data, Stream& stream) {
  if (auto* block = data.cast_context<memory::Block>(free_block)) {
    allocator_of(*block).erase_stream(block, stream);
    submit(RecordStream(block->data(), /*is_undone=*/true), &stream);
  }
}

c10::DataPtr allocate_again(Stream& stream, const memory::BlockInfo& was) {
  return allocate_block(stream, was.requested, 0,
                        [&](memory::Allocator& engine) { return engine.allocate_again(was); });
}

// Programs such as FSDP resize the storages of the parameters that they gather.
void resize_storage(const c10::Storage& storage, size_t bytes) {
  const AllocationPurpose purpose(memory::Census::kParameters);
  c10::StorageImpl& resized = *storage.unsafeGetStorageImpl();
  move_storage(resized, allocate_for(resized, bytes), bytes);
}

c10::DataPtr allocate_for(const c10::StorageImpl& storage, size_t bytes) {
  TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
  return allocate_on(backend::current_stream(storage.device().index()), bytes);
}

void move_storage(c10::StorageImpl& storage, c10::DataPtr data, size_t bytes) {
  Stream& stream = backend::current_stream(storage.device().index());
  if (const size_t kept = std::min(bytes, storage.nbytes()); kept != 0 && storage.data() != nullptr) {
    copy_bytes(stream, "aten::resize_", data.get(), storage.data(), kept);
  }
  storage.set_data_ptr_noswap(std::move(data));
  storage.set_nbytes(bytes);
}

}  // namespace keel
