// Reads and writes through indices and masks.

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>

#include "execute/cpu_kernel.h"
#include "infer/bounds.h"
#include "infer/meta.h"
#include "ops/family.h"
#include "ops/selection.h"
#include "targets/cuda/narrow_sums.h"

namespace keel::ops::indexing {
namespace {

bool has_mask(Values arguments) {
  return std::ranges::any_of(arguments[1].toListRef(), [](const c10::IValue& index) {
    return is_defined_tensor(index) && is_mask(index.toTensor());
  });
}

bool lacks_output_size(Values arguments) { return arguments[1].isNone(); }

Shapes embedding_shapes(Values arguments) {
  const DimVector weight = shape_of(arguments[0]);
  const DimVector rows = shape_of(arguments[2]);
  return arguments[1].toInt() == 0 && weight.size() == 2 && rows.size() == 1 && are_indices(arguments[2])
             ? Shapes{DimVector{rows[0], weight[1]}}
             : Shapes();
}

// cuda/Indexing.cu
void check_mask(const Call& call) {
  const c10::Device mask = tensor_of(call, "mask").device();
  TORCH_CHECK(mask == first_of(call).device(), "expected self and mask to be on the same device, but got mask on ",
              mask, " and self on ", first_of(call).device());
}

// In cuda/ScatterGatherKernel.cu the accepted types depend on the reduction.
void check_scattered_type(const Call& call) {
  TORCH_CHECK_NOT_IMPLEMENTED(first_of(call).scalar_type() != c10::kBool || call["reduce"].toStringView() == "sum" ||
                                  tensor_of(call, "index").numel() == 0,
                              "\"cuda_scatter_gather_base_kernel_func\" not implemented for 'Bool'");
}

bool has_value_on_device(const Call& call) { return call["value"].isTensor() && !call["value"].toTensor().is_cpu(); }

// A mask becomes indices, and a CPU value is uploaded. Together they may become a masked_fill_, which does neither.
bool put_waits(const Call& call) {
  size_t indices = 0;
  size_t masks = 0;
  for_each_tensor(call["indices"], [&](const at::Tensor& index) {
    ++indices;
    masks += is_mask(index) ? 1 : 0;
  });
  const bool has_cpu_value = tensor_of(call, "values").is_cpu();
  const bool is_fill = has_cpu_value && indices == 1 && masks == 1 && !call["accumulate"].toBool();
  return !is_fill && (masks != 0 || has_cpu_value);
}

std::vector<Tensor> indices_of(const Planner& planner) {
  std::vector<Tensor> indices;
  for_each_tensor(planner.call()["indices"], [&](const Tensor& index) { indices.push_back(index); });
  return indices;
}

// To accumulate, or to be deterministic, cuda/Indexing.cu joins the indices into one and sorts that.
void put_at_indices(Planner& planner) {
  const std::vector<Tensor> indices = indices_of(planner);
  const bool sorts = planner.call()["accumulate"].toBool() || planner.call().state().deterministic;
  if (!sorts || indices.empty() || std::ranges::any_of(indices, is_mask)) {
    return;
  }
  c10::DimVector shape;
  for (const Tensor& index : indices) {
    shape = at::infer_size_dimvector(shape, index.sizes());
  }
  const int64_t count = c10::multiply_integers(shape);
  const Tensor self = planner.contiguous(planner["self"]);
  int64_t places = 1;
  const Values given = planner.call()["indices"].toListRef();
  for (size_t dim = 0; dim < given.size(); ++dim) {
    places *= is_defined_tensor(given[dim]) ? self.size(static_cast<int64_t>(dim)) : 1;
  }
  if (count == 0 || self.numel() == 0) {
    return;
  }
  Tensor joined;
  for (size_t index = 0; index < indices.size(); ++index) {
    const Tensor scaled = planner.empty_like(planner.empty({count}, c10::kLong));
    joined = joined.defined() ? joined : scaled;
  }
  const int64_t elements = count * (self.numel() / places);
  const Tensor values = planner["values"].numel() < elements ? planner.empty({elements}, self.scalar_type())
                                                             : planner.contiguous(planner["values"]);
  sort_indices(planner, count, c10::kLong, bits_of(places - 1));
}

// In deterministic mode the operators with one index go through index_put_ too.
void sort_places(Planner& planner, int64_t count, int64_t places) {
  if (count != 0 && places != 0) {
    const Tensor joined = planner.empty({count}, c10::kLong);
    sort_indices(planner, count, c10::kLong, bits_of(places - 1));
  }
}

int64_t size_along_dim(const Planner& planner, const char* parameter) {
  return planner[parameter].dim() == 0 ? 1 : planner[parameter].size(planner.call()["dim"].toInt());
}

void put_slices(Planner& planner) {
  planner.results();
  if (planner.call().state().deterministic) {
    const Tensor scaled = planner.call()["alpha"].isNone() ? Tensor() : planner.empty_like(planner["source"]);
    sort_places(planner, planner["index"].numel(), size_along_dim(planner, "self"));
  }
}

// TensorAdvancedIndexing.cpp does so to overwrite, and to add floats. An expanded index stands for whole slices.
void put_elements(Planner& planner) {
  const Call& call = planner.call();
  const bool overwrites = call.op().stem() == "scatter" && call["reduce"].isNone();
  const bool adds_floats = adds_by_scatter(call.op().handle.schema(), call.arguments()) &&
                           !c10::isIntegralType(planner["self"].scalar_type(), /*includeBool=*/true);
  planner.results();
  if (call.state().deterministic && planner["src"].defined() && (overwrites || adds_floats)) {
    const Tensor index = planner["index"];
    const bool is_by_slices = unexpanded(index, index.dim()).numel() == size_along_dim(planner, "index");
    sort_places(planner, is_by_slices ? size_along_dim(planner, "index") : index.numel(),
                is_by_slices ? size_along_dim(planner, "self") : planner["self"].numel());
  }
}

// cuda/Nonzero.cu counts, and then selects. `found` is how many places a caller keeps, where they are not the result.
Tensor find_nonzero(Planner& planner, const Tensor& mask, std::optional<int64_t> found) {
  const Tensor plain = planner.contiguous(mask);
  const Tensor count = planner.empty({}, c10::kInt);
  cub::scan(planner, mask.numel());
  const Tensor places = planner.empty({found.value_or(0), mask.dim()}, c10::kLong);
  if (!found) {
    planner.results();
  }
  cub::scan(planner, mask.numel());
  return places;
}

// cuda/IndexKernel.cpp and IndexingUtils.h turn a mask into indices.
void select_by_mask(Planner& planner) {
  const Tensor mask =
      planner["mask"].expand(at::infer_size_dimvector(planner["mask"].sizes(), planner["self"].sizes()));
  const Tensor places = find_nonzero(planner, mask, planner.output().sizes[0]);
  planner.results();
}

void read_at_indices(Planner& planner) {
  const std::vector<Tensor> indices = indices_of(planner);
  if (indices.size() == 1 && is_mask(indices[0]) && planner["self"].numel() != 0) {
    const int64_t slice = planner["self"].numel() / indices[0].numel();
    const Tensor places = find_nonzero(planner, indices[0], c10::multiply_integers(planner.output().sizes) / slice);
    planner.results();
  }
}

// cuda/IndexKernel.cu takes a running count of the mask.
void scatter_by_mask(Planner& planner) {
  const Tensor counts = planner.empty(planner["self"].sizes(), c10::kLong);
  const Tensor mask = planner.contiguous(planner["mask"].expand_as(planner["self"]));
  const Tensor source = planner.contiguous(planner["source"]);
  cub::scan(planner, mask.numel());
}

// For a mean, TensorAdvancedIndexing.cpp adds up ones in the same way, and marks the places that got none.
void reduce_at_indices(Planner& planner) {
  const bool is_by_slices = planner["source"].defined();
  put_elements(planner);
  if (planner.call()["reduce"].toStringView() == "mean") {
    const Tensor counts = planner.empty_like(planner["self"]);
    Tensor ones = planner.empty_like(planner[is_by_slices ? "source" : "src"]);
    put_elements(planner);
    ones = is_by_slices ? Tensor() : ones;
    planner.empty_like(counts, c10::kBool);
  }
}

// Given int64 indices, the CPU's index_add sorts them with a team of threads, and keeps 16-bit sums in floats. Given
// int32 ones it adds slice by slice, which is quicker for few values, and rounds each step as a GPU does.
bool is_best_added_by_slices(Values arguments) {
  constexpr int64_t kFewValues = 8192;
  return arguments[2].toTensor().scalar_type() == c10::kLong &&
         (arguments[3].toTensor().numel() <= kFewValues || has_type<c10::kHalf, c10::kBFloat16>(arguments));
}

void add_by_slices(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const Tensor given = (*stack)[2].toTensor();
  if (const Tensor narrow = given.to(c10::kInt); narrow.to(c10::kLong).equal(given)) {
    (*stack)[2] = narrow;
  }
  (CpuKernel(handle))(*stack);
}

std::optional<torch::jit::Stack> largest_nonzero(const BoundedCall& call) {
  const int64_t found = call.count_or_all(call.first);
  return torch::jit::Stack{at::Tensor(
      at::detail::empty_strided_meta({found, call.first.dim()}, {1, std::max<int64_t>(found, 1)}, c10::kLong))};
}

std::optional<torch::jit::Stack> largest_masked_selection(const BoundedCall& call) {
  const at::Tensor& mask = call.arguments[1].toTensor();
  const int64_t elements = c10::multiply_integers(at::infer_size_dimvector(call.first.sizes(), mask.sizes()));
  return torch::jit::Stack{without_values({call.count_or_all(mask) * (elements / std::max<int64_t>(mask.numel(), 1))},
                                          call.first.scalar_type())};
}

// A mask stands for a list of indices in each of its dimensions.
std::optional<torch::jit::Stack> largest_selection(const BoundedCall& call) {
  const at::Tensor& self = call.first;
  const c10::List<std::optional<at::Tensor>> indices;
  for (const c10::IValue& index : call.arguments[1].toListRef()) {
    const at::Tensor given = is_defined_tensor(index) ? index.toTensor() : at::Tensor();
    if (!given.defined() || !is_mask(given)) {
      indices.push_back(given.defined() ? std::optional(given) : std::nullopt);
      continue;
    }
    const int64_t dim = std::ssize(indices);
    TORCH_CHECK_INDEX(dim + given.dim() <= self.dim() && self.sizes().slice(dim, given.dim()) == given.sizes(),
                      "The shape of the mask ", given.sizes(), " does not match the shape of the indexed tensor ",
                      self.sizes(), " at index ", dim);
    const at::Tensor places = without_values({call.count_or_all(given)}, c10::kLong);
    for (int64_t each = 0; each < given.dim(); ++each) {
      indices.push_back(places);
    }
  }
  return results_by_meta(call.handle, {self, indices});
}

// There is no bound, so each count is taken to be one.
std::optional<torch::jit::Stack> each_repeated_once(const BoundedCall& call) {
  const c10::IValue size = call["output_size"];
  return torch::jit::Stack{
      without_values({size.isInt() ? size.toInt() : call.doubted(call.first.numel())}, call.first.scalar_type())};
}

at::Tensor by_indices(const Layout& self, const NamedArguments& arguments) {
  std::vector<at::Tensor> indices;
  for (const c10::IValue& index : arguments["indices"].toListRef()) {
    indices.push_back(index.isTensor() ? index.toTensor() : at::Tensor());
  }
  return offsets_of_indices(self, indices);
}

at::Tensor by_slices(const Layout& self, const NamedArguments& arguments) {
  return offsets_of_slices(self, arguments["dim"].toInt(), arguments["index"].toTensor());
}

at::Tensor by_elements(const Layout& self, const NamedArguments& arguments) {
  return offsets_along(self, arguments["dim"].toInt(), arguments["index"].toTensor());
}

at::Tensor by_flat_index(const Layout& self, const NamedArguments& arguments) {
  return offsets_in_order(self, arguments["index"].toTensor());
}

}  // namespace

void define() {
  // cuda/Indexing.cu waits to read a value that is on the device.
  Define("masked_fill_")
      .traits(kElementwise | kMoves)
      .on(kCuda)
      .check(check_mask)
      .waits(CheckResult::kBefore, has_value_on_device);
  // The check and the wait follow TensorAdvancedIndexing.cpp and cuda/Indexing.cu.
  Define("index_fill_")
      .traits(kFreeNumbers | kIndexed | kAsserts)
      .selects(Selection::kScatters, by_slices)
      .on(kCuda)
      .check(no_cpu_scalars({"index"}))
      .waits(CheckResult::kBefore, has_value_on_device);
  // The limit on dimensions is in cuda/Indexing.cu.
  Define("index_select")
      .traits(kIndexed | kAsserts)
      .shapes(embedding_shapes)
      .selects(Selection::kGathers, by_slices)
      .on(kCuda)
      .check(dimension_limit("Tensor too large or too many (> 25) dimensions"));
  Define("take").traits(kIndexed | kAsserts).selects(Selection::kGathers, by_flat_index);
  Define("put_")
      .traits(kIndexed | kAsserts)
      .selects(Selection::kScatters, by_flat_index)
      .on(kCuda)
      .rounds(atomics_by_index())
      .nondeterministic("put_", [](const Call& call) { return call["accumulate"].toBool(); });
  // The wait is in TensorAdvancedIndexing.cpp.
  Define("_index_put_impl_")
      .traits(kPutsAtIndices | kAsserts)
      .selects(Selection::kScatters, by_indices)
      .on(kCuda)
      .rounds(wide_sums_by_index())
      .waits(CheckResult::kBefore, put_waits)
      .temporaries(put_at_indices);
  Define("repeat_interleave")
      .traits(kChecksValues | kAsserts)
      .depends_on_values(lacks_output_size)
      .bound(each_repeated_once, "Tensor");
  Define("nonzero_static").traits(kMetaDiffers).on(kCuda).temporaries([](Planner& planner) {
    planner.lay_out(0, {1, std::max<int64_t>(planner.call()["size"].toInt(), 1)});
  });
  Define("index")
      .traits(kAsserts)
      .depends_on_values(has_mask)
      .selects(Selection::kGathers, by_indices)
      .bound(largest_selection, "Tensor")
      .on(kCuda)
      .temporaries(read_at_indices);
  Define("gather")
      .traits(kAsserts)
      .selects(Selection::kGathers, by_elements)
      .on(kCuda)
      .substitute<in_wider_type>(has_storage_type);
  Define("index_add index_add_")
      .traits(kAsserts)
      .selects(Selection::kAccumulates, by_slices)
      .on(kCuda)
      .rounds(wide_sums_of_slices())
      .rounds(atomics_by_index())
      .temporaries(put_slices)
      .substitute<add_by_slices>(is_best_added_by_slices)
      .check(dimension_limit("tensor has too many (>25) dims"));
  Define("index_copy index_copy_")
      .traits(kAsserts)
      .selects(Selection::kScatters, by_slices)
      .on(kCuda)
      .temporaries(put_slices);
  Define("index_reduce index_reduce_")
      .traits(kAsserts)
      .selects(Selection::kAccumulates, by_slices)
      .on(kCuda)
      .rounds(atomics_by_index())
      .temporaries(reduce_at_indices)
      .nondeterministic("index_reduce_cuda");
  Define("scatter")
      .traits(kAsserts)
      .selects(Selection::kScatters, by_elements)
      .on(kCuda)
      .rounds(atomics_by_index())
      .temporaries(put_elements)
      .substitute<in_wider_type>(has_storage_type)
      .nondeterministic(
          "scatter_reduce_cuda_kernel", [](const Call& call) { return call["reduce"].toStringView() == "multiply"; },
          "reduce reduce_out");
  Define("scatter_")
      .traits(kAsserts)
      .selects(Selection::kScatters, by_elements)
      .on(kCuda)
      .rounds(atomics_by_index())
      .temporaries(put_elements)
      .substitute<in_wider_type>(has_storage_type)
      .nondeterministic(
          "scatter_reduce_cuda_kernel", [](const Call& call) { return call["reduce"].toStringView() == "multiply"; },
          "reduce");
  Define("scatter_add scatter_add_")
      .traits(kAsserts)
      .selects(Selection::kAccumulates, by_elements)
      .on(kCuda)
      .rounds(atomics_by_index())
      .temporaries(put_elements);
  Define("scatter_reduce scatter_reduce_")
      .traits(kAsserts)
      .selects(Selection::kAccumulates, by_elements)
      .on(kCuda)
      .rounds(atomics_by_index())
      .check(check_scattered_type)
      .temporaries(reduce_at_indices)
      .nondeterministic("scatter_reduce_cuda_prod_",
                        [](const Call& call) { return call["reduce"].toStringView() == "prod"; });
  Define("masked_scatter_").traits(kAsserts | kMoves).on(kCuda).temporaries(scatter_by_mask);
  Define("masked_select")
      .traits(kMoves)
      .bound(largest_masked_selection, "default")
      .on(kCuda)
      .temporaries(select_by_mask);
  // The limit on dimensions is in cuda/Nonzero.cu.
  Define("nonzero")
      .bound(largest_nonzero, "default")
      .on(kCuda)
      .check(dimension_limit("nonzero is not supported for tensor with more than 25 dimensions"))
      .temporaries([](Planner& planner) { find_nonzero(planner, planner["self"], std::nullopt); });
}

}  // namespace keel::ops::indexing
