#include "distributed/symmetric_memory.h"

#include "commands/memory_commands.h"
#include "commands/rank_commands.h"
#include "core/backend.h"
#include "core/graph_input.h"
#include "core/torch_version.h"
#include "distributed/store_team.h"
#include "distributed/window_commands.h"
#include "runtime/process.h"

namespace keel::distributed {
namespace {

namespace symm_mem = c10d::symmetric_memory;
using ranks::Duration;
using symmetric::Window;

constexpr const char* kNotSymmetric = "the tensor is not symmetric: allocate it with symm_mem.empty()";

class Handle final : public symm_mem::SymmetricMemory {
 public:
  Handle(std::shared_ptr<Window> window, WindowCommands::Signals signals)
      : window_(std::move(window)), signals_(signals) {}

  const Window& window() const { return *window_; }

  std::vector<void*> get_buffer_ptrs() override { return addresses(0); }
  void** get_buffer_ptrs_dev() override { return on_device(buffers_, get_buffer_ptrs()); }
  size_t get_buffer_size() override { return window_->region().buffer_size(); }
  size_t get_offset() override { return 0; }
  bool has_multicast_support() override { return false; }
  void* get_multicast_ptr() override { return nullptr; }

  void barrier(int channel, size_t timeout_ms) override {
    signalling("barrier", channel).barrier(channel, Duration(timeout_ms));
  }

  void put_signal(int rank, int channel, size_t timeout_ms) override {
    signalling("put_signal", channel).put_signal(rank, channel, Duration(timeout_ms));
  }

  void wait_signal(int rank, int channel, size_t timeout_ms) override {
    signalling("wait_signal", channel).wait_signal(rank, channel, Duration(timeout_ms));
  }

  std::vector<void*> get_signal_pad_ptrs() override {
    refuse_on_npu("signal pads");
    if (signals_ == WindowCommands::kInPad) {
      signals_ = WindowCommands::kInExposedPad;
    }
    return addresses(window_->region().pad_offset());
  }

  void** get_signal_pad_ptrs_dev() override {
    submit(ExposeSignals(window_->region().data()));
    return on_device(pads_, get_signal_pad_ptrs());
  }

  int get_rank() override { return window_->roster().rank; }
  int get_world_size() override { return window_->roster().size(); }
  c10::Device get_device() override { return backend::torch_device(window_->region().device().index()); }
  const std::vector<int>& get_rank_to_global_rank() override { return window_->roster().world_ranks; }
  int* get_rank_to_global_rank_dev() override { return on_device(world_ranks_, get_rank_to_global_rank()); }
  bool world_within_direct_access() override { return std::ranges::count(addresses(0), nullptr) == 0; }

 private:
  // NPUSHMEMSymmetricMemory.cpp has neither pads nor the functions that use them.
  static void refuse_on_npu(const char* what) {
    TORCH_CHECK(target().id != keel::Target::kNpu, "NPUSHMEMSymmetricMemory does not support ", what);
  }

  WindowCommands signalling(const char* name, int channel) const {
    refuse_on_npu(name);
    window_->check_channel(channel);
    return {*window_, name, signals_};
  }

  std::vector<void*> addresses(size_t offset) const {
    std::vector<void*> all(window_->roster().size());
    for (int rank = 0; std::cmp_less(rank, all.size()); ++rank) {
      std::byte* start = window_->address(rank);
      all[rank] = start != nullptr ? start + offset : nullptr;
    }
    return all;
  }

  template <class T>
  T* on_device(at::Tensor& copy, std::vector<T> values) {
    if (!copy.defined()) {
      copy =
          at::from_blob(static_cast<void*>(values.data()), {static_cast<int64_t>(values.size() * sizeof(T))}, at::kByte)
              .to(get_device());
    }
    return static_cast<T*>(copy.mutable_data_ptr());
  }

  const std::shared_ptr<Window> window_;
  std::atomic<WindowCommands::Signals> signals_;
  at::Tensor buffers_;
  at::Tensor pads_;
  at::Tensor world_ranks_;
};

struct AllocateRegion final : Allocate {
  AllocateRegion(size_t bytes, int index) : Allocate(MemoryKind::kSymmetric, bytes), index(index) {}

  void execute(const Submission& /*submission*/) override {
    const auto world = backend::settings().is_alone ? nullptr : find_group(kWorldGroup);
    const ranks::Team team = world ? team_of(world->getStore(), roster_of(*world), "symm_mem.empty") : ranks::Team();
    const auto allocate = [&] {
      return backend::symmetric_heap().allocate(backend::device(index), world ? &team : nullptr, bytes,
                                                symm_mem::get_signal_pad_size());
    };
    try {
      try {
        address = allocate();
      } catch (const OutOfMemory&) {
        backend::allocator(index).empty_cache();
        address = allocate();
      }
    } catch (const OutOfMemory& error) {
      C10_THROW_ERROR(OutOfMemoryError, error.what());
    }
    region = backend::symmetric_heap().find(address).get();
  }

