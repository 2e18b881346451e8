#include "plan/record.h"

#include <cstring>

#include "runtime/source_location.h"

namespace keel::ops {

Record::Record(const Call& call, Plan& plan, c10::ArrayRef<at::Tensor> outputs) {
  write(&plan);
  write(&call.stream());
  write(plan.asserts ? SourceLocation::here() : nullptr);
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
  }
}

void Record::set_random(RandomState random) {
  words_.end()[-2] = random.seed;
  words_.end()[-1] = random.offset;
}

c10::IValue Record::number(size_t parameter) const {
  const std::vector<size_t>& free = plan().free_scalars;
  const auto found = std::ranges::find(free, parameter);
  const Word* end = words_.end() - (plan().op.generator >= 0 ? 2 : 0);
  return found != free.end() ? Reader(end - (free.end() - found)).read_like(plan().arguments[parameter])
                             : plan().arguments[parameter];
}

Accesses Record::accesses() const {
  Accesses accesses;
  list_accesses(accesses);
  return accesses;
}

void Record::list_accesses(Accesses& accesses) const {
  Reader reader = arguments();
  for (const Plan::Operand& operand : plan().operands) {
    if (operand.by_value) {
      reader.read_value();
    } else {
      accesses.push_back({.bytes = operand.layout.footprint(reader.read<void*>()),
                          .mode = operand.mode,
                          .side = operand.on_host ? Access::kHost : Access::kDevice,
                          .elements = elements_of(operand.layout.dtype),
                          .lead = operand.offset});
    }
  }
  for (const Plan::Output& output : plan().outputs) {
    accesses.push_back({.bytes = output.layout.footprint(reader.read<void*>()),
                        .mode = Access::kWrite,
                        .elements = elements_of(output.layout.dtype)});
  }
}

Record Record::moved_to(std::span<std::byte* const> addresses) const {
  Record moved = *this;
  Word* word = moved.words_.data() + kHeaderWords;
  const auto& operands = plan().operands;
  for (size_t slot = 0, next = 0; next < addresses.size(); ++slot) {
    if (slot < operands.size() && operands[slot].by_value) {
      word += kValueWords;
    } else {
      *word++ = std::bit_cast<Word>(addresses[next++]);
    }
  }
  return moved;
}

}  // namespace keel::ops
