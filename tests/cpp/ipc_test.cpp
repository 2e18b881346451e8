#include <sys/mman.h>

#include <atomic>
#include <thread>

#include "ipc/exports.h"
#include "support.h"

namespace keel::test {
namespace {

std::span<std::byte> anonymous_memory(size_t size) {
  return {static_cast<std::byte*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
          size};
}

TEST(Ipc, AnImportSeesTheSameMemoryAndItsEndIsSeen) {
  const std::span memory = anonymous_memory(kMiB);
  memory[5000] = std::byte{7};
  const ipc::Handle first = ipc::export_memory(memory.subspan(4999, 10));
  const ipc::Handle whole = ipc::export_memory(memory);
  {
    const ipc::Import import(first);
    EXPECT_EQ(import.data()[1], std::byte{7});
    import.data()[2] = std::byte{8};
    EXPECT_EQ(memory[5001], std::byte{8});
    EXPECT_FALSE(ipc::is_released(first));
  }
  EXPECT_TRUE(ipc::is_released(first));
  EXPECT_FALSE(ipc::is_released(whole));
  munmap(memory.data(), memory.size());
}

TEST(Ipc, NoWriteIsLostWhileMemoryIsExported) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "TSan takes a new mapping for a write, and cannot see that the pages' protection orders it";
#endif
  for (int round = 0; round < 20; ++round) {
    const std::span memory = anonymous_memory(4 * kMiB);
    auto* const counter = reinterpret_cast<volatile uint64_t*>(memory.data());
    std::atomic<uint64_t> writes = 0;
    {
      const std::jthread writer([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++writes) {
          *counter = *counter + 1;
        }
      });
      while (writes == 0) {
        std::this_thread::yield();
      }
      ipc::export_memory(memory);
    }
    EXPECT_EQ(uint64_t{*counter}, writes);
    munmap(memory.data(), memory.size());
  }
}

TEST(Ipc, MemoryWhoseProcessHasGoneDoesNotOpen) {
  EXPECT_EQ(
      ipc::Import({.file = {.pid = 1, .descriptor = 999, .nonce = 1}, .address = 0, .size = 1, .serial = 1}).data(),
      nullptr);
}

}  // namespace
}  // namespace keel::test
