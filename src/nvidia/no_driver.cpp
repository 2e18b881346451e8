// A libcuda.so.1 without devices, which has what vLLM's extensions need in order to load and define their operators.

namespace {

constexpr int kNoDevice = 100;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
#pragma GCC visibility push(default)
extern "C" {
int cuGetProcAddress_v2() { return kNoDevice; }
int cuPointerGetAttribute() { return kNoDevice; }
int cuTensorMapEncodeTiled() { return kNoDevice; }
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
