#include "server/service/toolchain.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <set>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/descriptor.h"
#include "common/files.h"
#include "common/text.h"

namespace kiln {
namespace {

// No client can choose these files, so the hash need not resist attack and can be a fast one.
std::string Digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

absl::StatusOr<std::string> DigestFile(const std::string& path) {
  // A file is mapped a window at a time, since all of kilnd at once would set the daemon's peak
  // memory.
  constexpr off_t kWindowBytes = 16 << 20;
  const std::string what = "cannot read '" + path + "'";
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return absl::ErrnoToStatus(errno, what);
  std::string digests;
  for (off_t offset = 0; offset < status.st_size; offset += kWindowBytes) {
    const size_t size = std::min(kWindowBytes, status.st_size - offset);
    void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file.get(), offset);
    if (data == MAP_FAILED) return absl::ErrnoToStatus(errno, what);
    digests += Digest({static_cast<char*>(data), size});
    munmap(data, size);
  }
  return Digest(digests);
}

}  // namespace

absl::StatusOr<task::DeviceLibraries> ReadDeviceLibraries(const std::filesystem::path& directory) {
  std::set<std::filesystem::path> paths;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    if (entry.path().extension() == ".bc") paths.insert(entry.path());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    return absl::ErrnoToStatus(error.value(), "cannot read '" + directory.string() + "'");
  }
  task::DeviceLibraries libraries;
  for (const std::filesystem::path& path : paths) {
    absl::StatusOr<std::string> content = ReadFile(path);
    if (!content.ok()) return content.status();
    v1::File& file = *libraries.add_files();
    file.set_name(ToValidUtf8(path.filename().native()));
    file.set_content(std::move(*content));
  }
  return libraries;
}

absl::StatusOr<std::string> Fingerprint(const task::DeviceLibraries& libraries,
                                        const pool::SystemCode& code) {
  std::vector<std::string> paths = {"/proc/self/exe"};
  for (const pool::SystemCode::Library& library : code.libraries()) paths.push_back(library.path());
  std::string digests = Digest(absl::StrJoin(code.math_offsets(), ","));
  for (const std::string& path : paths) {
    const absl::StatusOr<std::string> digest = DigestFile(path);
    if (!digest.ok()) return digest.status();
    digests += *digest;
  }
  for (const v1::File& file : libraries.files()) {
    digests += Digest(file.name()) + Digest(file.content());
  }
  return Digest(digests);
}

}  // namespace kiln
