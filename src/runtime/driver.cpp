#include "runtime/driver.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "runtime/error.h"

namespace keel {
namespace {

constexpr std::string_view kLibraryPrefix = "libkeel_driver_";

template <class Table>
Table padded(const Table& table) {
  Table copy{};
  std::memcpy(&copy, &table, std::min(table.struct_size, sizeof(Table)));
  return copy;
}

template <class Table>
void adopt(const Table*& extension, Table& copy) {
  if (extension != nullptr) {
    copy = padded(*extension);
    extension = &copy;
  }
}

std::string bundled_names(const std::filesystem::path& folder) {
  std::set<std::string> names;
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(folder, ignored)) {
    if (const std::string stem = file.path().stem(); stem.starts_with(kLibraryPrefix)) {
      names.insert(stem.substr(kLibraryPrefix.size()));
    }
  }
  std::string list;
  for (const auto& name : names) {
    list += name + ", ";
  }
  return list;
}

void require(bool present, const char* driver, const char* function) {
  if (!present) {
    throw Error("the ", driver, " driver's table lacks the required function ", function);
  }
}

#define KEEL_REQUIRE(table, function) require((table).function != nullptr, driver.name, #function)

void check_required(const KeelDriver& driver) {
  KEEL_REQUIRE(driver, last_error);
  KEEL_REQUIRE(driver, device_count);
  KEEL_REQUIRE(driver, device_open);
  KEEL_REQUIRE(driver, device_close);
  KEEL_REQUIRE(driver, device_describe);
  KEEL_REQUIRE(driver, device_free_memory);
  KEEL_REQUIRE(driver, memory_allocate);
  KEEL_REQUIRE(driver, memory_free);
  KEEL_REQUIRE(driver, pinned_allocate);
  KEEL_REQUIRE(driver, pinned_free);
  KEEL_REQUIRE(driver, stream_create);
  KEEL_REQUIRE(driver, stream_destroy);
  KEEL_REQUIRE(driver, stream_query);
  KEEL_REQUIRE(driver, stream_synchronize);
  KEEL_REQUIRE(driver, stream_wait_event);
  KEEL_REQUIRE(driver, stream_call);
  KEEL_REQUIRE(driver, event_create);
  KEEL_REQUIRE(driver, event_destroy);
  KEEL_REQUIRE(driver, event_record);
  KEEL_REQUIRE(driver, event_query);
  KEEL_REQUIRE(driver, event_synchronize);
  KEEL_REQUIRE(driver, event_elapsed);
  KEEL_REQUIRE(driver, copy);
  KEEL_REQUIRE(driver, copy_async);
  for (const auto* pages : {driver.virtual_memory, driver.pinned_virtual_memory}) {
    if (pages == nullptr) {
      continue;
    }
    KEEL_REQUIRE(*pages, range_reserve);
    KEEL_REQUIRE(*pages, range_free);
    KEEL_REQUIRE(*pages, page_create);
    KEEL_REQUIRE(*pages, page_destroy);
    KEEL_REQUIRE(*pages, page_map);
    KEEL_REQUIRE(*pages, page_unmap);
  }
  if (const KeelSymmetric* symmetric = driver.symmetric) {
    KEEL_REQUIRE(*symmetric, allocate);
    KEEL_REQUIRE(*symmetric, free);
    KEEL_REQUIRE(*symmetric, window_open);
    KEEL_REQUIRE(*symmetric, window_close);
    KEEL_REQUIRE(*symmetric, window_address);
    KEEL_REQUIRE(*symmetric, window_alive);
    KEEL_REQUIRE(*symmetric, put);
    KEEL_REQUIRE(*symmetric, get);
    KEEL_REQUIRE(*symmetric, signal);
    KEEL_REQUIRE(*symmetric, wait);
  }
}

#undef KEEL_REQUIRE

}  // namespace

Driver::Driver(const KeelDriver& table) : KeelDriver(padded(table)) {
  if (major != KEEL_DRIVER_MAJOR) {
    throw Error("the driver's table has major version ", major, ", but this Keel needs ", KEEL_DRIVER_MAJOR,
                ": rebuild the driver against this Keel's driver.h");
  }
  if (name == nullptr) {
    throw Error("the driver's table has no name");
  }
  adopt(virtual_memory, virtual_memory_);
  adopt(pinned_virtual_memory, pinned_virtual_memory_);
  adopt(symmetric, symmetric_);
  check_required(*this);
}

std::filesystem::path Driver::find(const std::string& name_or_path, const std::filesystem::path& folder,
                                   const char* setting) {
  std::error_code ignored;
  const std::filesystem::path bundled = folder / concat(kLibraryPrefix, name_or_path, ".so");
  for (const auto& library : {bundled, std::filesystem::absolute(name_or_path)}) {
    if (std::filesystem::is_regular_file(library, ignored)) {
      return library;
    }
  }
  throw BadSetting(setting, "'", name_or_path, "' is not valid: expected ", bundled_names(folder),
                   "or the path of a driver library");
}

const KeelDriver& Driver::load(const std::filesystem::path& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Error("cannot load the driver ", library, ": ", dlerror());  // NOLINT(concurrency-mt-unsafe): per thread.
  }
  const auto entry = reinterpret_cast<decltype(&keel_driver)>(dlsym(handle, "keel_driver"));
  const KeelDriver* table = entry != nullptr ? entry() : nullptr;
  if (table == nullptr) {
    throw Error(library, " is not a Keel driver: it has no keel_driver() that returns a table");
  }
  return *table;
}

void Driver::raise(KeelStatus status, const char* function) const {
  const char* reason = last_error();
  const std::string message =
      concat("the ", name, " driver's ", function, " failed: ", reason != nullptr ? reason : "no reason given");
  if (status == KEEL_OUT_OF_MEMORY) {
    throw OutOfMemory(message);
  }
  throw Error(message);
}

}  // namespace keel
