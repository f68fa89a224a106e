#include "ir/from_halide.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"
#include "ops/interpreter.hpp"

namespace tilewright {
namespace {

using Halide::Func;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// The image is {{0, 1, 2}, {3, 4, 5}}.
class FromHalide : public testing::Test {
 protected:
  te::Operator read(const Shape& shape) const { return te::from_halide("Test", {{image, {2, 3}}}, f, shape); }

  std::vector<double> run(const Shape& shape) const {
    const std::vector<Tensor> inputs = {Tensor::from<float>({2, 3}, {0, 1, 2, 3, 4, 5})};
    return evaluate(read(shape).primitive(), inputs)[0].to_doubles();
  }

  void expect_refusal(const Shape& shape, const std::string& cause) const {
    EXPECT_THAT([&] { read(shape); },
                ThrowsMessage<InputError>(AllOf(HasSubstr("stage \"f\""), HasSubstr(cause))));
  }

  Halide::ImageParam image{Halide::Float(32), 2, "image"};
  Halide::Var x{"x"}, y{"y"};
  Halide::RDom r{0, 3, "r"};
  Func f{"f"};
};

TEST_F(FromHalide, ArgumentsAreInnermostFirst) {
  f(x, y) = image(y, x);
  EXPECT_THAT(run({3, 2}), ElementsAre(0, 3, 1, 4, 2, 5));
}

TEST_F(FromHalide, UpdatesFollowTheirInitialValueAndPredicate) {
  r.where(r != 1);
  f(y) = 100.0F;
  f(y) += image(r, y);
  f(y) *= 2;
  EXPECT_THAT(run({2}), ElementsAre(204, 216));
}

TEST_F(FromHalide, InlineReductionsBecomeStages) {
  f(y) = Halide::maximum(image(r, y)) + Halide::sqrt(Halide::sum(image(r, y)) * 3);
  EXPECT_THAT(run({2}), ElementsAre(5, 11));
}

TEST_F(FromHalide, AFuncCoversWhatItsReadersNeed) {
  const Func padded = Halide::BoundaryConditions::constant_exterior(image, 10);
  f(x, y) = padded(x - 1, y) + padded(x + 1, y);
  EXPECT_THAT(run({2, 3}), ElementsAre(11, 2, 11, 14, 8, 14));
}

TEST_F(FromHalide, DivisionIsEuclidean) {
  f(x) = (x - 2) / -3 * 10 + (x - 2) % -3;
  EXPECT_THAT(run({4}), ElementsAre(11, 12, 0, 1));
}

TEST_F(FromHalide, RefusesAReadOutOfBounds) {
  f(x, y) = image(x + 1, y);
  expect_refusal({2, 3}, "the index is 3 where x = 2");
}

TEST_F(FromHalide, RefusesAScan) {
  f(x) = 1.0F;
  f(r + 1) = f(r) + 1;
  expect_refusal({4}, "an update must");
}

TEST_F(FromHalide, RefusesAHalideSchedule) {
  f(x, y) = image(x, y);
  f.vectorize(x, 2);
  expect_refusal({2, 3}, "te::Schedule");
}

TEST_F(FromHalide, RefusesAScalarParameter) {
  const Halide::Param<float> gain("gain");
  f(x, y) = image(x, y) * gain;
  expect_refusal({2, 3}, "a parameter must be");
}

}  // namespace
}  // namespace tilewright
