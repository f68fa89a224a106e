#include "runtime/layout.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"

namespace tilewright {
namespace {

using testing::ElementsAre;

TEST(Layout, WritesBetweenOtherElementsAndReadsBack) {
  const Tensor tensor = Tensor::from<float>({2, 3}, {1, 2, 3, 4, 5, 6});
  const Layout transposed_in_half{{1, 3}, 1, DType::Float16};
  Tensor buffer = Tensor::filled({DType::Float16, {10}}, 9);
  write_tensor(tensor, transposed_in_half, buffer.bytes());
  EXPECT_THAT(buffer.to_doubles(), ElementsAre(9, 1, 4, 9, 2, 5, 9, 3, 6, 9));
  EXPECT_EQ(read_tensor(buffer.bytes(), tensor.type(), transposed_in_half).to_doubles(), tensor.to_doubles());
  EXPECT_EQ(span_of(tensor.shape(), transposed_in_half), 9);
}

TEST(Layout, HandlesScalarsAndEmptyTensors) {
  const Tensor buffer = Tensor::from<int64_t>({2}, {7, 8});
  EXPECT_THAT(read_tensor(buffer.bytes(), {DType::Int64, {}}, {{}, 1, DType::Int64}).to_integers(),
              ElementsAre(8));
  EXPECT_EQ(read_tensor({}, {DType::Float32, {3, 0}}, {{5, 1}, 4}).shape(), Shape({3, 0}));
}

TEST(Layout, RefusesToLeaveTheBuffer) {
  const Tensor buffer({DType::Float32, {5}});
  EXPECT_THROW(read_tensor(buffer.bytes(), {DType::Float32, {2, 3}}, {{3, 1}}), InternalError);
  EXPECT_THROW(span_of({2, 3}, {{INT64_MAX, 1}}), InputError);
  EXPECT_THROW(span_of({2, 3}, {{-3, 1}}), InputError);
}

}  // namespace
}  // namespace tilewright
