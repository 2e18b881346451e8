// The symm_mem operators. All are made of puts, gets and barriers, so they work with every driver that has those.

#include <ATen/MemoryOverlap.h>
#include <torch/library.h>

#include "commands/work.h"
#include "core/backend.h"
#include "core/library.h"
#include "core/silence.h"
#include "core/torch_version.h"
#include "distributed/reducers.h"
#include "distributed/store_team.h"
#include "distributed/symmetric_memory.h"
#include "distributed/window_commands.h"
#include "plan/layout.h"

namespace keel::distributed {
namespace {

using symmetric::Window;

using BoxedHandle = c10::intrusive_ptr<c10d::symmetric_memory::SymmetricMemory>;

Access access_to(const at::Tensor& plain, Access::Mode mode) {
  return {.bytes = {ops::checked_address(plain, plain.nbytes(), mode != Access::kRead), plain.nbytes()}, .mode = mode};
}

// A tensor's place in a window, which is the same on every rank.
class WindowOffset {
 public:
  WindowOffset(const char* op, const Window& window, size_t offset) : commands_(window, op), offset_(offset) {}

  // One-sided operators use this, since they cannot hold a rendezvous.
  static WindowOffset in_world(const char* op, const at::Tensor& tensor) {
    check_plain(op, tensor);
    const auto region = backend::symmetric_heap().find(tensor.storage().data());
    TORCH_CHECK_VALUE(region != nullptr, op, ": the tensor is not symmetric: allocate it with symm_mem.empty()");
    const auto window = backend::symmetric_heap().window(*region, kWorldGroup);
    TORCH_CHECK_VALUE(window != nullptr, op, ": call symm_mem.rendezvous() on the tensor with the default group first");
    return {op, *window, tensor};
  }

  static WindowOffset in_group(const char* op, const at::Tensor& tensor, const std::string& group) {
    const auto window = rendezvous(tensor.storage().data(), group);
    check_plain(op, tensor);
    return {op, *window, tensor};
  }

  static void check_plain(const char* op, const at::Tensor& tensor) {
    TORCH_CHECK_VALUE(target().owns(tensor.device()), op, ": expected a ", target().name, " tensor, but got one on ",
                      tensor.device());
    TORCH_CHECK_VALUE(tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg(), op,
                      ": the tensor must be contiguous");
  }

  const char* op() const { return commands_.name(); }
  const Window& window() const { return commands_.window(); }
  int rank() const { return window().roster().rank; }
  int ranks() const { return window().roster().size(); }
  int checked(int64_t peer) const { return commands_.checked(peer); }
  WindowOffset after(size_t bytes) const { return {op(), window(), offset_ + bytes}; }

  void put(int64_t peer, const at::Tensor& from) const { commands_.put(peer, offset_, access_to(from, Access::kRead)); }

  void get(int64_t peer, const at::Tensor& to) const {
    TORCH_CHECK_VALUE(to.device().index() == window().region().device().index(), op(),
                      ": the tensors are on different devices");
    commands_.get(peer, offset_, access_to(to, Access::kWrite));
  }

  // On a chip, a put or a get goes to the start of the peer's buffer wherever its tensor starts.
  WindowOffset at_peer(int64_t peer, const at::Tensor& tensor, bool is_put) const {
    if (!target().is_a_chip || offset_ == 0) {
      return *this;
    }
    TORCH_CHECK_VALUE(tensor.nbytes() <= window().region().buffer_size(), op(), ": the tensor's ", tensor.nbytes(),
                      " bytes go to the start of the peer's buffer, which has ", window().region().buffer_size());
    if (tensor.numel() != 0) {
      commands_.report_misplaced(checked(peer), offset_, tensor.nbytes(), is_put);
    }
    return {op(), window(), 0};
  }

  void barrier() const {
    window().check_channel(0);
    commands_.barrier(window().collectives_channel(), {});
  }

  // CUDA's all-reduces meet through the first words of the pad.
  void barrier_of_all_reduce() const {
    if (target().id != keel::Target::kCuda) {
      return barrier();
    }
    window().check_channel(0);
    WindowCommands(window(), op(), WindowCommands::kInPad).barrier(0, {});
  }

  void set_word(int64_t peer, uint64_t value) const { commands_.set_word(peer, word(), value); }
  void wait_for_word(int64_t peer, uint64_t value) const { commands_.wait_for_word(peer, word(), value); }

  // Returns the offset, after checking that a signal can lie there.
  size_t word() const {
    TORCH_CHECK_VALUE(offset_ % sizeof(uint64_t) == 0 &&
                          window().region().holds(window().region().data() + offset_, sizeof(uint64_t)),
                      op(), ": a signal needs 8 bytes that start at a multiple of 8");
    return offset_;
  }

