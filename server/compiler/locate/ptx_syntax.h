// Just enough of PTX's grammar to find its functions, however the text is laid out.
#ifndef KILN_SERVER_COMPILER_LOCATE_PTX_SYNTAX_H_
#define KILN_SERVER_COMPILER_LOCATE_PTX_SYNTAX_H_

#include <string>
#include <string_view>
#include <vector>

#include "server/compiler/locate/listing.h"

namespace kiln {

// Removes the next name, number, directive or punctuation mark from `text`, and returns it. A dot
// starts a new token. Comments and strings are skipped. Returns an empty token at the end of the
// text.
std::string_view TakePtxToken(std::string_view& text);

// Returns the functions in the order of the text. For a function that is only declared, `text` is
// empty.
std::vector<Listing::Function> FindPtxFunctions(std::string_view text);

// Returns the chip in the `.target` directive, or an empty string.
std::string ChipOfPtx(std::string_view text);

// Tells PTX from other assembly.
bool IsPtx(std::string_view text);

}  // namespace kiln

#endif  // KILN_SERVER_COMPILER_LOCATE_PTX_SYNTAX_H_
