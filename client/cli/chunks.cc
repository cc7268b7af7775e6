#include "client/cli/chunks.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_split.h"
#include "common/ir_format.h"
#include "common/text.h"

namespace kiln::cli {
namespace {

template <typename T>
void MoveOnto(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

void Append(Compilation chunk, const std::string& marker, Compilation& all) {
  // The outcomes are declared from best to worst.
  const v1::Outcome outcome = std::max(all.result.outcome(), chunk.result.outcome());
  all.result.MergeFrom(chunk.result);
  all.result.set_outcome(outcome);
  all.fell_back |= chunk.fell_back;
  MoveOnto(chunk.diagnostics, all.diagnostics);
  MoveOnto(chunk.dumps, all.dumps);
  MoveOnto(chunk.attached_files, all.attached_files);
  if (!all.ok()) {
    all.objects.clear();
  } else if (all.objects.empty()) {
    all.objects = std::move(chunk.objects);
  } else {
    v1::Output& text = all.objects.front();
    for (const v1::Output& output : chunk.objects) {
      text.mutable_data()->append(marker).append(marker.empty() ? "" : "\n").append(output.data());
      if (output.cache() == v1::CACHE_MISS) text.set_cache(v1::CACHE_MISS);
    }
  }
}

}  // namespace

absl::StatusOr<Compilation> CompileChunks(
    std::string_view source, const SplitMarkers& markers,
    const std::function<absl::StatusOr<Compilation>(std::string)>& send) {
  if (source.starts_with(kMlirBytecodeMagic) || IsLlvmIr(source)) return send(std::string(source));
  source = StripBom(source);
  Compilation all;
  size_t lines_before = 0;
  for (const absl::string_view text :
       absl::StrSplit(absl::string_view(source.data(), source.size()), markers.input_marker)) {
    // The leading newlines preserve line numbers. The trailing comment makes an empty chunk an
    // empty module, as in mlir-opt, rather than an error.
    std::string padded = std::string(lines_before, '\n') + std::string(text) + "//";
    lines_before += std::ranges::count(text, '\n');
    absl::StatusOr<Compilation> chunk = send(std::move(padded));
    if (!chunk.ok()) return chunk;
    Append(*std::move(chunk), markers.output_marker, all);
  }
  return all;
}

}  // namespace kiln::cli
