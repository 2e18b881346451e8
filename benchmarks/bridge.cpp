// What the bundled DIOPI library adds to an 8x8 operator, beside a bridge that builds a tensor for each argument.

#include <ATen/Parallel.h>
#include <ATen/ops/add.h>
#include <ATen/ops/add_cpu_dispatch.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/mm_cpu_dispatch.h>
#include <ATen/ops/ones.h>
#include <keel/diopi_operators.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "diopi/handles.h"

namespace {

constexpr int kCalls = 20'000;
constexpr int kRounds = 51;

constinit thread_local size_t t_allocations = 0;

using Call = std::function<void()>;

diopiTensor handle_of(const at::Tensor& tensor) {
  return {.data = tensor.data_ptr(),
          .shape = {.data = tensor.sizes().data(), .len = tensor.dim()},
          .stride = {.data = tensor.strides().data(), .len = tensor.dim()},
          .dtype = diopi_dtype_float32,
          .device = diopi_device,
          .index = 0,
          .span = tensor.nbytes()};
}

at::Tensor build(diopiTensor& tensor) {
  void* data = nullptr;
  diopiSize_t shape{};
  diopiSize_t stride{};
  diopiGetTensorData(&tensor, &data);
  diopiGetTensorShape(&tensor, &shape);
  diopiGetTensorStride(&tensor, &stride);
  return at::from_blob(data, at::IntArrayRef(shape.data, shape.len), at::IntArrayRef(stride.data, stride.len));
}

double seconds(const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int count = 0; count < kCalls; ++count) {
    call();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

size_t allocations_of(const Call& call) {
  const size_t before = t_allocations;
  call();
  return t_allocations - before;
}

void compare(const char* name, const Call& call, const Call& baseline) {
  std::vector<double> ratios(kRounds);
  std::ranges::generate(ratios, [&] { return seconds(call) / seconds(baseline); });
  std::ranges::sort(ratios);
  std::printf("%-34s %.2f of ATen's time, %zu allocations (ATen: %zu)\n", name, ratios[kRounds / 2],
              allocations_of(call), allocations_of(baseline));
}

}  // namespace

[[gnu::visibility("default"), gnu::noinline]] void* operator new(size_t size) {
  ++t_allocations;
  return std::malloc(size);
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }

[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

int main() try {
  at::set_num_threads(1);
  const at::Tensor a = at::ones({8, 8});
  const at::Tensor b = at::ones({8, 8});
  at::Tensor out = at::ones({8, 8});
  std::array handles{handle_of(out), handle_of(a), handle_of(b)};
  auto& [result, left, right] = handles;
  const diopiScalar_t one{.stype = diopi_dtype_int64, .ival = 1};

  const Call mm = [&] { at::mm_out(out, a, b); };
  const Call add = [&] { at::add_out(out, a, b); };
  compare("diopiMm", [&] { diopiMm(nullptr, &result, &left, &right); }, mm);
  compare("diopiAdd", [&] { diopiAdd(nullptr, &result, &left, &right, &one); }, add);
  compare(
      "mm, a tensor for each argument",
      [&] {
        at::Tensor built = build(result);
        at::cpu::mm_out(built, build(left), build(right));
      },
      mm);
  compare(
      "add, a tensor for each argument",
      [&] {
        at::Tensor built = build(result);
        at::cpu::add_out(built, build(left), build(right));
      },
      add);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
