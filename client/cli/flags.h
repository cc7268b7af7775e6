// The flags of each subcommand. Only the flags of the subcommand in use are ever constructed.
#ifndef KILN_CLIENT_CLI_FLAGS_H_
#define KILN_CLIENT_CLI_FLAGS_H_

#include <span>

#include "client/cli/invocation.h"

namespace CLI {
class App;
}

namespace kiln::cli {

struct Subcommand {
  const char* name;
  const char* summary;
  Command command;
  // Adds flags that fill in the invocation, which must outlive the app.
  void (*add_flags)(CLI::App&, Invocation&);
};

std::span<const Subcommand> Subcommands();

}  // namespace kiln::cli

#endif  // KILN_CLIENT_CLI_FLAGS_H_
