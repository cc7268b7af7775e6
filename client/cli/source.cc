#include "client/cli/source.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <functional>

#include "common/descriptor.h"
#include "common/files.h"

namespace kiln::cli {
namespace {

// A smaller file is quicker to read than to map.
constexpr off_t kMinMappedBytes = 4 << 20;

}  // namespace

absl::StatusOr<Source> Source::Open(const std::filesystem::path& path) {
  // Only a regular file is opened here. A FIFO must not be opened twice.
  if (struct stat info{};
      stat(path.c_str(), &info) == 0 && S_ISREG(info.st_mode) && info.st_size >= kMinMappedBytes) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    void* start = fstat(file.get(), &info) == 0
                      ? mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0)
                      : MAP_FAILED;
    if (start != MAP_FAILED) {
      Source source;
      source.size_ = info.st_size;
      source.mapping_ = {static_cast<const char*>(start),
                         [start, size = source.size_](const char*) { munmap(start, size); }};
      return source;
    }
  }
  absl::StatusOr<std::string> text = ReadFile(path);
  if (!text.ok()) return text.status();
  return Source(*std::move(text));
}

void Source::Release(std::string_view part) const {
  const char* start = mapping_.get();
  if (std::less()(part.data(), start) || !std::less()(part.data(), start + size_)) return;
  const size_t into_page = (part.data() - start) % getpagesize();
  madvise(const_cast<char*>(part.data() - into_page), into_page + part.size(), MADV_DONTNEED);
}

}  // namespace kiln::cli
