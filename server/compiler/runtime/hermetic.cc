#include "server/compiler/runtime/hermetic.h"

#include <cerrno>

#include "llvm/Support/Errc.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/VirtualFileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace kiln {
namespace {

namespace vfs = llvm::vfs;
using Buffer = llvm::ErrorOr<std::unique_ptr<llvm::MemoryBuffer>>;

thread_local Enclosure* current = nullptr;

const v1::File* Find(const Files* files, std::string_view name, bool identity) {
  if (files == nullptr) return nullptr;
  for (const v1::File& file : *files) {
    if (file.name() == name && file.has_identity() == identity) return &file;
  }
  return nullptr;
}

const v1::File* FindHere(const llvm::Twine& path, bool identity) {
  return current != nullptr ? Find(current->files, path.str(), identity) : nullptr;
}

Buffer Read(const llvm::Twine& path) {
  const v1::File* file = FindHere(path, /*identity=*/false);
  if (file == nullptr) return llvm::errc::no_such_file_or_directory;
  return llvm::MemoryBuffer::getMemBuffer(file->content(), file->name());
}

llvm::ErrorOr<vfs::Status> Stat(const llvm::Twine& path) {
  const v1::File* file = FindHere(path, /*identity=*/true);
  if (file == nullptr || !file->identity().exists()) return llvm::errc::no_such_file_or_directory;
  return vfs::Status(path, {file->identity().device(), file->identity().inode()}, {}, 0, 0, 0,
                     llvm::sys::fs::file_type::regular_file, llvm::sys::fs::all_read);
}

// This class must be stateless, because some callers keep an instance for the life of the process.
class EnclosedFileSystem : public vfs::FileSystem {
 public:
  llvm::ErrorOr<vfs::Status> status(const llvm::Twine& path) override { return Stat(path); }

  llvm::ErrorOr<std::unique_ptr<vfs::File>> openFileForRead(const llvm::Twine& path) override {
    Buffer buffer = Read(path);
    if (!buffer) return buffer.getError();
    return std::make_unique<OpenFile>(std::move(*buffer));
  }

  vfs::directory_iterator dir_begin(const llvm::Twine&, std::error_code& error) override {
    error = llvm::errc::no_such_file_or_directory;
    return {};
  }

  std::error_code setCurrentWorkingDirectory(const llvm::Twine&) override { return {}; }
  llvm::ErrorOr<std::string> getCurrentWorkingDirectory() const override { return "/"; }

 private:
  class OpenFile : public vfs::File {
   public:
    explicit OpenFile(std::unique_ptr<llvm::MemoryBuffer> buffer) : buffer_(std::move(buffer)) {}
    llvm::ErrorOr<vfs::Status> status() override { return vfs::Status(); }
    Buffer getBuffer(const llvm::Twine&, int64_t, bool, bool) override {
      return std::move(buffer_);
    }
    std::error_code close() override { return {}; }

   private:
    std::unique_ptr<llvm::MemoryBuffer> buffer_;
  };
};

class EnclosedStream : public llvm::raw_fd_ostream {
 public:
  EnclosedStream(std::string Enclosure::* sink, size_t max_bytes)
      : raw_fd_ostream(-1, /*shouldClose=*/false, /*unbuffered=*/true),
        sink_(sink),
        max_bytes_(max_bytes) {}

 private:
  void write_impl(const char* data, size_t size) override {
    if (current != nullptr && (current->*sink_).size() < max_bytes_) {
      (current->*sink_).append(data, size);
    }
  }

  std::string Enclosure::* sink_;
  size_t max_bytes_;
};

}  // namespace

Enclosure::Enclosure(const Files* files) : files(files), outer_(current) { current = this; }
Enclosure::~Enclosure() { current = outer_; }

const v1::File* FindContent(const Files& files, std::string_view name) {
  return Find(&files, name, /*identity=*/false);
}

const v1::File* FindIdentity(const Files& files, std::string_view name) {
  return Find(&files, name, /*identity=*/true);
}

// The functions below replace those of LLVM and glibc.

llvm::raw_fd_ostream& Outs() KILN_REPLACES("_ZN4llvm4outsEv");
llvm::raw_fd_ostream& Outs() {
  static auto* const stream = new EnclosedStream(&Enclosure::out, std::string::npos);
  return *stream;
}

llvm::raw_fd_ostream& Errs() KILN_REPLACES("_ZN4llvm4errsEv");
llvm::raw_fd_ostream& Errs() {
  static auto* const stream = new EnclosedStream(&Enclosure::err, size_t{1} << 14);
  return *stream;
}

llvm::IntrusiveRefCntPtr<vfs::FileSystem> GetRealFileSystem()
    KILN_REPLACES("_ZN4llvm3vfs17getRealFileSystemEv");
llvm::IntrusiveRefCntPtr<vfs::FileSystem> GetRealFileSystem() {
  return llvm::makeIntrusiveRefCnt<EnclosedFileSystem>();
}

// clang-format off
Buffer GetFile(const llvm::Twine& path, bool, bool, bool, std::optional<llvm::Align>)
    KILN_REPLACES("_ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE");
// clang-format on
Buffer GetFile(const llvm::Twine& path, bool, bool, bool, std::optional<llvm::Align>) {
  return Read(path);
}

std::error_code GetUniqueId(llvm::Twine path, llvm::sys::fs::UniqueID& id)
    KILN_REPLACES("_ZN4llvm3sys2fs11getUniqueIDENS_5TwineERNS1_8UniqueIDE");
std::error_code GetUniqueId(llvm::Twine path, llvm::sys::fs::UniqueID& id) {
  const llvm::ErrorOr<vfs::Status> status = Stat(path);
  if (status) id = status->getUniqueID();
  return status.getError();
}

// lld asks whether its output exists; MLIR's XeVM target looks for a tool to run.
std::error_code Access(const llvm::Twine&, llvm::sys::fs::AccessMode)
    KILN_REPLACES("_ZN4llvm3sys2fs6accessERKNS_5TwineENS1_10AccessModeE");
std::error_code Access(const llvm::Twine&, llvm::sys::fs::AccessMode) {
  return llvm::errc::no_such_file_or_directory;
}

// lld resets all of LLVM's global options, which would race with other threads. The reset is not
// needed, because Kiln parses no LLVM command line.
void ResetOptions() KILN_REPLACES("_ZN4llvm2cl25ResetAllOptionOccurrencesEv");
void ResetOptions() {}

// nvPTXCompiler records the size and modification time of each file in a line table. It is the only
// caller of this old glibc entry point, so nothing else is affected.
int OldStat(int, const char*, void*) KILN_REPLACES("__xstat");
int OldStat(int, const char*, void*) {
  errno = ENOENT;
  return -1;
}

}  // namespace kiln
