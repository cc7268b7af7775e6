#include "server/base/memory.h"

#include <link.h>
#include <mimalloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <span>

#pragma weak mi_option_set_default
#pragma weak mi_collect

namespace kiln {
namespace {

int UnmapReadOnlyPages(dl_phdr_info* program, size_t /*size*/, void* /*unused*/) {
  const uintptr_t page_mask = ~static_cast<uintptr_t>(getpagesize() - 1);
  for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
    const uintptr_t start = program->dlpi_addr + segment.p_vaddr;
    const uintptr_t first = start & page_mask;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    madvise(reinterpret_cast<void*>(first), ((start + segment.p_memsz) & page_mask) - first,
            MADV_DONTNEED);
  }
  // Stop after the first object, which is the program itself. Its shared libraries are too small to
  // matter.
  return 1;
}

}  // namespace

void KeepFreedMemory() {
  constexpr long kMilliseconds = 10'000;
  // mimalloc 2.1.2 renamed the option.
#if MI_MALLOC_VERSION >= 212
  constexpr mi_option_t kDelay = mi_option_purge_delay;
#else
  constexpr mi_option_t kDelay = mi_option_decommit_delay;
#endif
  if (mi_option_set_default) mi_option_set_default(kDelay, kMilliseconds);
}

void TrimMemory() {
  if (mi_collect) mi_collect(/*force=*/true);
  dl_iterate_phdr(UnmapReadOnlyPages, nullptr);
}

}  // namespace kiln
