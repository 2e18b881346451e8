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
    const RandomState random = next_random_state(call.arguments()[plan.op.generator].toOptional<at::Generator>(),
                                                 call.stream().device().index());
    write(random.seed);
    write(random.offset);
  }
}

}  // namespace keel::ops
