// Softmax, norms, losses, pooling, and copies to and from the host.

#include <ATen/ExpandUtils.h>
#include <ATen/core/Reduction.h>
#include <ATen/native/TypeProperties.h>

#include "core/torch_version.h"
#include "runtime/text.h"
#include "scripts/scripts.h"

namespace keel::scripts {
namespace {

// Many kernels take only contiguous operands, or channels-last ones where `follows` names an operand that is so.
void add_contiguous(std::string_view operators, std::string_view parameters, std::string_view follows = {}) {
  ops::add_script(operators, [=](Host& host) {
    host.results();
    const auto format = follows.empty() ? at::MemoryFormat::Contiguous : host[follows].suggest_memory_format();
    std::vector<Tensor> copies;
    for (const std::string_view parameter : split(parameters, ' ')) {
      copies.push_back(host.contiguous(host[parameter], format));
    }
  });
}

// SoftMax.cu. The product lies as the gradient does, unless that is expanded.
void softmax_backward(Host& host) {
  host.results();
  const Tensor gradient = host["grad_output"];
  const Tensor product = host.empty_like(gradient.is_non_overlapping_and_dense() ? gradient : host["output"]);
  const std::array copies{host.contiguous(product), host.contiguous(host["output"])};
}

// Its own kernel takes short rows. Otherwise it fills a copy, and the first result goes unused.
void masked_softmax(Host& host) {
  const Tensor input = host["self"];
  const c10::IValue& given = host.call()["dim"];
  const int64_t dim = given.isNone() ? input.dim() - 1 : given.toInt();
  const int64_t length = input.dim() == 0 ? 1 : input.size(dim);
  if (length <= 1024 && length * input.element_size() <= 4096 && host["mask"].is_contiguous() &&
      dim >= input.dim() - 1) {
    return;
  }
  const Tensor unused = host.empty_like(input);
  const Tensor filled = host.empty_like(input);
  host.results();
}

// layer_norm_kernel.cu, which has RMS norm too.
void normalize_rows(Host& host) {
  const Tensor input = host.contiguous(host["input"]);
  host.results();
}

// With very many short rows, blocks leave partial sums of the parameters' gradients. Their totals then take the place
// of the tensors that were allocated for those.
void normalize_rows_backward(Host& host) {
  constexpr int64_t kSide = 32;
  constexpr int64_t kMostBlocks = 32768;
  const Tensor input = host.contiguous(host["input"]);
  const int64_t columns = c10::multiply_integers(host.call()["normalized_shape"].toDimVector());
  const int64_t rows = input.numel() / std::max<int64_t>(columns, 1);
  const auto wanted = host.call()["output_mask"].toBoolList();
  if (rows <= 2 * kMostBlocks || columns / kSide >= gpu().sms / 2) {
    host.results();
    host.contiguous(host["grad_out"]);
    return;
  }
  if (wanted[0]) {
    host.result();
  }
  const auto parameters = static_cast<size_t>(std::count(wanted.begin() + 1, wanted.end(), true));
  std::vector<Tensor> replaced(parameters);
  std::vector<Tensor> partial_sums(parameters);
  std::ranges::generate(replaced, [&] { return host.empty({columns}, input.scalar_type()); });
  const Tensor gradient = host.contiguous(host["grad_out"]);
  const int64_t blocks = std::min(kMostBlocks / ceil_div(columns, kSide), ceil_div(rows, kSide));
  std::ranges::generate(partial_sums, [&] { return host.empty({blocks, columns}, input.scalar_type()); });
  for (size_t index = 0; index < parameters; ++index) {
    host.result();
    sum(host, partial_sums[index], {0});
    replaced[index].reset();
  }
}

// group_norm_kernel.cu keeps numbers for each group, and for each channel.
class GroupNorm {
 public:
  explicit GroupNorm(Host& host) : host_(host) { host.results(); }

  bool has_pixels() const { return host_.call()["HxW"].toInt() != 1; }

  void take(int count, const char* for_each) {
    for (; count > 0; --count) {
      held_.push_back(
          host_.empty({host_.call()["N"].toInt(), host_.call()[for_each].toInt()}, math_type(host_["input"])));
    }
  }

