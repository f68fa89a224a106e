// A box blur in Halide, with a schedule for OpenCL, as a node among built-in operators.
#include <iostream>

#include "api/operators.hpp"
#include "ir/from_halide.hpp"

namespace tw = tilewright;

namespace {

tw::te::Operator make_blur(const tw::Shape& shape) {
  const Halide::ImageParam image(Halide::Float(32), 2, "image");
  const Halide::Var x("x");
  const Halide::Var y("y");
  const Halide::RDom window(-2, 5, -2, 5, "window");
  const Halide::Func edged = Halide::BoundaryConditions::repeat_edge(image);
  Halide::Func total("total");
  Halide::Func blurred("blurred");
  total(x, y) += edged(x + window.x, y + window.y);
  blurred(x, y) = total(x, y) / 25;
  tw::te::Operator blur = tw::te::from_halide("Blur", {{image, shape}}, blurred, shape);

  tw::te::Schedule schedule(blur, "opencl");
  const std::vector<tw::te::Loop> loops = schedule.loops(blur.stage("total"));
  const auto [block_y, thread_y] = schedule.split(loops[0], schedule.knob("rows", {4, 8, 16}, 8));
  const auto [block_x, thread_x] = schedule.split(loops[1], 16);
  schedule.reorder({block_y, block_x, thread_y, thread_x});
  for (const tw::te::Loop& loop : {block_y, block_x}) schedule.bind(loop, tw::te::Binding::Block);
  for (const tw::te::Loop& loop : {thread_y, thread_x}) schedule.bind(loop, tw::te::Binding::Thread);
  schedule.stage(blur.stage("repeat_edge"), block_x, {.space = tw::te::Space::Local});
  blur.add(schedule);
  return blur;
}

}  // namespace

int main() try {
  const tw::Shape shape = {60, 100};
  const tw::te::Operator blur = make_blur(shape);
  std::cout << tw::loops_of(blur, "opencl");

  tw::build::GraphBuilder builder;
  const tw::build::Term image = builder.input("image", {tw::DType::Float32, shape});
  builder.output("detail", relu(image - builder.add(blur.primitive(), {image})));
  const tw::Graph graph = builder.finish();
  for (const char* target : {"cpu", "opencl"})
    std::cout << target << (tw::check(graph, target).passed() ? " passed\n" : " FAILED\n");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
