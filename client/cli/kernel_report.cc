#include "client/cli/kernel_report.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/console.h"
#include "client/cli/tables.h"

namespace kiln::cli {
namespace {

using absl::StrCat;

template <typename Unit>
const std::string& TargetOf(const v1::KernelReport& kernel, const Unit& unit) {
  return kernel.target().empty() ? unit.target() : kernel.target();
}

// `units` are outputs or rejected units. Empty if they have no kernels.
template <typename Units>
std::string KernelTable(const Units& units) {
  Rows rows = {
      {"kernel", "module", "target", "registers", "scalar", "spills", "stack", "shared", "code"}};
  for (const auto& unit : units) {
    for (const v1::KernelReport& kernel : unit.kernels()) {
      rows.push_back({kernel.name(), unit.module(), TargetOf(kernel, unit),
                      StrCat(kernel.registers()),
                      kernel.scalar_registers() == 0 ? "-" : StrCat(kernel.scalar_registers()),
                      StrCat(kernel.spill_bytes()),
                      StrCat(kernel.stack_bytes(), kernel.unbounded_stack() ? "+" : ""),
                      StrCat(kernel.shared_bytes()), StrCat(kernel.code_bytes())});
    }
  }
  return rows.size() == 1 ? "" : Table(rows, 3);
}

std::string LaunchTable(const v1::KernelReport& kernel) {
  const auto sizes = [](const auto& required, const std::string& otherwise) {
    return required.empty() ? otherwise : absl::StrJoin(required, " x ");
  };
  const bool is_unknown = std::ranges::count(kernel.unknown_figures(), "uses_dynamic_shared") > 0;
  return Table({{"block", sizes(kernel.required_block_size(),
                                StrCat(kernel.min_block_threads(), " to ",
                                       kernel.max_block_threads(), " threads"))},
                {"grid", sizes(kernel.required_grid_size(), "any")},
                {"subgroup", StrCat(kernel.subgroup_size(), " threads")},
                {"dynamic shared memory", kernel.uses_dynamic_shared() ? "yes"
                                          : is_unknown                 ? "unknown"
                                                                       : "no"}},
               2);
}

std::string ParameterTable(const v1::KernelReport& kernel) {
  Rows rows = {{"argument", "part", "offset", "size", "alignment"}};
  for (const v1::Parameter& parameter : kernel.parameters()) {
    std::string part = ShortName(v1::ParameterPart_Name(parameter.part()));
    if (parameter.part() == v1::PART_SIZE || parameter.part() == v1::PART_STRIDE)
      absl::StrAppend(&part, " ", parameter.dimension());
    rows.push_back({StrCat(parameter.argument()), part, StrCat(parameter.offset()),
                    StrCat(parameter.size()), StrCat(parameter.alignment())});
  }
  return rows.size() == 1 ? "" : Table(rows, 2);
}

}  // namespace

std::string FormatKernels(const std::string& input, const std::vector<v1::Output>& objects) {
  const std::string table = KernelTable(objects);
  if (table.empty())
    return Printable(input + ": no kernels to report; reports need --emit bin, fatbin or bundle\n");
  std::string text = input + ":\n" + table;
  for (const v1::Output& object : objects) {
    for (const v1::KernelReport& kernel : object.kernels()) {
      absl::StrAppend(&text, "\nto launch ", kernel.name(), " of ", object.module(), " on ",
                      TargetOf(kernel, object), ":\n", LaunchTable(kernel), ParameterTable(kernel));
    }
  }
  return Printable(text);
}

std::string FormatRejected(const std::string& input, const v1::Result& result) {
  const std::string table = KernelTable(result.rejected());
  return table.empty() ? "" : Printable(input + ", rejected:\n" + table);
}

}  // namespace kiln::cli
