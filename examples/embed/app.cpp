// Runs the package that the assembler put into this program.
#include <iostream>

#include "runtime/package_file.hpp"
#include "runtime/session.hpp"

namespace tw = tilewright;

asm(".pushsection .rodata\n"
    "package_begin: .incbin \"" PACKAGE_FILE
    "\"\n"
    "package_end: .popsection");
extern "C" const std::byte package_begin[], package_end[];

int main() try {
  tw::Session session(tw::package_from_bytes({package_begin, package_end}));
  const tw::TensorMap outputs = session.run({{"x", tw::Tensor::from<float>({1, 3}, {1, 2, 3})}});
  for (const double value : outputs.at("y").to_doubles()) std::cout << value << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
