#include "ops/staged_record.h"

namespace keel::ops {
namespace {

sanitizer::Footprint footprint_at(const void* address, const Layout& layout) {
  return {address, c10::elementSize(layout.dtype), layout.sizes, layout.strides};
}

}  // namespace

StagedRecord::StagedRecord(const Plan& plan, Record& record, Stream& stream) : staging_(stream) {
  // Operands that overlap share one twin, which starts where their shells' storage does.
  const size_t count = plan.operands.size();
  std::vector<size_t> sizes(count);
  std::vector<std::byte*> twins(count);
  for (const Plan::Operand& operand : plan.operands) {
    sizes[operand.group] =
        std::max(sizes[operand.group], operand.layout.span != 0 ? operand.offset + operand.layout.span : 0);
  }
  record.change_addresses([&](size_t slot, std::byte* address) {
    const Plan::Operand* operand = slot < count ? &plan.operands[slot] : nullptr;
    const Layout& layout = operand != nullptr ? operand->layout : plan.outputs[slot - count].layout;
    if (layout.span == 0 || (operand != nullptr && operand->on_host)) {
      return address;
    }
    if (operand != nullptr && twins[operand->group] == nullptr) {
      twins[operand->group] = staging_.download(address - operand->offset, sizes[operand->group]);
    }
    std::byte* twin = operand != nullptr ? twins[operand->group] + operand->offset : staging_.blank(layout.span);
    if (operand == nullptr || operand->written) {
      written_.emplace_back(footprint_at(address, layout), twin);
    }
    return twin;
  });
}

void StagedRecord::write_back() {
  for (const auto& [bytes, twin] : written_) {
    staging_.upload(bytes, twin);
  }
}

void store_now(const at::Tensor& from, const at::Tensor& to, Stream& stream) {
  const Layout layout(to);
  void* address = checked_address(to, layout.span, /*written=*/true);
  if (!Staging::needed() || layout.span == 0) {
    layout.store(from, address);
    return;
  }
  Staging staging(stream);
  std::byte* twin =
      to.is_non_overlapping_and_dense() ? staging.blank(layout.span) : staging.download(address, layout.span);
  stream.drain();
  layout.store(from, twin);
  staging.upload(footprint_at(address, layout), twin);
  stream.drain();
}

}  // namespace keel::ops
