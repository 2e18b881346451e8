// Operators that move elements by position: joining, flipping, shuffling and padding.

#include <ATen/ops/_chunk_cat_native.h>
#include <numeric>

#include "clock/entry.h"
#include "ops/family.h"

namespace keel::ops::movements {
namespace {

// FSDP lays its gradients out with this. PyTorch's composite would pad a copy of each, where CUDA's kernel makes none.
Tensor& chunk_and_join(at::TensorList tensors, int64_t dim, int64_t chunks, Tensor& out) {
  const auto is_plain = [](const Tensor& each) { return each.dim() > 0 && each.numel() > 0 && each.is_contiguous(); };
  const auto width_of = [&](const Tensor& each) {
    return (each.size(0) + chunks - 1) / chunks * (each.numel() / each.size(0));
  };
  if (dim != 0 || chunks < 1 || tensors.empty() || !std::ranges::all_of(tensors, is_plain) ||
      out.sizes() != IntArrayRef{chunks, std::transform_reduce(tensors.begin(), tensors.end(), int64_t{0}, std::plus(),
                                                               width_of)}) {
    return at::native::_chunk_cat_out(tensors, dim, chunks, out);
  }
  const clock::LaunchedBy launcher(clock::Launcher::kForeach);
  int64_t column = 0;
  for (const Tensor& tensor : tensors) {
    const int64_t width = width_of(tensor);
    const int64_t whole = tensor.numel() / width;
    const Tensor place = out.narrow(1, std::exchange(column, column + width), width);
    const Tensor rest = tensor.view(-1).slice(0, whole * width);
    place.narrow(0, 0, whole).copy_(tensor.view(-1).narrow(0, 0, whole * width).view({whole, width}));
    if (whole < chunks) {
      place.slice(0, whole).zero_().select(0, 0).narrow(0, 0, rest.numel()).copy_(rest);
    }
  }
  return out;
}

// A fast kernel takes operands that all lie as the result does.
void cat_cost(CostPlanner& planner) {
  const Layout& result = planner.output();
  Pass pass = planner.pass(Pass::kCat);
  for (const Call::Operand& operand : planner.call().operands()) {
    const Layout layout(*operand.tensor);
    if (!operand.written && layout.sizes.size() == result.sizes.size()) {
      const Pass copy = strided_pass(Layout(result.dtype, layout.sizes, result.strides), {&layout, 1});
      pass.scattered += copy.scattered;
      pass.taps = layout.dense && copy.scattered == 0 ? pass.taps : std::max(pass.taps, real(std::ssize(layout.sizes)));
    }
  }
  planner.add(pass);
}

// cuda/Im2Col.cu makes its result like its input, and then resizes it.
void to_columns(Planner& planner) {
  const Tensor first = planner.empty_like(planner["self"]);
  planner.results();
  const Tensor input = planner.contiguous(planner["self"]);
}

// So does cuda/Col2Im.cu, whose result is usually the smaller and keeps that storage.
void from_columns(Planner& planner) {
  planner.result(bytes_in(planner["self"]));
  const Tensor input = planner.contiguous(planner["self"]);
}

// TensorTransformations.h rolls along one dimension at a time.
void roll_in_turn(Planner& planner) {
  const Tensor input = planner.contiguous(planner["self"]);
  const Tensor earlier = planner.take(planner.call()["shifts"].toListRef().size() > 1 ? bytes_in(input) : 0);
  planner.results();
}

}  // namespace

void define() {
  Define("flip").traits(kMetaNeedsPlain | kMoves).on(kCuda).substitute<in_wider_type>(has_storage_type);
  Define("pixel_shuffle pixel_unshuffle").traits(kMoves).on(kCuda).substitute<in_wider_type>(has_storage_type);
  Define("channel_shuffle")
      .traits(kMetaNeedsPlain | kMoves)
      .on(kCuda)
      .lays_images_out(always_contiguous)
      .substitute<in_wider_type>(has_storage_type);
  Define("reflection_pad2d").traits(kMetaNeedsPlain | kMoves).on(kCuda).lays_images_out(always_contiguous);
  Define("reflection_pad2d_backward")
      .traits(kMetaNeedsPlain)
      .unread("self")
      .on(kCuda)
      .lays_images_out(always_contiguous)
      .rounds(atomics_of_gradient())
      .temporaries(contiguous_copies_of("grad_output"));
  Define("replication_pad2d_backward")
      .traits(kMetaNeedsPlain)
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .lays_images_out(always_contiguous)
      .nondeterministic("replication_pad2d_backward_cuda");
  Define("replication_pad3d_backward")
      .traits(kMetaNeedsPlain)
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("replication_pad3d_backward_cuda");
  Define(
      "_stack narrow_copy native_channel_shuffle reflection_pad1d "
      "reflection_pad3d replication_pad1d replication_pad2d replication_pad3d tril tril_ triu triu_")
      .traits(kMoves);
  Define("reflection_pad1d_backward")
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("reflection_pad1d_backward_out_cuda");
  Define("reflection_pad3d_backward")
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("reflection_pad3d_backward_out_cuda");
  Define("replication_pad1d_backward")
      .unread("self")
      .on(kCuda)
      .rounds(atomics_of_gradient())
      .nondeterministic("replication_pad1d_backward_cuda");
  Define("_chunk_cat").on(kCuda).kernel<chunk_and_join>("out");
  Define("cat").traits(kMoves).cost(cat_cost);
  Define("roll").traits(kMoves).on(kCuda).temporaries(roll_in_turn);
  Define("im2col").traits(kMoves).on(kCuda).temporaries(to_columns, "default");
  Define("col2im").cost(one_pass<Pass::kPoolBackward>).on(kCuda).temporaries(from_columns, "default");
  Define("unfold_backward").cost(one_pass<Pass::kPoolBackward>);
}

}  // namespace keel::ops::movements