 private:
  WindowOffset(const char* op, const Window& window, const at::Tensor& tensor)
      : WindowOffset(op, window,
                     (tensor.storage_offset() * tensor.itemsize()) +
                         (static_cast<const std::byte*>(tensor.storage().data()) - window.region().data())) {
    TORCH_CHECK_VALUE(window.region().holds(window.region().data() + offset_, tensor.nbytes()), op,
                      ": the tensor reaches beyond its symmetric allocation");
  }

  WindowCommands commands_;  // The tensor or the handle keeps its window alive.
  size_t offset_;
};

void put(const at::Tensor& tensor, int64_t peer) {
  WindowOffset::in_world("nvshmem_put", tensor).at_peer(peer, tensor, /*is_put=*/true).put(peer, tensor);
}

void get(const at::Tensor& tensor, int64_t peer) {
  WindowOffset::in_world("nvshmem_get", tensor).at_peer(peer, tensor, /*is_put=*/false).get(peer, tensor);
}

[[maybe_unused]] void get_out(const at::Tensor& out, const BoxedHandle& handle, int64_t offset, int64_t size,
                              int64_t peer) {
  constexpr const char* kOp = "nvshmem_get_out";
  WindowOffset::check_plain(kOp, out);
  const auto available = static_cast<int64_t>(handle->get_buffer_size() / out.itemsize());
  TORCH_CHECK_VALUE(offset >= 0 && size >= 0 && size <= out.numel() && size <= available - offset, kOp,
                    ": cannot read ", size, " elements at offset ", offset, " from a buffer of ", available,
                    " into a tensor of ", out.numel());
  WindowOffset(kOp, window_of(*handle), offset * out.itemsize()).get(peer, out.view(-1).narrow(0, 0, size));
}

// The bytes go to the start of the peer's buffer.
[[maybe_unused]] void put_signal(const at::Tensor& from, const BoxedHandle& handle, int64_t peer) {
  constexpr const char* kOp = "put_signal";
  WindowOffset::check_plain(kOp, from);
  TORCH_CHECK_VALUE(from.nbytes() <= handle->get_buffer_size(), kOp, ": cannot put ", from.nbytes(),
                    " bytes into a buffer of ", handle->get_buffer_size());
  TORCH_CHECK_VALUE(from.device() == handle->get_device(), kOp, ": the tensors are on different devices");
  const Window& window = window_of(*handle);
  window.check_channel(0);
  WindowOffset(kOp, window, 0).put(peer, from);
  WindowCommands(window, kOp).put_signal(peer, window.puts_channel(), {});
}

[[maybe_unused]] void wait_signal(const BoxedHandle& handle, int64_t peer) {
  const Window& window = window_of(*handle);
  window.check_channel(0);
  WindowCommands(window, "wait_signal").wait_signal(peer, window.puts_channel(), {});
}

void put_with_signal(const at::Tensor& tensor, const at::Tensor& pad, int64_t signal, int64_t peer) {
  const WindowOffset data = WindowOffset::in_world("nvshmem_put_with_signal", tensor);
  const WindowOffset flag = WindowOffset::in_world("nvshmem_put_with_signal", pad);
  flag.word();  // It checks, before anything is sent.
  data.put(peer, tensor);
  flag.set_word(peer, signal);
}

void wait_for_signal(const at::Tensor& pad, int64_t signal, int64_t peer) {
  WindowOffset::in_world("nvshmem_wait_for_signal", pad).wait_for_word(peer, signal);
}

at::Tensor broadcast(const at::Tensor& tensor, int64_t root, const std::string& group) {
  const WindowOffset place = WindowOffset::in_group("nvshmem_broadcast", tensor, group);
  const bool is_root = place.checked(root) == place.rank();
  place.barrier();
  if (!is_root) {
    place.get(root, tensor);
  }
  place.barrier();
  return tensor;
}

at::Tensor all_to_all(const at::Tensor& input, const at::Tensor& out, const std::string& group) {
  constexpr const char* kOp = "nvshmem_all_to_all";
  const WindowOffset place = WindowOffset::in_group(kOp, input, group);
  WindowOffset::check_plain(kOp, out);
  TORCH_CHECK_VALUE(input.dtype() == out.dtype() && input.numel() == out.numel() && input.numel() % place.ranks() == 0,
                    kOp, ": both tensors need the same type, and the same number of elements, divisible by ",
                    place.ranks());
  at::assert_no_overlap(out, input);
  const at::Tensor shares = out.view({place.ranks(), out.numel() / place.ranks()});
  place.barrier();
  for (int rank = 0; rank < place.ranks(); ++rank) {
    place.after(place.rank() * shares[0].nbytes()).get(rank, shares[rank]);
  }
  place.barrier();
  return out;
}

// Returns the sum over the ranks of what lies at the place, with the bits of the backend's all-reduce.
at::Tensor sum_at(const WindowOffset& place, const at::Tensor& like) {
  const collectives::Reducer reducer = reducer_for(c10d::ReduceOp::SUM, like.scalar_type());
  const at::Tensor parts = at::empty({place.ranks(), like.numel()}, like.options());
  at::Tensor total = at::empty(like.sizes(), like.options());
  for (int rank = 0; rank < place.ranks(); ++rank) {
    place.get(rank, parts[rank]);
  }
  const auto add = [reducer, count = place.ranks(), size = total.nbytes()](const Submission& at) {
    std::vector<collectives::Source> sources(count);
    for (size_t rank = 0; rank < sources.size(); ++rank) {
      sources[rank] = {at.address(0) + (rank * size), size};
    }
    at.stream().call([=, result = collectives::Target(at.address(1), size)] { reducer(result, sources); });
  };
  enqueue(
      backend::current_stream(like.device().index()),
      Task({.name = place.op()}, Task::kCpu, {access_to(parts, Access::kRead), access_to(total, Access::kWrite)}, add));
  return total;
}

void check_sum(const std::string& op) { TORCH_CHECK_VALUE(op == "sum", "Only 'sum' is supported, but got '", op, "'"); }

at::Tensor one_shot_all_reduce(const at::Tensor& input, const std::string& op, const std::string& group) {
  check_sum(op);
  const WindowOffset place = WindowOffset::in_group("one_shot_all_reduce", input, group);
  place.barrier_of_all_reduce();
  at::Tensor total = sum_at(place, input);
  place.barrier_of_all_reduce();
  return total;
}

// Each rank sums one share, which no other touches, and puts it everywhere.
at::Tensor two_shot_all_reduce(const at::Tensor& input, const std::string& op, const std::string& group) {
  check_sum(op);
  const WindowOffset whole = WindowOffset::in_group("two_shot_all_reduce_", input, group);
  const at::Tensor share = input.view(-1).tensor_split(whole.ranks())[whole.rank()];
  const WindowOffset place = whole.after((share.storage_offset() - input.storage_offset()) * input.itemsize());
  place.barrier_of_all_reduce();
  const at::Tensor total = sum_at(place, share);
  for (int rank = 0; rank < place.ranks(); ++rank) {
    place.put(rank, total);
  }
  place.barrier_of_all_reduce();
  return input;
}

// These kernels are boxed, so that they do not have to match the C++ signatures of CUDA's.
template <class Result, class... Arguments>
torch::CppFunction boxed(Result (*function)(Arguments...)) {
  struct Kernel final : c10::OperatorKernel {
    explicit Kernel(c10::KernelFunction inner) : inner(std::move(inner)) {}

    void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) const {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      inner.callBoxed(op, keys, stack);
    }

    c10::KernelFunction inner;
  };
  return torch::CppFunction::makeFromBoxedFunctor(
      std::make_unique<Kernel>(c10::KernelFunction::makeFromUnboxedRuntimeFunction(function)));
}

}  // namespace

