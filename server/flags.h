#ifndef KILN_SERVER_FLAGS_H_
#define KILN_SERVER_FLAGS_H_

#include <variant>

#include "server/base/log.h"
#include "server/service/server.h"

namespace kiln {

struct Flags {
  ServerOptions server;
  LogOptions log;
  bool version = false;
};

// Returns the flags with every default filled in. If it printed the help or a usage error instead,
// returns the exit status.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace kiln

#endif  // KILN_SERVER_FLAGS_H_
