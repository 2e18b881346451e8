#include "routing/vendors.h"

#include "core/backend.h"
#include "runtime/error.h"
#include "runtime/redirect.h"

namespace keel::routing {
namespace {

using ops::Plan;

c10::ScalarType type_of(const Plan& plan, From from) { return layout_of(plan, from)->dtype; }

bool has_only_common_types(const Plan& plan) {
  const auto is_common = [](const auto& each) {
    return each.layout.dtype != c10::kComplexHalf && !c10::isBarebonesUnsignedType(each.layout.dtype);
  };
  return std::ranges::all_of(plan.operands, is_common) && std::ranges::all_of(plan.outputs, is_common);
}

// FlashAttention's own limits hold.
template <int query>
bool suits_flash_attention(const Plan& plan) {
  const ops::Layout& layout = *layout_of(plan, query);
  return c10::isReducedFloatingType(layout.dtype) && layout.sizes.back() % 8 == 0 && layout.sizes.back() <= 256;
}

// The CPU keeps 16-bit statistics for 16-bit parameters, where CUDA's kernels need float32.
template <From::Kind kind, int mean>
bool has_wide_statistics(const Plan& plan) {
  const ops::Layout* layout = layout_of(plan, {kind, mean});
  return layout == nullptr || layout->span == 0 || !c10::isReducedFloatingType(layout->dtype);
}

// With a 0-dim index the reference writes nothing.
bool has_index_with_dimensions(const Plan& plan) { return !layout_of(plan, 2)->sizes.empty(); }

// It multiplies in the input's type, or in int64.
bool keeps_its_type(const Plan& plan) {
  const c10::ScalarType input = type_of(plan, 0);
  return type_of(plan, result()) == (c10::isIntegralType(input, /*includeBool=*/true) ? c10::kLong : input);
}

bool has_a_batch(const Plan& plan) { return layout_of(plan, 1)->sizes.size() >= 2; }

bool wants_input_gradient(const Plan& plan) { return layout_of(plan, result()) != nullptr; }

constexpr auto kConditions = std::to_array<std::pair<std::string_view, bool (*)(const Plan&)>>({
    {"diopiFlashAttention", suits_flash_attention<0>},
    {"diopiFlashAttentionBackward", suits_flash_attention<1>},
    {"diopiBatchNorm", has_wide_statistics<From::kResult, 1>},
    {"diopiBatchNormBackward", has_wide_statistics<From::kParameter, 5>},
    {"diopiLayerNormBackward", has_wide_statistics<From::kParameter, 3>},
    {"diopiScatter", has_index_with_dimensions},
    {"diopiScatterInp", has_index_with_dimensions},
    {"diopiScatterScalar", has_index_with_dimensions},
    {"diopiScatterInpScalar", has_index_with_dimensions},
    {"diopiProd", keeps_its_type},
    {"diopiLinearBackward", has_a_batch},
    {"diopiGroupNormBackward", wants_input_gradient},
});

}  // namespace

bool is_unfit(const Function& function, std::string_view vendor) {
  // Ascend's pooling has int32 indices of its own kind, and the others abort for some orders and modes. Its dropout's
  // mask is 0 wherever the input is.
  constexpr std::array<std::string_view, 6> kOnAscend{
      "diopiMaxPool2dWithIndices", "diopiMaxPool2dBackward",      "diopiNorm",
      "diopiUpsampleLinear",       "diopiUpsampleLinearBackward", "diopiDropout"};
  if (std::string_view(backend::driver().name) == "ascend") {
    return std::ranges::count(kOnAscend, function.name) != 0;
  }
  return vendor == "CambDevice" && function.draws;  // It takes a generator's state for an MTGP32's, on the device.
}

bool vendors_take(std::string_view function, const Plan& plan) {
  return has_only_common_types(plan) &&
         std::ranges::all_of(kConditions, [&](const auto& row) { return row.first != function || row.second(plan); });
}

bool lacks_statistics(const Plan& plan) {
  return plan.outputs.size() == 3 && plan.outputs[1].layout.span == 0 && plan.op.name == "aten::native_batch_norm";
}

// Every build of the reference defines this function, and only such a build calls it.
void refuse_unsafe_bridge(const std::filesystem::path& path) {
  if (calls_function(path.filename().string(), "buildATenUnsafe")) {
    throw BadSetting(
        "KEEL_KERNELS: ", path,
        " was built with DIOPI_TORCH_UNSAFE_BUILDATEN, so it takes DIOPI's handles for at::Tensor, as only "
        "DIPU's are. Build it with -DDIOPI_TORCH_UNSAFE_BUILDATEN=OFF.");
  }
}

}  // namespace keel::routing