void register_symmetric_operators() {
  const Silence silence;  // A CUDA build has kernels for these.
  auto& library = new_library("symm_mem", target().dense);
  library.impl("nvshmem_put", boxed(put));
  library.impl("nvshmem_get", boxed(get));
  if (target().id == keel::Target::kNpu) {
    return;  // torch_npu has only those two.
  }
  library.impl("nvshmem_put_with_signal", boxed(put_with_signal));
  library.impl("nvshmem_wait_for_signal", boxed(wait_for_signal));
  library.impl("nvshmem_broadcast", boxed(broadcast));
  library.impl("nvshmem_all_to_all", boxed(all_to_all));
  library.impl("one_shot_all_reduce", boxed(one_shot_all_reduce));
  library.impl("two_shot_all_reduce_", boxed(two_shot_all_reduce));
#if KEEL_HAS_BOXED_SYMMETRIC_HANDLE
  if (!release::kDefinesSymmetricGet) {
    (new torch::Library(torch::Library::FRAGMENT, "symm_mem", std::nullopt, __FILE__, __LINE__))
        ->def(
            "nvshmem_get_out(Tensor(a!) dst, __torch__.torch.classes.c10d.SymmetricMemory hdl, int offset, int size, "
            "int peer) -> ()");
  }
  library.impl("nvshmem_get_out", boxed(get_out));
  library.impl("nccl_put_signal", boxed(put_signal));
  // This operator has no tensor to take a device from.
  new_library("symm_mem", c10::DispatchKey::CompositeExplicitAutograd).impl("nccl_wait_signal", boxed(wait_signal));
#endif
}

}  // namespace keel::distributed
