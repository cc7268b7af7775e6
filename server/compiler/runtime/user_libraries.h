// A cache of the libraries that requests have supplied, already parsed and verified. Many units
// often link the same library, and each then reads only the functions that it needs.
#ifndef KILN_SERVER_COMPILER_RUNTIME_USER_LIBRARIES_H_
#define KILN_SERVER_COMPILER_RUNTIME_USER_LIBRARIES_H_

#include <list>
#include <string>

namespace kiln {

class UserLibraries {
 public:
  // Null unless this content has been added for this data layout.
  const std::string* Find(const std::string& content, const std::string& layout) const {
    for (const Library& library : libraries_) {
      if (library.layout == layout && library.content == content) return &library.bitcode;
    }
    return nullptr;
  }

  // The bitcode that `Add` and `Find` return stays valid until the next `Trim`.
  const std::string& Add(const std::string& content, const std::string& layout,
                         std::string bitcode) {
    bytes_ += content.size() + bitcode.size();
    return libraries_.emplace_back(content, layout, std::move(bitcode)).bitcode;
  }

  // Evicts the oldest libraries while the cache is over its limits.
  void Trim() {
    while (bytes_ > kMaxBytes || libraries_.size() > kMaxCount) {
      bytes_ -= libraries_.front().content.size() + libraries_.front().bitcode.size();
      libraries_.pop_front();
    }
  }

 private:
  static constexpr size_t kMaxBytes = size_t{128} << 20;
  static constexpr size_t kMaxCount = 64;

  struct Library {
    std::string content;
    std::string layout;
    std::string bitcode;
  };

  std::list<Library> libraries_;
  size_t bytes_ = 0;
};

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_RUNTIME_USER_LIBRARIES_H_
