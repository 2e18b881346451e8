#include "ops/nested.h"

#include <ATen/NestedTensorImpl.h>

#include <algorithm>

#include "device/backend.h"
#include "device/staging.h"
#include "ops/call.h"
#include "ops/launch.h"
#include "ops/layout.h"
#include "ops/races.h"

namespace keel::ops {
namespace {

// Their kernels touch the data only through dense operators, so they work on device tensors as they are.
bool works_on_any_device(const c10::FunctionSchema& schema) {
  static constexpr std::array kNames{"aten::_nested_tensor_size",
                                     "aten::_nested_tensor_strides",
                                     "aten::_nested_tensor_storage_offsets",
                                     "aten::is_same_size",
                                     "aten::is_pinned",
                                     "aten::_to_copy",
                                     "aten::copy_",
                                     "aten::empty_like"};
  return returns_view(schema) || std::ranges::find(kNames, schema.name()) != kNames.end();
}

// Applies a function of dense tensors to a nested tensor's buffer.
template <class Convert>
at::Tensor convert_data(const at::Tensor& tensor, const Convert& convert) {
  if (!tensor.is_nested()) {
    return convert(tensor);
  }
  const auto* nested = at::native::get_nested_tensor_impl(tensor);
  return at::detail::make_tensor<at::native::NestedTensorImpl>(convert(nested->get_unsafe_storage_as_tensor()),
                                                               nested->get_nested_sizes(), nested->get_nested_strides(),
                                                               nested->get_storage_offsets());
}

at::Tensor cpu_view_of(const at::Tensor& tensor) {
  const Layout layout(tensor);
  if (Staging::needed()) {
    return tensor.cpu();
  }
  return layout.cpu_view(checked_address(tensor, layout.span, /*written=*/true));
}

// Of the tensors that stay on the CPU on CUDA too, this kind of operator takes only these.
bool may_be_on_cpu(const at::Tensor& tensor) {
  return !tensor.is_nested() && tensor.is_cpu() && (tensor.dim() == 0 || tensor.scalar_type() == c10::kLong);
}

c10::Device device_of(const c10::FunctionSchema& schema, Values arguments) {
  std::optional<c10::Device> device;
  for_each_tensor(arguments, [&](const at::Tensor& tensor) {
    if (!may_be_on_cpu(tensor)) {
      TORCH_CHECK(!device || tensor.device() == *device, "Expected all tensors to be on the same device, but found at ",
                  "least two devices, ", *device, " and ", tensor.device(), "! (in method ", schema.name(), ")");
      device = tensor.device();
    }
  });
  return device.value();
}

at::Tensor data_of(const at::Tensor& tensor) {
  return tensor.is_nested() ? at::native::get_nested_tensor_impl(tensor)->get_unsafe_storage_as_tensor() : tensor;
}

void note_arguments(const c10::FunctionSchema& schema, Values arguments, const Stream& stream) {
  std::vector<sanitizer::Operand> operands;
  for (size_t parameter = 0; parameter < arguments.size(); ++parameter) {
    const bool written = schema.is_mutable({c10::SchemaArgType::input, parameter});
    for_each_tensor(arguments[parameter],
                    [&](const at::Tensor& tensor) { operands.push_back(operand_of(data_of(tensor), written)); });
  }
  note_accesses(stream, schema.name(), operands);
}

}  // namespace

void run_nested(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = handle.schema();
  if (works_on_any_device(schema)) {
    handle.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::NestedTensorCPU), stack);
    return;
  }
  const torch::jit::Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  const c10::Device device = device_of(schema, arguments);
  Stream& stream = backend::current_stream(device.index());
  wait_unasked(schema.name(), stream);

  const KernelScope scope;
  // Attention tells self-attention by the identity of its arguments.
  std::vector<std::pair<at::Tensor, at::Tensor>> views;
  torch::jit::Stack results = map_all_tensors(arguments, [&](const at::Tensor& tensor) {
    const auto seen = std::ranges::find_if(views, [&](const auto& view) { return view.first.is_same(tensor); });
    return seen != views.end()
               ? seen->second
               : views.emplace_back(tensor, tensor.is_cpu() ? tensor : convert_data(tensor, cpu_view_of)).second;
  });
  replace_devices_with_cpu(results);
  handle.callBoxed(results);
  for (const auto& [tensor, view] : views) {
    if (Staging::needed() && schema.is_mutable() && !tensor.is_cpu()) {
      data_of(tensor).copy_(data_of(view));
    }
  }

  if (g_sanitizer != nullptr) {
    note_arguments(schema, arguments, stream);
  }

  const auto to_device = [&](const at::Tensor& dense) { return dense.to(device, /*non_blocking=*/true); };
  for (size_t index = 0; index < results.size(); ++index) {
    const int parameter = returned_parameter(schema, schema.returns()[index]);
    stack->push_back(parameter >= 0 ? arguments[parameter] : map_tensors(results[index], [&](const at::Tensor& result) {
      return convert_data(result, to_device);
    }));
  }
}

}  // namespace keel::ops
