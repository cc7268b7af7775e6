#include "server/pool/system_code.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

// LLVM folds constants with libm, sorts and converts numbers with the C and C++ libraries,
// and compresses sections with zlib and zstd. The other libraries, such as libcurl and SQLite,
// serve only the daemon and never touch a compile's output.
constexpr auto kComputingLibraries =
    std::to_array<std::string_view>({"libm", "libc", "libstdc++", "libgcc_s", "libz", "libzstd"});

bool CanChangeOutput(const std::filesystem::path& library) {
  const std::string file = library.filename();
  const std::string name = file.substr(0, file.find('.'));
  // NVIDIA's libraries link and package cubins.
  return name.starts_with("libnv") || std::ranges::count(kComputingLibraries, name) > 0;
}

int AddLibrary(dl_phdr_info* object, size_t /*size*/, void* code) {
  if (!CanChangeOutput(object->dlpi_name)) return 0;
  pool::SystemCode::Library& library = *static_cast<pool::SystemCode*>(code)->add_libraries();
  library.set_path(object->dlpi_name);
  if (struct stat file{}; stat(object->dlpi_name, &file) == 0) {
    library.set_stamp(
        absl::StrCat(file.st_size, "-", file.st_mtim.tv_sec, ".", file.st_mtim.tv_nsec));
  }
  return 0;
}

// glibc has several variants of these functions, such as with and without fused multiply-add, and
// they can round differently. A function's offset in libm tells which variant glibc chose for this
// CPU. These few stand for the rest, since glibc chooses them all by the same CPU features.
void AddMathOffsets(pool::SystemCode& code) {
  void* libm = dlopen(LIBM_SO, RTLD_LAZY | RTLD_NOLOAD);
  if (libm == nullptr) return;
  for (const char* name :
       {"sin", "cos", "tan", "atan", "exp", "log", "pow", "sinf", "expf", "logf"}) {
    const void* function = dlsym(libm, name);
    if (Dl_info where{}; dladdr(function, &where) != 0) {
      code.add_math_offsets(static_cast<const char*>(function) -
                            static_cast<const char*>(where.dli_fbase));
    }
  }
  dlclose(libm);
}

}  // namespace

pool::SystemCode DescribeSystemCode() {
  pool::SystemCode code;
  dl_iterate_phdr(AddLibrary, &code);
  AddMathOffsets(code);
  return code;
}

bool IsSameCode(const pool::SystemCode& a, const pool::SystemCode& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

}  // namespace kiln
