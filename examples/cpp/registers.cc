// Compiles the module on standard input for a chip, and prints each kernel's registers.
#include <kiln/client.h>

#include <iostream>
#include <iterator>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: registers CHIP < MODULE\n";
    return 2;
  }
  kiln::v1::CompileRequest request;
  request.mutable_input()->set_name("<stdin>");
  request.mutable_input()->set_content(std::string(std::istreambuf_iterator(std::cin), {}));
  request.add_targets(argv[1]);

  const auto client = kiln::Client::Create(kiln::ClientOptions::FromEnvironment());
  const auto compilation = client.ok() ? (*client)->Compile(request) : client.status();
  if (!compilation.ok()) {
    std::cerr << compilation.status().message() << "\n";
    return 3;
  }
  for (const auto& diagnostic : compilation->diagnostics) {
    std::cerr << "line " << diagnostic.line() << ": " << diagnostic.message() << "\n";
  }
  for (const auto& object : compilation->objects) {
    for (const auto& kernel : object.kernels()) {
      std::cout << kernel.name() << " " << kernel.registers() << "\n";
    }
  }
  return compilation->ok() ? 0 : 1;
}