  int index;
};

struct MeetOverRegion final : Rendezvous {
  MeetOverRegion(ranks::Team& team, std::shared_ptr<symmetric::Region> own, std::string group)
      : Rendezvous(team, own.get()), own(std::move(own)), group(std::move(group)) {}

  void execute(const Submission& /*submission*/) override {
    window = backend::symmetric_heap().rendezvous(own, group, team);
  }

  std::shared_ptr<symmetric::Region> own;
  std::string group;
};

class Allocator final : public symm_mem::SymmetricMemoryAllocator {
 public:
  explicit Allocator(std::string name) : name_(std::move(name)) {}

  void* alloc(size_t size, int index, const std::optional<std::string>& /*group*/) override {
    AllocateRegion command(size, backend::checked_index(index));
    submit(command);
    return command.address;
  }

  void free(void* address) override {
    if (process::forked()) {
      return;
    }
    submit(Free(MemoryKind::kSymmetric, address));
    GraphInput::note_free(address);
    std::vector<c10::intrusive_ptr<Handle>> dropped;  // They outlive the lock, as dropping one may wait for the device.
    if (const std::scoped_lock lock(mutex_); handles_.contains(address)) {
      dropped = std::move(handles_.extract(address).mapped());
    }
    backend::symmetric_heap().free(address);
  }

  size_t get_alloc_size(void* address) override {
    const auto region = backend::symmetric_heap().find(address);
    TORCH_CHECK_VALUE(region != nullptr, kNotSymmetric);
    return region->buffer_size();
  }

  c10::intrusive_ptr<symm_mem::SymmetricMemory> rendezvous(void* address,
                                                           const std::optional<std::string>& group) override {
    const auto window = distributed::rendezvous(address, group.value_or(kWorldGroup));
    const std::scoped_lock lock(mutex_);
    auto& known = handles_[window->region().data()];
    const auto found = std::ranges::find(known, window.get(), [](const auto& handle) { return &handle->window(); });
    // NVSHMEM's backend leaves the pad to the program.
    const auto signals = name_ == "CUDA" ? WindowCommands::kInPad : WindowCommands::kCounted;
    return found != known.end() ? *found : known.emplace_back(c10::make_intrusive<Handle>(window, signals));
  }

#if KEEL_HAS_SYMMETRIC_QUERY
  bool has_allocation(void* address) override { return backend::symmetric_heap().find(address) != nullptr; }
#endif
  bool has_multicast_support(int /*device*/) override { return false; }
  c10::DeviceType supported_device_type() override { return target().type; }
  std::string name() override { return name_; }

 private:
  const std::string name_;
  std::mutex mutex_;
  std::map<void*, std::vector<c10::intrusive_ptr<Handle>>> handles_;
};

}  // namespace

void register_symmetric_memory() {
  // These are the backends that the target's programs may choose, with its default first.
  const std::array<std::vector<const char*>, 3> names{{{"KEEL"}, {"CUDA", "NVSHMEM", "NCCL"}, {"NPUSHMEM"}}};
  // They outlive PyTorch's registry.
  static auto* const allocators = new std::vector<c10::intrusive_ptr<Allocator>>;
  for (const char* name : names.at(target().id)) {
    symm_mem::register_availability(name, allocators->emplace_back(c10::make_intrusive<Allocator>(name)));
  }
  symm_mem::register_allocator(target().type, allocators->front());
}

std::shared_ptr<Window> rendezvous(const void* address, const std::string& group_name) {
  backend::initialize();
  const symmetric::Heap& heap = backend::symmetric_heap();
  const auto region = heap.find(address);
  if (auto known = region ? heap.window(*region, group_name) : nullptr) {
    return known;
  }
  const auto group = find_group(group_name);
  TORCH_CHECK_VALUE(group, "There is no process group named '", group_name, "'. Call init_process_group() first.");
  if (!region) {
    refuse_meeting(*group->getStore(), roster_of(*group), kNotSymmetric);
    TORCH_CHECK_VALUE(false, kNotSymmetric);
  }
  if (backend::settings().is_alone) {
    return backend::symmetric_heap().rendezvous(region, group_name, {roster_of(*group), nullptr});
  }
  ranks::Team team = team_of(group->getStore(), roster_of(*group), "rendezvous");
  MeetOverRegion meeting(team, region, group_name);
  submit(meeting);
  return meeting.window;
}

const Window& window_of(symm_mem::SymmetricMemory& handle) {
  const auto* ours = dynamic_cast<const Handle*>(&handle);
  TORCH_CHECK_VALUE(ours != nullptr, "The handle is not of Keel's symmetric memory");
  return ours->window();
}

}  // namespace keel::distributed
