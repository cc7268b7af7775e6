#include "server/compiler/locate/location_table.h"

#include <cstdint>

namespace kiln {

void ResolveLocations(const task::Locations& table, task::TaskResult& result) {
  for (v1::Diagnostic& diagnostic : *result.mutable_diagnostics()) {
    if (diagnostic.file() == kInputFile && !table.input_name().empty()) {
      diagnostic.set_file(table.input_name());
      continue;
    }
    if (diagnostic.file() != kIndexedFile) continue;
    const uint32_t number = diagnostic.line();
    diagnostic.clear_file();
    diagnostic.clear_line();
    diagnostic.clear_column();
    if (number == 0 || number > table.entries_size() / 3U) continue;
    const int entry = static_cast<int>(number - 1) * 3;
    if (table.entries(entry) >= static_cast<uint32_t>(table.files_size())) continue;
    diagnostic.set_file(table.files(static_cast<int>(table.entries(entry))));
    diagnostic.set_line(table.entries(entry + 1));
    diagnostic.set_column(table.entries(entry + 2));
  }
}

}  // namespace kiln
