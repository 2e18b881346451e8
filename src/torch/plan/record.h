#pragma once

#include <c10/util/SmallVector.h>

#include "common/seeding.h"
#include "plan/plan.h"

namespace keel::ops {

// What one launch adds to its plan. It is plain words, which is all that the driver's queue carries:
//
//   the plan, the stream, and the program's line if the plan asserts
//   for each operand, its address, or two words of value if it is by value
//   for each output, its address
//   for each free scalar, its value
//   for a random operator, the seed and the offset
//
// The plan says which addresses are read and written, and how far.
class Record {
 public:
  using Word = uint64_t;

  static constexpr size_t kValueWords = 2;  // These are enough for a complex128.

  // The operands already have the plan's layouts.
  Record(const Call& call, Plan& plan, c10::ArrayRef<at::Tensor> outputs);

  const Word* data() const { return words_.data(); }
  size_t size_in_bytes() const { return words_.size() * sizeof(Word); }

  // Takes the words in the order above.
  class Reader {
   public:
    explicit Reader(const void* words) : next_(static_cast<const Word*>(words)) {}

    template <class T>
    T read() {
      return std::bit_cast<T>(*next_++);
    }

    const void* read_value() { return std::exchange(next_, next_ + kValueWords); }
    c10::IValue read_like(const c10::IValue& number) {
      return number.isInt() ? c10::IValue(read<int64_t>()) : c10::IValue(read<double>());
    }
    RandomState read_random() { return {.seed = read<uint64_t>(), .offset = read<uint64_t>()}; }

   private:
    const Word* next_;
  };

  // Returns a reader of what follows the first three words.
  Reader arguments() const { return Reader(data() + kHeaderWords); }

  const Plan& plan() const { return *std::bit_cast<const Plan*>(words_[0]); }

  void set_stream(Stream& stream) { words_[1] = std::bit_cast<Word>(&stream); }
  void set_random(RandomState random);

  // Returns the launch's value for a parameter that is a number.
  c10::IValue number(size_t parameter) const;

  // There is one for each address, in the order above.
  Accesses accesses() const;
  void list_accesses(Accesses& accesses) const;
  Record moved_to(std::span<std::byte* const> addresses) const;

 private:
  static constexpr size_t kHeaderWords = 3;

  c10::SmallVector<Word, 24> words_;
};

}  // namespace keel::ops
