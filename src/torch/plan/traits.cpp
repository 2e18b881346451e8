#include "plan/traits.h"

#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "core/torch_version.h"
#include "runtime/text.h"

namespace keel::ops {
namespace {

using enum Traits::Flag;

bool always(Values /*arguments*/) { return true; }

bool has_mask(Values arguments) {
  return std::ranges::any_of(arguments[1].toListRef(), [](const c10::IValue& index) {
    return is_defined_tensor(index) && is_mask(index.toTensor());
  });
}

bool lacks_output_size(Values arguments) { return arguments[1].isNone(); }

// The lengths decide, and they are in the key if they are plain numbers.
bool has_tensors_of_lengths(Values arguments) { return arguments[2].isTensor(); }

struct Row {
  std::string_view names;  // With spaces between them, and without "aten::".
  uint32_t flags;
  bool (*depends_on_values)(Values) = nullptr;
  formulas::Formula formula = nullptr;
};

// An operator may stand in several rows.
// NOLINTBEGIN(modernize-use-designated-initializers): it is a table.
// clang-format off
constexpr std::array kRows{
    Row{"copy_ fill_ masked_fill_ bernoulli_ where hardswish hardswish_backward hardtanh_backward floor_divide "
        "floor_divide_ complex polar",                                                  kElementwise},
    Row{"hardtanh nan_to_num",                                                          kLikeSelf},
    Row{"copy_ fill_ zero_ bernoulli_ normal_ uniform_ random_ exponential_ cauchy_ geometric_ log_normal_ "
        "_cummax_helper _cummin_helper",                                                kOverwrites},
    Row{"_fused_adam_ _fused_adamw_ _fused_adagrad_ _fused_sgd_ native_batch_norm index_fill_ "
        "_keel::sgd _keel::adam _keel::adamw _keel::rmsprop _keel::adadelta",           kFreeNumbers},
    Row{"native_batch_norm _native_batch_norm_legit batch_norm_gather_stats batch_norm_gather_stats_with_counts",
                                                                                        kStatistics},
    Row{"index_select take put_ index_fill_ embedding_renorm_ _embedding_bag _embedding_bag_forward_only", kIndexed},
    Row{"_index_put_impl_",                                                             kPutsAtIndices},
    Row{"repeat_interleave segment_reduce _segment_reduce_backward",                    kChecksValues},
    Row{"linalg_ldl_solve",                                release::kChecksPivots ? 0U : kNeedsOnes},
    Row{"convolution _convolution convolution_backward native_batch_norm _native_batch_norm_legit "
        "_batch_norm_with_update native_layer_norm native_group_norm log_sigmoid_forward "
        "_fft_c2c _fft_c2r _fft_r2c",                                                   kMetaAsksDevice},
    Row{"_embedding_bag _embedding_bag_forward_only nonzero_static cholesky_inverse linalg_eig ormqr "
        "linalg_householder_product _grouped_mm",                                       kMetaDiffers},
    Row{"_fft_c2c _fft_c2r _fft_r2c",                      release::kHasExactMetaTransforms ? 0U : kMetaDiffers},
    Row{"native_batch_norm _native_batch_norm_legit _batch_norm_with_update native_batch_norm_backward "
        "batch_norm_backward native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward "
        "flip channel_shuffle glu_backward log_sigmoid_forward max_unpool2d max_unpool3d mse_loss_backward normal "
        "nll_loss2d_forward nll_loss2d_backward reflection_pad2d reflection_pad2d_backward replication_pad2d_backward "
        "replication_pad3d_backward _cdist_backward",                                   kMetaNeedsPlain},
    Row{"mode convolution convolution_backward _convolution _grouped_mm ldexp ldexp_",  kRunsWhole},
    Row{"_nested_tensor_from_mask _nested_from_padded _to_sparse _to_sparse_csr _to_sparse_csc _to_sparse_bsr "
        "_to_sparse_bsc _spdiags",                                                      kMakesCompound},
    Row{"_nested_tensor_size _nested_tensor_strides _nested_tensor_storage_offsets sparse_dim dense_dim _dimI _dimV "
        "_nnz is_coalesced _coalesced_ _sparse_coo_tensor_with_dims _sparse_coo_tensor_with_dims_and_tensors "
        "sparse_resize_ sparse_resize_and_clear_ resize_as_sparse_ copy_sparse_to_sparse_ _embedding_bag_backward "
        "is_same_size is_pinned _to_copy copy_ clone empty empty_like resize_",         kOnAnyDevice},
    Row{"_sparse_mm_reduce_impl _sparse_mm_reduce_impl_backward",                       kCpuOnly},
    Row{"mm addmm addmm_ _addmm_activation bmm baddbmm baddbmm_ addbmm addbmm_ convolution _convolution "
        "convolution_backward _scaled_dot_product_flash_attention_for_cpu "
        "_scaled_dot_product_flash_attention_for_cpu_backward",                         kMultiplies},
    Row{"convolution _convolution convolution_backward",                                kSpins},
    Row{"all _is_all_true",                                                             kTrueIfUnknown},
    Row{"isin",                                                                         kFalseIfUnknown},
    Row{"is_set_to empty empty_strided resize_ set_ _efficientzerotensor",            kTouchesNoData},
    Row{"index index_select gather take put_ _index_put_impl_ index_add index_add_ index_copy index_copy_ index_fill_ "
        "index_reduce index_reduce_ scatter scatter_ scatter_add scatter_add_ scatter_reduce scatter_reduce_ "
        "masked_scatter_ embedding_renorm_ _embedding_bag _embedding_bag_forward_only nll_loss_forward "
        "nll_loss2d_forward multi_margin_loss multilabel_margin_loss_forward binary_cross_entropy max_unpool2d "
        "max_unpool3d multinomial bernoulli bernoulli_ poisson normal repeat_interleave _assert_async", kAsserts},
    Row{"copy_ cat index index_select gather take masked_select where flip roll tril tril_ triu triu_ masked_fill_ "
        "index_fill_ index_copy index_copy_ scatter scatter_ put_ _index_put_impl_ masked_scatter_ pixel_shuffle "
        "pixel_unshuffle channel_shuffle im2col reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
        "replication_pad2d replication_pad3d upsample_nearest1d upsample_nearest2d upsample_nearest3d", kMoves},
    Row{"index_add index_add_ scatter_add scatter_add_ scatter_reduce scatter_reduce_ index_reduce index_reduce_",
                                                                                        kAccumulates},
    Row{"_embedding_bag _embedding_bag_forward_only nll_loss_forward nll_loss2d_forward", kReducesSelected},
    Row{"trace _grouped_mm _scaled_grouped_mm embedding_renorm_ rrelu_with_noise rrelu_with_noise_ nll_loss_backward "
        "nll_loss2d_backward _ctc_loss _ctc_loss_backward grid_sampler_2d grid_sampler_3d linalg_solve_triangular "
        "triangular_solve cholesky cholesky_solve cholesky_inverse linalg_cholesky_ex linalg_ldl_factor_ex "
        "_fused_sgd_ _linalg_eigh _padded_dense_to_jagged_forward _embedding_bag_per_sample_weights_backward",
                                                                                        kReadsPart},

    Row{"index",                           0, has_mask},
    Row{"repeat_interleave",               0, lacks_output_size},
    Row{"_ctc_loss",                       0, has_tensors_of_lengths},
    Row{"_padded_dense_to_jagged_forward", 0, always},
    Row{"_unique",                         0, always},  // Older releases do not tag it so.
    Row{"cholesky",                        0, always},  // It reports a failure at once, as on CUDA.

    Row{"convolution",                     0, nullptr, formulas::convolution},
    Row{"convolution_backward",            0, nullptr, formulas::convolution_backward},
    Row{"native_batch_norm",               0, nullptr, formulas::batch_norm},
    Row{"native_batch_norm_backward",      0, nullptr, formulas::batch_norm_backward},
    Row{"native_layer_norm",               0, nullptr, formulas::layer_norm},
    Row{"native_layer_norm_backward",      0, nullptr, formulas::layer_norm_backward},
    Row{"_adaptive_avg_pool2d",            0, nullptr, formulas::adaptive_pool},
    Row{"_adaptive_avg_pool2d_backward",   0, nullptr, formulas::adaptive_pool_backward},
    Row{"index_select",                    0, nullptr, formulas::embedding},
    Row{"embedding_dense_backward",        0, nullptr, formulas::embedding_backward},
};
// clang-format on
// NOLINTEND(modernize-use-designated-initializers)

}  // namespace

const Traits& Traits::of(std::string_view name) {
  static const auto* const table = [] {
    auto* all = new std::unordered_map<std::string_view, Traits>;
    for (const Row& row : kRows) {
      for (const std::string_view each : split(row.names, ' ')) {
        Traits& traits = (*all)[each];
        traits.flags |= row.flags;
        traits.depends_on_values = row.depends_on_values != nullptr ? row.depends_on_values : traits.depends_on_values;
        traits.formula = row.formula != nullptr ? row.formula : traits.formula;
      }
    }
    return all;
  }();
  static constexpr Traits kNone;
  constexpr std::string_view kAten = "aten::";
  const auto found = table->find(name.starts_with(kAten) ? name.substr(kAten.size()) : name);
  return found != table->end() ? found->second : kNone;
}

}  // namespace keel::ops
