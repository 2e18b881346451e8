#include "ops/record.h"

#include <cstring>

#include "device/generator.h"
#include "runtime/device.h"

namespace keel::ops {

Record::Record(const Call& call, Plan& plan, c10::ArrayRef<at::Tensor> outputs) {
  write(&plan);
  write(&call.stream());
  for (size_t index = 0; index < plan.operands.size(); ++index) {
    const Plan::Operand& operand = plan.operands[index];
    void* address = checked_address(*call.operands()[index].tensor, operand.layout.span, operand.written);
    if (operand.by_value) {
      words_.append(kValueWords, 0);
      std::memcpy(words_.end() - kValueWords, address, operand.layout.span);
    } else {
      write(address);
    }
  }
  for (const at::Tensor& output : outputs) {
    write(output.unsafeGetTensorImpl()->unsafe_storage().data());
  }
  for (const size_t parameter : plan.free_scalars) {
    const c10::IValue& number = call.arguments()[parameter];
    number.isInt() ? write(number.toInt()) : write(number.toDouble());
  }
  if (plan.op.generator >= 0) {
    words_.append(2, 0);
    if (call.stream().capture() == nullptr) {
      set_random(next_random_state(call.generator()));
    }
  }
}

void Record::set_random(RandomState random) {
  words_.end()[-2] = random.seed;
  words_.end()[-1] = random.offset;
}

void Record::change_addresses(c10::function_ref<std::byte*(size_t, std::byte*)> change) {
  const Plan& plan = *std::bit_cast<const Plan*>(words_[0]);
  Word* word = words_.data() + 2;
  for (size_t slot = 0; slot < plan.operands.size() + plan.outputs.size(); ++slot) {
    if (slot < plan.operands.size() && plan.operands[slot].by_value) {
      word += kValueWords;
    } else {
      *word = std::bit_cast<Word>(change(slot, std::bit_cast<std::byte*>(*word)));
      ++word;
    }
  }
}

}  // namespace keel::ops
