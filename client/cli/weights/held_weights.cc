#include "client/cli/weights/held_weights.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "common/ir_format.h"
#include "common/weight_marker.h"

namespace kiln::cli {
namespace {

bool LeavesWeightsAlone(const v1::CompileRequest& request) {
  const v1::Options& options = request.options();
  const v1::MlirOptions& mlir = options.mlir();
  // Passes can fold constants, a second attempt would call hooks twice, and a placeholder moves
  // the columns after it.
  return options.pass_pipeline().empty() && mlir.pass_pipeline().empty() &&
         request.client_hooks().empty() && !options.line_info() && !mlir.print_locations() &&
         !mlir.bytecode() && !mlir.has_elide_elementsattrs_if_larger() &&
         !mlir.has_elide_resource_strings_if_larger() &&
         !mlir.has_print_elementsattrs_with_hex_if_larger();
}

size_t CountMarkers(std::string_view module) {
  size_t count = 0;
  for (const std::string_view marker : {kWeightMarker, kWeightMarkerBytes}) {
    for (size_t at = 0; (at = module.find(marker, at)) != module.npos; ++at) ++count;
  }
  return count;
}

// Finds no weights if `request` could look at them, or would print them differently.
Abridgement Abridge(const Source& input, const v1::CompileRequest& request) {
  const std::string_view source = input.text();
  if (source.size() < 2 * kMinWeightBytes || !LeavesWeightsAlone(request)) return {};
  // An unknown dialect's attribute is printed as it was written, in whichever case.
  const bool may_change_case = !request.options().allow_unregistered_dialects();
  Abridgement found = source.starts_with(kMlirBytecodeMagic) ? AbridgeBytecode(source)
                                                             : AbridgeText(input, may_change_case);
  if (found.weights.empty() || IsLlvmIr(source)) return {};
  // A marker that the source has of its own would be taken for a placeholder.
  if (CountMarkers(found.source) != found.weights.size()) return {};
  return found;
}

}  // namespace

absl::StatusOr<Compilation> HeldWeights::Compile(
    const Source& source, const v1::CompileRequest& request,
    const std::function<absl::StatusOr<Compilation>(std::string)>& send) {
  Abridgement abridgement = Abridge(source, request);
  weights_ = std::move(abridgement.weights);
  if (weights_.empty()) return send(std::string(source.text()));
  for (Weight& weight : weights_) {
    for (Part& part : weight.printed) part.source = &source;
  }
  absl::StatusOr<Compilation> first = send(std::move(abridgement.source));
  if (!first.ok() || CanTrust(*first)) return first;
  weights_.clear();
  absl::StatusOr<Compilation> whole = send(std::string(source.text()));
  // If the server will not take it all, the first answer's errors say more than that does.
  if (absl::IsResourceExhausted(whole.status()) && !first->ok()) return first;
  return whole;
}

std::optional<std::vector<HeldWeights::Place>> HeldWeights::FindPlaceholders(
    std::string_view output) const {
  std::vector<Place> places;
  for (size_t done = 0, marker; (marker = output.find(kWeightMarker, done)) != output.npos;) {
    const std::string_view number =
        output.substr(marker + kWeightMarker.size(), kWeightNumberDigits);
    size_t index = weights_.size();
    std::from_chars(number.begin(), number.end(), index, 16);
    if (index >= weights_.size()) return std::nullopt;
    const std::string& placeholder = weights_[index].placeholder;
    const size_t start = marker - std::min(marker - done, placeholder.find(kWeightMarker));
    if (!output.substr(start).starts_with(placeholder)) return std::nullopt;
    done = start + placeholder.size();
    places.push_back({start, done, index});
  }
  return places;
}

bool HeldWeights::CanTrust(const Compilation& compilation) const {
  const bool is_limit = compilation.result.outcome() == v1::OUTCOME_LIMIT;
  const auto is_suspect = [&](const v1::Diagnostic& diagnostic) {
    // An error with a target is about device code, which never has a placeholder.
    return (diagnostic.severity() == v1::ERROR && diagnostic.target().empty() && !is_limit) ||
           std::ranges::binary_search(weights_, size_t{diagnostic.line()}, {}, &Weight::line);
  };
  const auto can_restore = [&](const v1::Output& output) {
    return FindPlaceholders(output.data()).has_value();
  };
  return std::ranges::none_of(compilation.diagnostics, is_suspect) &&
         std::ranges::all_of(compilation.objects, can_restore);
}

Content HeldWeights::Restore(std::string_view output) const {
  if (weights_.empty()) return {{output}};
  Content parts;
  size_t done = 0;
  for (const Place& place : FindPlaceholders(output).value_or(std::vector<Place>())) {
    const Weight& weight = weights_[place.index];
    parts.push_back({output.substr(done, place.start - done)});
    parts.insert(parts.end(), weight.printed.begin(), weight.printed.end());
    done = place.end;
  }
  parts.push_back({output.substr(done)});
  return parts;
}

}  // namespace kiln::cli
