// kiln-ptxas stands in for NVIDIA's ptxas, and has a Kiln server do the work. Compilers parse what
// ptxas prints, so this prints its messages in the same form and exits with the same status.
#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "client/cli/console.h"
#include "client/cli/file_writer.h"
#include "client/cli/process.h"
#include "client/client.h"
#include "client/ptxas/arguments.h"
#include "common/files.h"
#include "common/ir_format.h"

namespace kiln::ptxas {
namespace {

using cli::Console;

constexpr int kFailure = 255;

constexpr char kHelp[] = R"(
Usage  : kiln-ptxas [options] <ptx file>

Assembles PTX on a Kiln server, with its cache and its operator's budgets.

The options are those of NVIDIA's ptxas, such as --gpu-name, --output-file, --opt-level and
--verbose. Kiln's docs/ptxas.md lists the few that are missing.

KILN_SERVER names the server. Without it, a private daemon is started on demand.
)";

int Fatal(Console& console, absl::string_view message) {
  console.Err(cli::Printable(absl::StrCat("ptxas fatal   : ", message, "\n")));
  return kFailure;
}

int PrintVersion(Client& client, Console& console) {
  const absl::StatusOr<v1::Info> info = client.GetInfo();
  if (!info.ok()) return Fatal(console, info.status().message());
  for (const v1::Vendor& vendor : info->toolchain().vendors()) {
    if (vendor.assembler_release().empty()) continue;
    // Callers use this text in their own cache keys, so it includes the toolchain's fingerprint.
    console.Out(cli::Printable(absl::StrCat(
        "ptxas: Kiln ", info->version(), ", with NVIDIA's Ptx optimizing assembler\n",
        vendor.assembler_release(), "\nBuild kiln_", info->toolchain().fingerprint(), "\n")));
    return 0;
  }
  return Fatal(console, "the server has no NVIDIA assembler; see `kiln targets`");
}

std::string Format(const v1::Diagnostic& diagnostic, const std::string& input) {
  const std::string place =
      diagnostic.line() == 0 ? "" : absl::StrCat(input, ", line ", diagnostic.line(), "; ");
  const char* kind = diagnostic.severity() == v1::ERROR     ? "error   : "
                     : diagnostic.severity() == v1::WARNING ? "warning : "
                                                            : "info    : ";
  return cli::Printable(absl::StrCat("ptxas ", place, kind,
                                     absl::StripPrefix(diagnostic.message(), "ptxas: "), "\n"));
}

int Assemble(Arguments arguments, Client& client, Console& console) {
  std::error_code ignored;
  if (std::filesystem::equivalent(arguments.input, arguments.output, ignored) &&
      std::filesystem::is_regular_file(arguments.input, ignored)) {
    return Fatal(console, "'" + arguments.output + "' is the input; write to another file");
  }
  absl::StatusOr<std::string> ptx = arguments.input_text     ? *arguments.input_text
                                    : arguments.input == "-" ? ReadStandardInput()
                                                             : ReadFile(arguments.input);
  if (!ptx.ok()) return Fatal(console, ptx.status().message());
  // The server would also accept IR, but ptxas rejects it.
  if (!IsAssembly(*ptx))
    return Fatal(console, "Missing .version directive at start of file '" + arguments.input + "'");
  // Use a fixed name. Compilers give each input a new temporary name, which would make every
  // request miss the cache.
  arguments.request.mutable_input()->set_name("input.ptx");
  arguments.request.mutable_input()->set_content(*std::move(ptx));
  const absl::StatusOr<Compilation> compilation = client.Compile(std::move(arguments.request));
  if (!compilation.ok()) return Fatal(console, compilation.status().message());
  for (const v1::Diagnostic& diagnostic : compilation->diagnostics)
    console.Err(Format(diagnostic, arguments.input));
  if (compilation->objects.size() != 1) return Fatal(console, "Ptx assembly aborted due to errors");
  const v1::Output& object = compilation->objects.front();
  console.Err(cli::Printable(object.assembler_log()));
  if (arguments.output.empty()) return 0;
  const absl::Status written = cli::WriteFiles({{arguments.output, {{object.data()}}}});
  return written.ok() ? 0 : Fatal(console, written.message());
}

int Main(const std::vector<std::string>& words) {
  Console console(Console::kStandardStreams);
  absl::StatusOr<Arguments> arguments = ParseArguments(words);
  if (!arguments.ok()) return Fatal(console, arguments.status().message());
  if (arguments->wants_help) {
    console.Out(kHelp);
    return 0;
  }
  absl::StatusOr<std::unique_ptr<Client>> created =
      Client::Create(ClientOptions::FromEnvironment());
  if (!created.ok()) return Fatal(console, created.status().message());
  // Exit directly, because shutting the client down would be slow.
  _exit(arguments->wants_version ? PrintVersion(**created, console)
                                 : Assemble(*std::move(arguments), **created, console));
}

}  // namespace

}  // namespace kiln::ptxas

int main(int argc, char** argv) {
  kiln::cli::SetUpShortLivedProcess();
  return kiln::ptxas::Main({argv + 1, argv + argc});
}
