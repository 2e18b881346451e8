// Pooling and resampling.

#include "core/refusal.h"
#include "ops/family.h"

namespace keel::ops::pooling {
namespace {

Shapes adaptive_pool_shapes(Values arguments) {
  const DimVector x = shape_of(arguments[0]);
  const DimVector size = arguments[1].toDimVector();
  return x.size() == 4 && size.size() == 2 && size[0] > 0 && size[1] > 0
             ? Shapes{DimVector{x[0], x[1], size[0], size[1]}}
             : Shapes();
}

Shapes adaptive_pool_backward_shapes(Values arguments) {
  const DimVector out = shape_of(arguments[0]);
  const DimVector x = shape_of(arguments[1]);
  return x.size() == 4 && out.size() == 4 && out[0] == x[0] && out[1] == x[1] && have_shape(arguments[1], x) ? Shapes{x}
                                                                                                             : Shapes();
}

// cuda/FractionalMaxPool2d.cu, cuda/FractionalMaxPool3d.cu: a block for each batch and plane.
void check_planes(const Call& call) {
  const c10::IntArrayRef sizes = first_of(call).sizes();
  const size_t pooled = call["kernel_size"].toListRef().size();
  if (sizes.size() > pooled && std::ranges::max(sizes.slice(0, sizes.size() - pooled)) > kMostBlocks) {
    std::rethrow_exception(
        cuda_error(CudaError::kConfiguration,
                   c10::str("keel: ", call.op().name, " takes at most 65535 batches and channels, but got ", sizes)));
  }
}

// cuda/UpSampleBilinear2d.cu keeps a block's weights in shared memory.
void check_antialiasing(const Call& call) {
  constexpr int64_t kSharedBytes = 48 << 10;
  constexpr int64_t kWarp = 32;
  const at::Tensor& input = first_of(call);
  const std::vector<int64_t> output = call["output_size"].toIntVector();
  if (input.dim() != 4 || input.numel() == 0 || output.size() != 2 || std::ranges::min(output) <= 0) {
    return;
  }
  const double radius = call.op().stem() == "_upsample_bicubic2d_aa" ? 2 : 1;
  const auto weights = [&](int64_t dim) {
    const double scale = static_cast<double>(input.size(2 + dim)) / static_cast<double>(output[dim]);
    return 1 + (2 * static_cast<int64_t>(std::ceil(radius * std::max(scale, 1.0))));
  };
  const int64_t bytes = ((weights(1) * kWarp) + (weights(0) * (kWarp + 1))) * input.element_size();
  TORCH_CHECK(bytes <= kSharedBytes,
              "Provided interpolation parameters can not be handled with current algorithm implementation. Please "
              "reduce the scale factor. Too much shared memory required: ",
              bytes, " vs ", kSharedBytes);
}

// A thread makes one result from its window. An adaptive window is the input's share.
void pooling_cost(CostPlanner& planner) {
  const Tensor input = planner["self"];
  Pass pass = planner.pass(is_channels_last(input) ? Pass::kPoolChannelsLast : Pass::kPool);
  pass.elements = std::max(elements_in(planner.output()), 1.0);
  pass.taps = real(input.numel()) / pass.elements;
  if (const c10::IValue& window = planner.call()["kernel_size"]; !window.isNone()) {
    const c10::DimVector sides = window.toDimVector();
    pass.taps = real(sides.size() == 1 ? sides[0] * sides[0] : c10::multiply_integers(sides));
  }
  planner.add(pass);
}

}  // namespace

void define() {
  Define("max_unpool2d max_unpool3d")
      .traits(kMetaNeedsPlain | kAsserts | kMoves)
      .on(kCuda)
      .lays_images_out(always_contiguous);
  Define(
      "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_nearest1d "
      "upsample_nearest3d")
      .traits(kMoves);
  Define("upsample_nearest2d").traits(kMoves).on(kCuda).temporaries(contiguous_copies_of("self", "self"));
  Define("grid_sampler_2d grid_sampler_3d").cost(one_pass<Pass::kMove>).traits(kReadsPart);
  Define("_adaptive_avg_pool2d").cost(pooling_cost).shapes(adaptive_pool_shapes);
  Define("_adaptive_avg_pool2d_backward")
      .cost(one_pass<Pass::kPoolBackward>)
      .shapes(adaptive_pool_backward_shapes)
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("adaptive_avg_pool2d_backward_cuda")
      .temporaries(contiguous_copies_of("grad_output", "self"));
  Define("avg_pool2d_backward max_pool2d_with_indices_backward")
      .cost(one_pass<Pass::kPoolBackward>)
      .unread("self")
      .on(kCuda)
      .temporaries(contiguous_copies_of("self grad_output", "self"));
  Define("avg_pool3d_backward")
      .cost(one_pass<Pass::kPoolBackward>)
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("avg_pool3d_backward_cuda")
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("_adaptive_avg_pool3d_backward adaptive_avg_pool3d_backward")
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("adaptive_avg_pool3d_backward_cuda");
  Define("max_pool3d_with_indices_backward")
      .cost(one_pass<Pass::kPoolBackward>)
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("max_pool3d_with_indices_backward_cuda");
  Define("adaptive_max_pool2d_backward")
      .cost(one_pass<Pass::kPoolBackward>)
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("adaptive_max_pool2d_backward_cuda");
  Define("adaptive_max_pool3d_backward").unread("self");
  Define("fractional_max_pool2d fractional_max_pool3d").on(kCuda).check(check_planes);
  Define("_upsample_bicubic2d_aa _upsample_bilinear2d_aa")
      .on(kCuda)
      .check(check_antialiasing)
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("fractional_max_pool2d_backward").on(kCuda).nondeterministic("fractional_max_pool2d_backward_cuda");
  Define("fractional_max_pool3d_backward").on(kCuda).nondeterministic("fractional_max_pool3d_backward_cuda");
  Define("grid_sampler_2d_backward")
      .cost(one_pass<Pass::kScatter>)
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("grid_sampler_2d_backward_cuda");
  Define("grid_sampler_3d_backward")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("grid_sampler_3d_backward_cuda");
  Define("upsample_linear1d_backward")
      .cost(one_pass<Pass::kScatter>)
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("upsample_linear1d_backward_out_cuda");
  Define("upsample_bilinear2d_backward")
      .cost(one_pass<Pass::kScatter>)
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("upsample_bilinear2d_backward_out_cuda")
      .temporaries(contiguous_copies_of("grad_output", "grad_output"));
  Define("upsample_bicubic2d_backward")
      .cost(one_pass<Pass::kScatter>)
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("upsample_bicubic2d_backward_out_cuda");
  Define("upsample_trilinear3d_backward")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("upsample_trilinear3d_backward_out_cuda");
  Define("_upsample_bilinear2d_aa_backward")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("upsample_bilinear2d_aa_backward_out_cuda")
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("_upsample_bicubic2d_aa_backward")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("upsample_bicubic2d_aa_backward_out_cuda")
      .on_chips()
      .substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("avg_pool2d max_pool2d_with_indices")
      .cost(pooling_cost)
      .on(kCuda)
      .temporaries(contiguous_copies_of("self", "self"));
  Define("upsample_nearest2d_backward")
      .cost(one_pass<Pass::kPoolBackward>)
      .on(kCuda)
      .temporaries(contiguous_copies_of("grad_output", "grad_output"));
  Define("avg_pool3d").cost(pooling_cost).on_chips().substitute<in_wider_type>(has_type<c10::kHalf, c10::kBFloat16>);
  Define("_adaptive_avg_pool3d adaptive_max_pool2d max_pool3d_with_indices").cost(pooling_cost);
  Define("upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_trilinear3d").cost(one_pass<Pass::kMove>);
}

}  // namespace keel::ops::pooling
