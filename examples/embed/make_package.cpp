// Builds a small graph, checks it, and saves it compiled. tw::load would read a model's file instead.
#include <iostream>

#include "api/tilewright.hpp"

namespace tw = tilewright;

int main(int argc, char** argv) try {
  if (argc != 2) throw tw::InputError("usage: make_package FILE.twp");
  tw::GraphBuilder builder;
  const tw::Term x = builder.input("x", {tw::DType::Float32, {1, 3}});
  const tw::Term weights = builder.constant(tw::Tensor::from<float>({3, 2}, {1, -1, 10, -10, 100, -100}));
  builder.output("y", relu(matmul(x, weights)));
  const tw::Graph graph = builder.finish();

  if (!tw::check(graph, "cpu").passed()) return 1;
  tw::save_package(tw::compile(graph, "cpu"), argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