 private:
  Host& host_;
  std::vector<Tensor> held_;
};

void normalize_groups(Host& host) {
  GroupNorm norm(host);
  norm.take(release::kWidensGroupStatistics && at::isReducedFloatingType(host["input"].scalar_type()) ? 2 : 0, "group");
  norm.take(norm.has_pixels() && (host["weight"].defined() || host["bias"].defined()) ? 2 : 0, "C");
}

void normalize_groups_backward(Host& host) {
  const Tensor gradient = host.contiguous(host["grad_out"]);  // In older releases autograd has done so already.
  GroupNorm norm(host);
  norm.take(norm.has_pixels() || !release::kSkipsSumsWithoutPixels ? 2 : 0, "C");
  if (host.call()["output_mask"].toBoolList()[0]) {
    norm.take(2, "group");
    norm.take(norm.has_pixels() && host["weight"].defined() ? 1 : 0, "C");
  }
}

// The elementwise losses are in ../Loss.cpp, apart from binary cross entropy in Loss.cu. Most of them return a scalar
// in the storage that they had for all the elements.
c10::DimVector elements_of_loss(const Host& host) {
  return at::infer_size_dimvector(host["self"].sizes(), host["target"].sizes());
}

int64_t bytes_of_loss(const Host& host) {
  return c10::multiply_integers(elements_of_loss(host)) * static_cast<int64_t>(c10::elementSize(host.output().dtype));
}

void add_loss(std::string_view names, void (*write)(Host&)) {
  ops::add_script(names, [write](Host& host) {
    if (host.call()["reduction"].toInt() != at::Reduction::None) {
      write(host);
    }
  });
}

void squared_loss(Host& host) {
  host.result(bytes_of_loss(host));
  sum(host, host.empty(elements_of_loss(host), host.output().dtype));
}

void huber_loss(Host& host) {
  const Tensor losses = host.empty(elements_of_loss(host), host.output().dtype);
  host.result();
  sum(host, losses);
}

void binary_cross_entropy(Host& host) {
  host.result(bytes_of_loss(host));
  const Tensor total = host.empty({}, host.output().dtype);
  sum(host, ops::Layout(host.output().dtype, elements_of_loss(host)).cpu_view(nullptr));
}

// ../TensorCompare.cpp converts both sides first.
void where(Host& host) {
  const std::array sides{host.to(host["self"], host.output().dtype), host.to(host["other"], host.output().dtype)};
  host.results();
}

// Copy.cu moves only plain bytes between the host and the device. It converts on the device only if it may not block.
void copy(Host& host) {
  if (host.call().host_operand() == nullptr) {
    return;
  }
  const Tensor to = host["self"];
  const Tensor from = host["src"];
  const bool converts = host.call()["non_blocking"].toBool() && to.scalar_type() != from.scalar_type();
  if (to.is_cpu()) {
    const Tensor converted = converts ? host.to(from, to.scalar_type()) : from;
    if (converted.sizes() != to.sizes() || !converted.is_contiguous()) {
      host.empty(to.sizes(), converted.scalar_type());
    }
  } else if (converts || !to.is_contiguous()) {
    host.empty(to.sizes(), (host.call()["non_blocking"].toBool() ? from : to).scalar_type());
  }
}

}  // namespace

void add_layers() {
  add_contiguous("_softmax _log_softmax nll_loss_forward nll_loss2d_forward nll_loss_backward nll_loss2d_backward",
                 "self target");
  add_contiguous("_log_softmax_backward_data", "grad_output output");
  ops::add_script("_softmax_backward_data", softmax_backward);
  ops::add_script("_masked_softmax", masked_softmax);

  ops::add_script("native_layer_norm _fused_rms_norm", normalize_rows);
  ops::add_script("native_layer_norm_backward _fused_rms_norm_backward", normalize_rows_backward);
  ops::add_script("native_group_norm", normalize_groups);
  ops::add_script("native_group_norm_backward", normalize_groups_backward);
  add_contiguous("native_batch_norm native_batch_norm_backward", "grad_out input", "input");

  add_loss("mse_loss smooth_l1_loss", squared_loss);
  add_loss("huber_loss", huber_loss);
  add_loss("binary_cross_entropy", binary_cross_entropy);

  add_contiguous("max_pool2d_with_indices avg_pool2d upsample_nearest2d", "self", "self");
  add_contiguous("max_pool2d_with_indices_backward avg_pool2d_backward", "self grad_output", "self");
  add_contiguous("_adaptive_avg_pool2d_backward", "grad_output", "self");
  add_contiguous("upsample_nearest2d_backward upsample_bilinear2d_backward", "grad_output", "grad_output");
  add_contiguous("reflection_pad2d_backward", "grad_output");

  ops::add_script("where.self where.self_out", where);
  ops::add_script("copy", copy);
}

}  // namespace keel::scripts
