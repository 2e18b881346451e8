#include "runtime/redirect.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "runtime/bytes.h"
#include "runtime/error.h"

namespace keel {
namespace {

template <class T>
T* at(uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::optional<dl_phdr_info> find_library(std::string_view name) {
  std::pair<std::string_view, std::optional<dl_phdr_info>> search{name, std::nullopt};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t /*size*/, void* data) {
        auto& [wanted, found] = *static_cast<decltype(search)*>(data);
        if (info->dlpi_name == wanted || std::filesystem::path(info->dlpi_name).filename() == wanted) {
          found = *info;
        }
        return found ? 1 : 0;
      },
      &search);
  return search.second;
}

// Returns the addresses of a program header's segment, or none if there is no such header.
std::pair<uintptr_t, uintptr_t> segment_of(const dl_phdr_info& library, Elf64_Word type) {
  for (const Elf64_Phdr& header : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (header.p_type == type) {
      return {library.dlpi_addr + header.p_vaddr, library.dlpi_addr + header.p_vaddr + header.p_memsz};
    }
  }
  return {};
}

void write_slot(const dl_phdr_info& library, uintptr_t slot, void* value) {
  const auto page_size = static_cast<size_t>(getpagesize());
  const uintptr_t page = round_down(slot, page_size);
  if (mprotect(at<void>(page), page_size, PROT_READ | PROT_WRITE) != 0) {
    throw Error("the system does not allow changing the imports of ", library.dlpi_name);
  }
  *at<void*>(slot) = value;
  if (const auto [begin, end] = segment_of(library, PT_GNU_RELRO); slot >= begin && page + page_size <= end) {
    mprotect(at<void>(page), page_size, PROT_READ);
  }
}

// A loaded library's tables of relocations.
class Linkage {
 public:
  explicit Linkage(std::string_view library) {
    const auto found = find_library(library);
    if (!found) {
      throw Error(library, " is not loaded");
    }
    info_ = *found;
    for (const auto* entry = at<Elf64_Dyn>(segment_of(info_, PT_DYNAMIC).first); entry->d_tag != DT_NULL; ++entry) {
      tags_[entry->d_tag] = entry->d_un.d_ptr;
    }
  }

  // Calls visit(name, symbol, slot) for each function in one table.
  template <class Visit>
  void for_each_function(Elf64_Sxword table, Elf64_Sxword size, const Visit& visit) {
    const auto* symbols = at<Elf64_Sym>(tags_[DT_SYMTAB]);
    const auto* names = at<char>(tags_[DT_STRTAB]);
    for (const Elf64_Rela& relocation : std::span(at<Elf64_Rela>(tags_[table]), tags_[size] / sizeof(Elf64_Rela))) {
      const Elf64_Sym& target = symbols[ELF64_R_SYM(relocation.r_info)];
      if (target.st_name != 0 && ELF64_ST_TYPE(target.st_info) == STT_FUNC) {
        visit(names + target.st_name, target, info_.dlpi_addr + relocation.r_offset);
      }
    }
  }

  const dl_phdr_info& info() const { return info_; }

 private:
  dl_phdr_info info_{};
  std::map<Elf64_Sxword, uintptr_t> tags_;  // The loader has already made their addresses absolute.
};

struct RedirectionLog {
  static RedirectionLog& instance() {
    static auto* const log = new RedirectionLog;
    return *log;
  }

  void add(const RedirectionStatus& status) {
    const std::scoped_lock lock(mutex);
    statuses.push_back(status);
  }

  std::mutex mutex;
  std::vector<RedirectionStatus> statuses;
};

}  // namespace

void note_not_redirected(std::string_view library, std::string_view purpose) {
  RedirectionLog::instance().add({.library = library, .purpose = purpose, .took = false});
}

std::vector<RedirectionStatus> redirection_statuses() {
  const std::scoped_lock lock(RedirectionLog::instance().mutex);
  return RedirectionLog::instance().statuses;
}

void redirect_calls(std::string_view library, std::string_view purpose, std::span<const Redirection> redirections) {
  Linkage linkage(library);
  std::set<std::string_view> found;
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    linkage.for_each_function(table, size, [&](std::string_view name, const Elf64_Sym& /*symbol*/, uintptr_t slot) {
      if (const auto wanted = std::ranges::find(redirections, name, &Redirection::symbol);
          wanted != redirections.end()) {
        write_slot(linkage.info(), slot, wanted->replacement);
        found.insert(wanted->symbol);
      }
    });
    if (found.size() == redirections.size()) {
      RedirectionLog::instance().add({.library = library, .purpose = purpose, .took = true});
      return;  // The second table is far longer, and has calls only in a library that was built without the first.
    }
  }
  note_not_redirected(library, purpose);
  const auto is_found = [&](const Redirection& redirection) { return found.contains(redirection.symbol); };
  throw Error(library, " does not import ", std::ranges::find_if_not(redirections, is_found)->symbol);
}

bool calls_function(std::string_view library, std::string_view part) {
  Linkage linkage(library);
  bool found = false;
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
    linkage.for_each_function(table, size, [&](std::string_view name, const Elf64_Sym& /*symbol*/, uintptr_t /*slot*/) {
      found = found || name.find(part) != std::string_view::npos;
    });
  }
  return found;
}

std::vector<std::string_view> calls_of(std::string_view library) {
  std::vector<std::string_view> names;
  Linkage(library).for_each_function(DT_JMPREL, DT_PLTRELSZ,
                                     [&](const char* name, const Elf64_Sym& symbol, uintptr_t /*slot*/) {
                                       if (symbol.st_shndx == SHN_UNDEF) {
                                         names.emplace_back(name);
                                       }
                                     });
  return names;
}

}  // namespace keel
