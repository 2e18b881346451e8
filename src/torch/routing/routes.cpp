#include "routing/routes.h"

#include <keel/diopi_operators.h>

#include "routing/conditions.h"

namespace keel::routing {

#define TO(name) Caller<decltype(diopi##name)>::named("diopi" #name)

// NOLINTBEGIN(modernize-use-designated-initializers): a table reads better in columns.
// clang-format off

// An in-place operator that has no function of its own passes its tensor as the output too.
#define UNARY(name, Name) \
  {#name "_ " #name ".out",          TO(Name##Inp), {0}, is_in_place}, \
  {#name "_ " #name ".out " #name,   TO(Name),      {kOut, 0}}

#define BINARY(in_place, others, Name, ...) \
  {in_place,            TO(Name##Inp),       {__VA_ARGS__}}, \
  {in_place,            TO(Name##InpScalar), {__VA_ARGS__}}, \
  {in_place " " others, TO(Name),            {kOut, __VA_ARGS__}}, \
  {in_place " " others, TO(Name##Scalar),    {kOut, __VA_ARGS__}}

#define COMPARISON(name, Name) \
  BINARY(#name "_.Tensor " #name "_.Scalar", \
         #name ".Tensor " #name ".Tensor_out " #name ".Scalar " #name ".Scalar_out", Name, 0, 1)

std::span<const Route> routes() {
  constexpr From kOut = result();
  constexpr From kZero = constant(0);
  static const auto* const table = new std::vector<Route>{
      // Filling, copying and rearranging.
      {"fill_.Scalar fill_.Tensor",                  TO(Fill),               {0, 1}},
      {"zero_",                                      TO(ZeroInp),            {0}},
      {"zero_",                                      TO(Fill),               {0, kZero}},
      {"copy_",                                      TO(CastDtype),          {0, 1}, is_a_cast},
      {"copy_",                                      TO(CopyInp),            {1, 0}},
      {"cat cat.out",                                TO(Cat),                {kOut, 0, length_of(0), 1}},
      {"arange.start_out",                           TO(Arange),             {kOut, 0, 1, 2}, is_range_of_its_own_kind},
      {"linspace.out",                               TO(Linspace),           {kOut, 0, 1, 2}},
      {"tril tril.out tril_",                        TO(Tril),               {kOut, 0, 1}},
      {"triu_",                                      TO(TriuInp),            {0, 1}},
      {"triu triu.out triu_",                        TO(Triu),               {kOut, 0, 1}},
      {"flip",                                       TO(Flip),               {kOut, 0, 1}},
      {"roll",                                       TO(Roll),               {kOut, 0, 1, 2}},
      {"reflection_pad1d reflection_pad2d reflection_pad3d", TO(Pad),        {kOut, 0, 1, "reflect", nothing}},
      {"replication_pad1d replication_pad2d replication_pad3d", TO(Pad),     {kOut, 0, 1, "replicate", nothing}},
      {"unfold_backward",                            TO(UnfoldBackward),     {kOut, 0, 1, 2, 3, 4}},
      {"im2col",                                     TO(Im2Col),             {kOut, 0, 1, 2, 3, 4}},
      {"col2im",                                     TO(Col2Im),             {kOut, 0, 1, 2, 3, 4, 5}},

      // Functions of one element.
      UNARY(abs, Abs), UNARY(acos, Acos), UNARY(acosh, Acosh), UNARY(asin, Asin),
      UNARY(asinh, Asinh), UNARY(atan, Atan), UNARY(atanh, Atanh), UNARY(bitwise_not, BitwiseNot),
      UNARY(ceil, Ceil), UNARY(cos, Cos), UNARY(cosh, Cosh), UNARY(erf, Erf),
      UNARY(erfinv, Erfinv), UNARY(exp, Exp), UNARY(expm1, Expm1), UNARY(floor, Floor),
      UNARY(hardswish, Hardswish), UNARY(log, Log), UNARY(log10, Log10), UNARY(log1p, Log1p),
      UNARY(log2, Log2), UNARY(logical_not, LogicalNot), UNARY(neg, Neg), UNARY(reciprocal, Reciprocal),
      UNARY(relu, Relu), UNARY(rsqrt, Rsqrt), UNARY(sgn, Sgn), UNARY(sigmoid, Sigmoid),
      UNARY(silu, Silu), UNARY(sin, Sin), UNARY(sinh, Sinh), UNARY(sqrt, Sqrt),
      UNARY(tan, Tan), UNARY(tanh, Tanh),
      {"sign sign.out sign_",                        TO(Sign),               {kOut, 0}},
      {"isnan",                                      TO(IsNan),              {kOut, 0}},

      // Arithmetic. An operand that is a Python number goes to the function that takes one.
      BINARY("add_.Tensor", "add.Tensor add.out", Add, 0, 1, 2),
      BINARY("sub_.Tensor", "sub.Tensor sub.out", Sub, 0, 1, 2),
      BINARY("mul_.Tensor", "mul.Tensor mul.out", Mul, 0, 1),
      BINARY("div_.Tensor", "div.Tensor div.out", Div, 0, 1, kZero),
      BINARY("div_.Tensor_mode", "div.Tensor_mode div.out_mode", Div, 0, 1, 2),
      {"mul.Tensor mul.out",                         TO(MulScalar),          {kOut, 1, 0}},
      {"rsub.Tensor",                                TO(Sub),                {kOut, 1, 0, 2}},
      {"addcmul_",                                   TO(AddcmulInp),         {0, 1, 2, 3}},
      {"addcmul addcmul.out addcmul_",               TO(Addcmul),            {kOut, 0, 1, 2, 3}},
      {"addcdiv_",                                   TO(AddcdivInp),         {0, 1, 2, 3}},
      {"addcdiv addcdiv.out addcdiv_",               TO(Addcdiv),            {kOut, 0, 1, 2, 3}},
      {"lerp.Scalar lerp.Scalar_out lerp_.Scalar",   TO(LerpScalar),         {kOut, 0, 1, 2}},
      {"lerp.Tensor lerp.Tensor_out lerp_.Tensor",   TO(LerpTensor),         {kOut, 0, 1, 2}},
      {"pow_.Scalar",                                TO(PowInp),             {0, 1}},
      {"pow.Tensor_Scalar pow.Tensor_Scalar_out pow_.Scalar", TO(Pow),       {kOut, 0, 1}},
      {"pow_.Tensor",                                TO(PowInpTensor),       {0, 1}},
      {"pow.Tensor_Tensor pow.Tensor_Tensor_out pow_.Tensor", TO(PowTensor), {kOut, 0, 1}},
      {"pow.Scalar pow.Scalar_out",                  TO(PowScalar),          {kOut, 0, 1}},
      {"remainder.Tensor remainder.Tensor_out remainder_.Tensor", TO(RemainderTensor), {kOut, 0, 1}},
      {"remainder.Tensor remainder.Tensor_out remainder_.Tensor", TO(RemainderScalar), {kOut, 0, 1}},
      {"remainder.Scalar_Tensor",                    TO(Remainder),          {kOut, 0, 1}},
      {"polar.out",                                  TO(Polar),              {kOut, 0, 1}},
      {"complex.out",                                TO(Complex),            {kOut, 0, 1}},

      // Comparisons, logic and bounds.
      COMPARISON(eq, Eq), COMPARISON(ne, Ne), COMPARISON(ge, Ge),
      COMPARISON(gt, Gt), COMPARISON(le, Le), COMPARISON(lt, Lt),
      BINARY("bitwise_and_.Tensor", "bitwise_and.Tensor bitwise_and.Tensor_out", BitwiseAnd, 0, 1),
      {"logical_and.out",                            TO(LogicalAndInp),      {0, 1}, is_in_place},
      {"logical_and.out",                            TO(LogicalAnd),         {kOut, 0, 1}},
      BINARY("bitwise_or_.Tensor", "bitwise_or.Tensor bitwise_or.Tensor_out", BitwiseOr, 0, 1),
      {"logical_or.out",                             TO(LogicalOrInp),       {0, 1}, is_in_place},
      {"logical_or.out",                             TO(LogicalOr),          {kOut, 0, 1}},
      {"maximum maximum.out",                        TO(Maximum),            {kOut, 0, 1}},
      {"minimum minimum.out",                        TO(Minimum),            {kOut, 0, 1}},
      {"where.self where.self_out",                  TO(Where),              {kOut, 0, 1, 2}},
      {"clamp_",                                     TO(ClampInpScalar),     {0, 1, 2}},
      {"clamp clamp.out clamp_",                     TO(ClampScalar),        {kOut, 0, 1, 2}},
      {"clamp_.Tensor",                              TO(ClampInp),           {0, 1, 2}},
      {"clamp.Tensor clamp.Tensor_out clamp_.Tensor", TO(Clamp),             {kOut, 0, 1, 2}},
      {"clamp_min_",                                 TO(ClampMinInpScalar),  {0, 1}},
      {"clamp_min clamp_min.out clamp_min_",         TO(ClampMinScalar),     {kOut, 0, 1}},
      {"clamp_min_.Tensor",                          TO(ClampMinInp),        {0, 1}},
      {"clamp_min.Tensor clamp_min.Tensor_out clamp_min_.Tensor", TO(ClampMin), {kOut, 0, 1}},
      {"clamp_max_",                                 TO(ClampMaxInpScalar),  {0, 1}},
      {"clamp_max clamp_max.out clamp_max_",         TO(ClampMaxScalar),     {kOut, 0, 1}},
      {"clamp_max_.Tensor",                          TO(ClampMaxInp),        {0, 1}},
      {"clamp_max.Tensor clamp_max.Tensor_out clamp_max_.Tensor", TO(ClampMax), {kOut, 0, 1}},

      // Activations.
      {"threshold_",                                 TO(ThresholdInp),       {0, 1, 2}},
      {"threshold threshold.out threshold_",         TO(Threshold),          {kOut, 0, 1, 2}},
      {"hardtanh_",                                  TO(HardtanhInp),        {0, 1, 2}},
      {"hardtanh hardtanh.out hardtanh_",            TO(Hardtanh),           {kOut, 0, 1, 2}},
      {"leaky_relu_",                                TO(LeakyReluInp),       {0, 1}},
      {"leaky_relu leaky_relu.out leaky_relu_",      TO(LeakyRelu),          {kOut, 0, 1}},
      {"gelu gelu.out gelu_",                        TO(Gelu),               {kOut, 0, 1}},
      {"threshold_backward",                         TO(ThresholdBackward),  {kOut, 0, 1, 2}},
      {"hardtanh_backward",                          TO(HardtanhBackward),   {kOut, 0, 1, 2, 3}},
      {"hardswish_backward",                         TO(HardswishBackward),  {kOut, 0, 1}},
      {"leaky_relu_backward",                        TO(LeakyReluBackward),  {kOut, 0, 1, 2, 3}},
      {"gelu_backward",                              TO(GeluBackward),       {kOut, 0, 1, 2}},
      {"tanh_backward",                              TO(TanhBackward),       {kOut, 0, 1}},
      {"sigmoid_backward",                           TO(SigmoidBackward),    {kOut, 0, 1}},
      {"silu_backward",                              TO(SiluBackward),       {kOut, 0, 1}},

      // Indices and masks.
      {"masked_fill_.Scalar",                        TO(MaskedFillInpScalar), {0, 1, 2}},
      {"masked_fill_.Scalar",                        TO(MaskedFillScalar),   {kOut, 0, 1, 2}},
      {"masked_fill_.Tensor",                        TO(MaskedFillInp),      {0, 1, 2}},
      {"masked_fill_.Tensor",                        TO(MaskedFill),         {kOut, 0, 1, 2}},
      {"index_fill_.int_Scalar",                     TO(IndexFillInpScalar), {0, 1, 2, 3}},
      {"index_fill_.int_Scalar",                     TO(IndexFillScalar),    {kOut, 0, 1, 2, 3}},
      {"index_fill_.int_Tensor",                     TO(IndexFillInp),       {0, 1, 2, 3}},
      {"index_fill_.int_Tensor",                     TO(IndexFill),          {kOut, 0, 1, 2, 3}},
      {"masked_scatter_",                            TO(MaskedScatter),      {kOut, 0, 1, 2}},
      {"index_select",                               TO(Embedding),
          {kOut, 0, 2, constant(-1), kZero, kZero}, is_embedding},
      {"index_select index_select.out",              TO(IndexSelect),        {kOut, 0, 1, 2}},
      {"embedding_dense_backward",                   TO(EmbeddingBackward),  {kOut, 0, 1, 2, 3, 4, kZero}},
      {"embedding_renorm_",                          TO(EmbeddingRenorm_),   {0, 1, 2, 3}},
      {"gather gather.out",                          TO(Gather),             {kOut, 0, 1, 2}},
      {"scatter_.src",                               TO(ScatterInp),         {0, 1, 3, 2, ""}},
      {"scatter.src scatter_.src",                   TO(Scatter),            {kOut, 0, 1, 3, 2, ""}},
      {"scatter_.reduce",                            TO(ScatterInp),         {0, 1, 3, 2, 4}},
      {"scatter.reduce scatter_.reduce",             TO(Scatter),            {kOut, 0, 1, 3, 2, 4}},
      {"scatter_add_",                               TO(ScatterInp),         {0, 1, 3, 2, "add"}},
      {"scatter_add scatter_add_",                   TO(Scatter),            {kOut, 0, 1, 3, 2, "add"}},
      {"scatter_.value",                             TO(ScatterInpScalar),   {0, 1, 3, 2, ""}},
      {"scatter.value scatter_.value",               TO(ScatterScalar),      {kOut, 0, 1, 3, 2, ""}},
      {"scatter_.value_reduce",                      TO(ScatterInpScalar),   {0, 1, 3, 2, 4}},
      {"scatter.value_reduce scatter_.value_reduce", TO(ScatterScalar),      {kOut, 0, 1, 3, 2, 4}},
      {"_index_put_impl_",                           TO(IndexPutInp),        {0, 2, 1, length_of(1), 3}},
      {"_index_put_impl_",                           TO(IndexPut),           {kOut, 0, 2, 1, length_of(1), 3}},

      // Reductions and sorts.
      {"sum.dim_IntList sum.IntList_out",            TO(Sum),                {kOut, 0, 1}},
      {"mean.dim mean.out",                          TO(Mean),               {kOut, 0, 1}},
      {"std.correction std.correction_out",          TO(Std),                {kOut, 0, 1, 2}, are_not_floating<2>},
      {"prod",                                       TO(Prod),               {kOut, 0, nothing}},
      {"prod.dim_int prod.int_out",                  TO(Prod),               {kOut, 0, 1}},
      {"any any.all_out",                            TO(Any),                {kOut, 0, nothing}},
      {"any.dim any.out",                            TO(Any),                {kOut, 0, 1}},
      {"all all.all_out",                            TO(All),                {kOut, 0, nothing}},
      {"all.dim all.out",                            TO(All),                {kOut, 0, 1}},
      {"min",                                        TO(MinAll),             {kOut, 0}},
      {"min.dim min.dim_min",                        TO(Min),                {kOut, result(1), 0, 1}},
      {"argmin argmin.out",                          TO(Argmin),             {kOut, 0, 1, 2}},
      {"max",                                        TO(MaxAll),             {kOut, 0}},
      {"max.dim max.dim_max",                        TO(Max),                {kOut, result(1), 0, 1}},
      {"argmax argmax.out",                          TO(Argmax),             {kOut, 0, 1, 2}},
      {"amax amax.out",                              TO(Amax),               {kOut, 0, 1, 2}},
      {"cumsum cumsum.out cumsum_",                  TO(Cumsum),             {kOut, 0, 1}},
      {"linalg_vector_norm linalg_vector_norm.out",  TO(LinalgVecNorm),      {kOut, 0, 1, 2, 3}, are_none<4>},
      {"linalg_vector_norm",                         TO(Norm),               {kOut, 0, 1, 2}, are_none<4>},
      {"norm.ScalarOpt_dim norm.out",                TO(Norm),               {kOut, 0, 1, 2}},
      {"sort.stable sort.values_stable",             TO(Sort),               {kOut, result(1), 0, 2, 3, 1}},
      {"topk topk.values",                           TO(Topk),               {kOut, result(1), 0, 1, 2, 3, 4}},

      // Matrices.
      {"mm mm.out",                                  TO(Mm),                 {kOut, 0, 1}},
      {"bmm bmm.out",                                TO(Bmm),                {kOut, 0, 1}},
      {"addmm addmm.out addmm_",                     TO(Addmm),              {kOut, 0, 1, 2, 3, 4}},
      {"baddbmm_",                                   TO(BaddbmmInp),         {0, 1, 2, 3, 4}},
      {"baddbmm baddbmm.out baddbmm_",               TO(Baddbmm),            {kOut, 0, 1, 2, 3, 4}},
      {"_keel::matmul",                              TO(Matmul),             {2, 0, 1}},
      {"_keel::matmul_backward",                     TO(MatmulBackward),     {3, 4, 0, 1, 2}},
      {"_keel::linear",                              TO(Linear),             {3, 0, 1, 2}},
      {"_keel::linear_backward",                     TO(LinearBackward),     {4, 5, 6, 0, 1, 2}},
      {"linalg_cholesky_ex",                         TO(Cholesky),           {kOut, result(1), 0, 1, 2}},
      {"triangular_solve",                           TO(TriangularSolve),    {kOut, result(1), 0, 1, 2, 3, 4}},
      {"linalg_qr",                                  TO(LinalgQR),           {0, 1, kOut, result(1)}},
      {"_cdist_forward",                             TO(Cdist),              {kOut, 0, 1, 2, 3}},
      {"_cdist_backward",                            TO(CdistBackward),      {kOut, 0, 1, 2, 3, 4}},

      // Convolutions.
      {"convolution",                                TO(Convolution2d),
          {kOut, 0, 1, 2, 3, 4, 5, 8}, is_convolution<2, 3, false>},
      {"convolution",                                TO(ConvTranspose2d),
          {kOut, 0, 1, 2, 3, 4, 7, 8, 5}, is_convolution<2, 3, true>},
      {"convolution_backward",                       TO(Convolution2dBackward),
          {kOut, result(1), result(2), 0, 1, 2, 3, 4, 5, 6, 9}, is_convolution<2, 4, false>},
      {"convolution_backward",                       TO(ConvTranspose2dBackward),
          {kOut, result(1), result(2), 0, 1, 2, 3, 4, 5, 6, 8, 9}, is_convolution<2, 4, true>},
      {"convolution",                                TO(Convolution3d),
          {kOut, 0, 1, 2, 3, 4, 5, 8}, is_convolution<3, 3, false>},
      {"convolution",                                TO(ConvTranspose3d),
          {kOut, 0, 1, 2, 3, 4, 7, 8, 5}, is_convolution<3, 3, true>},
      {"convolution_backward",                       TO(Convolution3dBackward),
          {kOut, result(1), result(2), 0, 1, 2, 3, 4, 5, 6, 9}, is_convolution<3, 4, false>},
      {"convolution_backward",                       TO(ConvTranspose3dBackward),
          {kOut, result(1), result(2), 0, 1, 2, 3, 4, 5, 6, 8, 9}, is_convolution<3, 4, true>},

      // Pooling and resampling.
      {"max_pool2d_with_indices",                    TO(MaxPool2dWithIndices),
          {kOut, result(1), 0, 1, stride_or_kernel<2>, 3, 4, 5}, is_pool<2, 1, 3, 4>},
      {"max_pool2d_with_indices_backward",           TO(MaxPool2dBackward),
          {kOut, 0, 1, 2, stride_or_kernel<3>, 4, 5, 6, 7}, is_pool<2, 2, 4, 5>},
      {"avg_pool2d",                                 TO(AvgPool2d),
          {kOut, 0, 1, stride_or_kernel<2>, 3, 4, 5, 6}, is_pool<2, 1, 3>},
      {"avg_pool2d_backward",                        TO(AvgPool2dBackward),
          {kOut, 0, 1, 2, stride_or_kernel<3>, 4, 5, 6, 7}, is_pool<2, 2, 4>},
      {"_adaptive_avg_pool2d",                       TO(AdaptiveAvgPool2d),  {kOut, 0, 1}},
      {"_adaptive_avg_pool2d_backward",              TO(AdaptiveAvgPool2dBackward), {kOut, 0, 1}},
      {"adaptive_max_pool2d",                        TO(AdaptiveMaxPool2dWithIndices), {kOut, result(1), 0, 1}},
      {"adaptive_max_pool2d_backward",               TO(AdaptiveMaxPool2dBackward), {kOut, 0, 1, 2}},
      {"max_pool3d_with_indices",                    TO(MaxPool3dWithIndices),
          {kOut, result(1), 0, 1, stride_or_kernel<2>, 3, 4, 5}, is_pool<3, 1, 3, 4>},
      {"max_pool3d_with_indices_backward",           TO(MaxPool3dBackward),
          {kOut, 0, 1, 2, stride_or_kernel<3>, 4, 5, 6, 7}, is_pool<3, 2, 4, 5>},
      {"avg_pool3d",                                 TO(AvgPool3d),
          {kOut, 0, 1, stride_or_kernel<2>, 3, 4, 5, 6}, is_pool<3, 1, 3>},
      {"avg_pool3d_backward",                        TO(AvgPool3dBackward),
          {kOut, 0, 1, 2, stride_or_kernel<3>, 4, 5, 6, 7}, is_pool<3, 2, 4>},
      {"_adaptive_avg_pool3d",                       TO(AdaptiveAvgPool3d),  {kOut, 0, 1}},
      {"_adaptive_avg_pool3d_backward",              TO(AdaptiveAvgPool3dBackward), {kOut, 0, 1}},
      {"adaptive_max_pool3d",                        TO(AdaptiveMaxPool3dWithIndices), {kOut, result(1), 0, 1}},
      {"adaptive_max_pool3d_backward",               TO(AdaptiveMaxPool3dBackward), {kOut, 0, 1, 2}},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", TO(UpsampleNearest),
          {kOut, 0, 1}, has_plain_scales<false>},
      {"upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
                                                     TO(UpsampleNearestBackward),
          {kOut, 0, 1, 2}, has_plain_scales<true>},
      {"upsample_linear1d",                          TO(UpsampleLinear),
          {kOut, 0, 1, 2, "linear"}, has_plain_scales<false>},
      {"upsample_linear1d_backward",                 TO(UpsampleLinearBackward),
          {kOut, 0, 1, 2, 3, "linear"}, has_plain_scales<true>},
      {"upsample_bilinear2d",                        TO(UpsampleLinear),
          {kOut, 0, 1, 2, "bilinear"}, has_plain_scales<false>},
      {"upsample_bilinear2d_backward",               TO(UpsampleLinearBackward),
          {kOut, 0, 1, 2, 3, "bilinear"}, has_plain_scales<true>},
      {"upsample_bicubic2d",                         TO(UpsampleLinear),
          {kOut, 0, 1, 2, "bicubic"}, has_plain_scales<false>},
      {"upsample_bicubic2d_backward",                TO(UpsampleLinearBackward),
          {kOut, 0, 1, 2, 3, "bicubic"}, has_plain_scales<true>},
      {"upsample_trilinear3d",                       TO(UpsampleLinear),
          {kOut, 0, 1, 2, "trilinear"}, has_plain_scales<false>},
      {"upsample_trilinear3d_backward",              TO(UpsampleLinearBackward),
          {kOut, 0, 1, 2, 3, "trilinear"}, has_plain_scales<true>},
      {"grid_sampler_2d",                            TO(GridSample),
          {kOut, 0, 1, "bilinear"}, all<is<2, 0>, is<3, 0>, is<4, 0>>},
      {"grid_sampler_2d",                            TO(GridSample),
          {kOut, 0, 1, "nearest"}, all<is<2, 1>, is<3, 0>, is<4, 0>>},

      // Normalisation and attention.
      {"native_batch_norm",                          TO(BatchNorm),
          {kOut, result(1), result(2), 0, 1, 2, 3, 4, 5, 6, 7}},
      {"native_batch_norm_backward",                 TO(BatchNormBackward),
          {kOut, result(1), result(2), 0, 1, 2, 3, 4, 5, 6, 7, 8}},
      {"native_layer_norm",                          TO(LayerNorm),
          {kOut, result(1), result(2), 0, 2, 3, 1, 4}},
      {"native_layer_norm_backward",                 TO(LayerNormBackward),
          {kOut, result(1), result(2), 0, 1, 5, 6, 3, 4, 2}},
      {"native_group_norm",                          TO(GroupNorm),
          {kOut, result(1), result(2), 0, 1, 2, 6, 7}, has_its_own_channels<3>},
      {"native_group_norm_backward",                 TO(GroupNormBackward),
          {kOut, result(1), result(2), 0, 1, 4, 2, 3, 8}, has_its_own_channels<5>},
      {"_scaled_dot_product_flash_attention_for_cpu", TO(FlashAttention),
          {heads_second(kOut), result(1), kZero, heads_second(0), heads_second(1), heads_second(2), nothing,
           3, attention_scale<6>, 4, constant(-1), constant(-1)}, is_plain_attention<0, 3>},
      {"_scaled_dot_product_flash_attention_for_cpu_backward", TO(FlashAttentionBackward),
          {heads_second(kOut), heads_second(result(1)), heads_second(result(2)), heads_second(0), kZero,
           heads_second(1), heads_second(2), heads_second(3), nothing, heads_second(4), 5,
           6, attention_scale<9>, 7, constant(-1), constant(-1)}, is_plain_attention<1, 6>},

      // Softmax and losses.
      {"_softmax",                                   TO(Softmax),            {kOut, 0, 1}},
      {"_log_softmax",                               TO(LogSoftmax),         {kOut, 0, 1}},
      {"_softmax_backward_data",                     TO(SoftmaxBackward),    {kOut, 0, 1, 2}},
      {"_log_softmax_backward_data",                 TO(LogSoftmaxBackward), {kOut, 0, 1, 2}},
      {"nll_loss_forward nll_loss2d_forward",        TO(NLLLossV2),          {kOut, result(1), 0, 1, 2, 3, 4}},
      {"nll_loss_backward nll_loss2d_backward",      TO(NLLLossV2Backward),  {kOut, 0, 1, 2, 3, 6, 4, 5}},
      {"nll_loss_backward nll_loss2d_backward",      TO(NLLLossBackward),    {kOut, 0, 1, 2, 3, 4, 5}},
      {"_keel::cross_entropy",                       TO(CrossEntropyLoss),   {6, 0, 1, 2, 3, 4, 5}},
      {"_keel::cross_entropy_backward",              TO(CrossEntropyLossBackward), {7, 0, 1, 2, 3, 4, 5, 6}},
      {"_keel::bce_with_logits",                     TO(BCEWithLogits),      {5, 0, 1, 2, 3, 4}},
      {"_keel::bce_with_logits_backward",            TO(BCEWithLogitsBackward), {6, 0, 1, 2, 3, 4, 5}},
      {"binary_cross_entropy",                       TO(BCELoss),            {kOut, 0, 1, 2, 3}},
      {"binary_cross_entropy_backward",              TO(BCELossBackward),    {kOut, 0, 1, 2, 3, 4}},
      {"mse_loss",                                   TO(MSELoss),            {kOut, 0, 1, 2}},
      {"mse_loss_backward",                          TO(MSELossBackward),    {kOut, 0, 1, 2, 3}},
      {"smooth_l1_loss",                             TO(SmoothL1Loss),       {kOut, 0, 1, 2, 3}},
      {"smooth_l1_loss_backward.grad_input",         TO(SmoothL1LossBackward), {kOut, 0, 1, 2, 3, 4}},

      // Random numbers. A function's generator is the launch's, whatever its source here.
      {"normal_",                                    TO(NormalInp),          {0, 1, 2, 3}},
      {"uniform_",                                   TO(UniformInp),         {0, 1, 2, 3}},
      {"random_.from",                               TO(RandomInp),          {0, 1, 2, 3}},
      {"random_.to",                                 TO(RandomInp),          {0, kZero, 1, 2}},
      {"random_",                                    TO(RandomInp),          {0, kZero, nothing, 1}},
      {"bernoulli.out",                              TO(Bernoulli),          {kOut, 0, 1}},
      {"bernoulli_.Tensor",                          TO(Bernoulli),          {0, 1, 2}, has_one_shape},
      {"bernoulli_.float",                           TO(BernoulliScalar),    {0, 1, 2}},
      {"randperm.generator_out",                     TO(Randperm),           {kOut, 0, 1}},
      {"normal.Tensor_Tensor",                       TO(NormalTensor),       {kOut, 0, 1, 2}},
      {"normal.Tensor_float",                        TO(NormalTensorScalar), {kOut, 0, 1, 2}},
      {"normal.float_Tensor",                        TO(NormalScalarTensor), {kOut, 0, 1, 2}},
      {"multinomial multinomial.out",                TO(Multinomial),        {kOut, 0, 1, 2, 3}},
      {"_keel::dropout",                             TO(Dropout),            {3, 4, 0, 1, constant(1), 2}},

      // Optimizers.
      {"_keel::sgd",                                 TO(Sgd),                {0, 1, 2, 3, 4, 5, 6, 7}},
      {"_keel::adam",                                TO(Adam),               {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
      {"_keel::adamw",                               TO(AdamW),              {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}},
      {"_keel::rmsprop",                             TO(Rmsprop),            {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}},
      {"_keel::adadelta",                            TO(Adadelta),           {0, 1, 2, 3, 4, 5, 6, 7}},
      {"_fused_adamw_",                              TO(FusedAdamW),
          {0, 1, 2, 3, 4, 5, length_of(0), 6, 7, 8, 10, 9, 11, 12}, are_none<13, 14>},
      {"_amp_foreach_non_finite_check_and_unscale_", TO(AmpForeachNonFiniteCheckAndUnscaleInp),
          {0, length_of(0), 1, 2}},
      {"_amp_update_scale_",                         TO(AmpUpdateScaleInp),  {0, 1, 2, 3, 4, 5}},
  };
  return *table;
}

// clang-format on
// NOLINTEND(modernize-use-designated-initializers)

#undef COMPARISON
#undef BINARY
#undef UNARY
#undef TO

}  // namespace keel::routing
