// Reads an algorithm that is written in Halide into an operator. A program that includes this links Halide
// itself: the same version as Tilewright does.
#pragma once

#include <Halide.h>

#include "ops/te/operator.hpp"

namespace tilewright::te {

/// Shapes are outermost first, as everywhere in Tilewright, and Halide's arguments innermost first: `f(x, y)`
/// has the shape {height, width}.
struct HalideInput {
  Halide::ImageParam image;
  Shape shape;
};

/// Each Func becomes a stage of its name, over the region that its readers need. An update must have the form
/// `f(x, y) += value`, or the same with *, min or max, over an RDom of constant bounds. Anything else, and
/// Halide's own loop directives, are an InputError: schedule the operator with te::Schedule.
Operator from_halide(const std::string& name, const std::vector<HalideInput>& inputs,
                     const Halide::Func& output, const Shape& shape);

}  // namespace tilewright::te
