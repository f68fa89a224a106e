#include "relay_lite/operator_cases.hpp"

#include <cmath>
#include <limits>
#include <random>

#include "relay_lite/builder.hpp"

namespace tilewright::testing {
namespace {

using namespace build;
using ops::BinaryKind;
using ops::PoolKind;
using ops::ReduceKind;
using ops::UnaryKind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A builder that makes up its inputs and weights.
struct Maker {
  Term given(const Tensor& tensor) {
    const std::string name = "x" + std::to_string(inputs.size());
    inputs[name] = tensor;
    return builder.input(name, tensor.type());
  }
  Term values(DType dtype, const std::vector<double>& elements) {
    return given(Tensor::from({std::ssize(elements)}, elements).cast(dtype));
  }
  Term input(const Shape& shape, DType dtype = DType::Float32, double low = -1, double high = 1) {
    return given(seeded({dtype, shape}, low, high, ++seed));
  }
  Term weights(const Shape& shape, DType dtype = DType::Float32, double low = -1, double high = 1) {
    return builder.constant(seeded({dtype, shape}, low, high, ++seed));
  }
  Term conv(Term x, const Shape& filter, const Window& window = {}) {
    return build::conv(x, weights(filter), weights({filter[0]}), window);
  }
  Term specials() {
    return values(DType::Float32, {0, -0.0, 0.5, -0.5, 1.5, 2.5, -3, 0.01, 20, -20, 100, -100, 1e-4,
                                   kInfinity, -kInfinity, kNan, 7});
  }
  Term quantized(const Shape& shape) {
    return centered_integers(input(shape, DType::UInt8, 0, 256), builder.scalar(117, DType::UInt8));
  }

  GraphBuilder builder;
  TensorMap inputs;
  unsigned seed = 0;
};

OperatorCase make_case(std::string name, Terms (*outputs)(Maker&)) {
  return {std::move(name), [outputs] {
            Maker maker;
            int count = 0;
            for (const Term& output : outputs(maker))
              maker.builder.output("y" + std::to_string(count++), output);
            return Example{maker.builder.finish(), maker.inputs};
          }};
}

const Window kSame{.pads = {1, 1, 1, 1}};

Terms division(Maker& m, DType dtype, double lowest) {
  const Term a = m.values(dtype, {7, -7, 7, -7, 0, 5, lowest, 100, 6});
  const Term b = m.values(dtype, {3, 3, -3, -3, 4, 0, -1, 100, -2});
  return {stack({a / b, binary(BinaryKind::Mod, a, b), binary(BinaryKind::Fmod, a, b), a * b + a, abs(a), -a},
                0)};
}

void add_convolutions(std::vector<OperatorCase>& cases) {
  const auto add = [&](const char* name, Terms (*outputs)(Maker&)) {
    cases.push_back(make_case(name, outputs));
  };
  add("conv_chain_with_residual", [](Maker& m) -> Terms {
    const Term stem =
        relu(m.conv(m.input({1, 3, 17, 19}), {32, 3, 3, 3}, {.strides = {2, 2}, .pads = {1, 1, 1, 1}}));
    return {m.conv(relu(m.conv(stem, {32, 32, 3, 3}, kSame) + stem), {16, 32, 1, 1})};
  });
  add("conv_prime_channels_batch", [](Maker& m) -> Terms {
    return {m.conv(m.conv(m.input({3, 5, 7, 11}), {13, 5, 1, 1}), {19, 13, 3, 3}, {.pads = {0, 2, 1, 0}})};
  });
  add("conv_strided_dilated", [](Maker& m) -> Terms {
    return {m.conv(relu(m.input({2, 8, 13, 12})), {6, 8, 2, 5},
                   {.strides = {3, 2}, .dilations = {2, 2}, .pads = {3, 1, 0, 4}})};
  });
  add("conv_grouped", [](Maker& m) -> Terms {
    return {relu(m.conv(relu(m.input({1, 12, 6, 5})), {15, 4, 3, 3}, {.pads = {1, 1, 1, 1}, .groups = 3}))};
  });
  add("conv_all_ones", [](Maker& m) -> Terms { return {m.conv(m.input({1, 1, 1, 1}), {1, 1, 1, 1})}; });
  add("conv_deep_on_few_pixels",
      [](Maker& m) -> Terms { return {m.conv(relu(m.input({1, 256, 3, 3})), {40, 256, 3, 3}, kSame)}; });
  add("conv_1d", [](Maker& m) -> Terms {
    return {m.conv(m.input({2, 4, 31}), {9, 4, 5}, {.strides = {2}, .pads = {2, 1}})};
  });
  add("conv_3d", [](Maker& m) -> Terms {
    return {m.conv(m.input({1, 2, 4, 5, 3}), {4, 2, 2, 3, 2}, {.pads = {1, 0, 1, 0, 1, 0}})};
  });
  add("conv_weights_as_input",
      [](Maker& m) -> Terms { return {conv(m.input({1, 3, 6, 6}), m.input({5, 3, 3, 3}), {}, kSame)}; });
  add("conv_batch_norm_pad", [](Maker& m) -> Terms {
    const Term x = m.conv(pad(m.input({1, 4, 6, 6}), {0, 0, 1, 2}, {0, 0, 0, 1}), {8, 4, 3, 3});
    return {hard_swish(batch_norm(x, m.weights({8}), m.weights({8}), m.weights({8}),
                                  m.weights({8}, DType::Float32, 0.5, 2)))};
  });
  add("conv_quantized", [](Maker& m) -> Terms {
    const auto weights = [&](const Shape& shape) { return m.weights(shape, DType::Int16, -127, 128); };
    const ops::Sliding same{{1, 1}, {1, 1}, {1, 1}, {1, 1}};
    return {m.builder.add(ops::Conv{same, 1}, {m.quantized({1, 7, 6, 5}), weights({18, 7, 3, 3})}),
            m.builder.add(ops::Conv{same, 9}, {m.quantized({1, 9, 6, 5}), weights({9, 1, 3, 3})}),
            m.builder.add(ops::MatMul{}, {m.quantized({5, 24}), weights({24, 10})})};
  });
  add("quantized_odd_depths", [](Maker& m) -> Terms {
    const ops::Sliding plain{{2, 1}, {1, 1}, {0, 0}, {0, 0}};
    const auto wide = [&](const Shape& shape) { return m.input(shape, DType::Int16, -255, 256); };
    return {m.builder.add(ops::Conv{plain, 3},
                          {wide({2, 9, 5, 4}), m.weights({6, 3, 2, 2}, DType::Int16, -255, 256)}),
            m.builder.add(ops::ConvTranspose{plain, 1}, {m.quantized({1, 1, 3, 3}), wide({1, 5, 3, 2})}),
            m.builder.add(ops::MatMul{}, {transpose(wide({2, 7, 5}), {0, 2, 1}), wide({2, 7, 9})})};
  });
  add("conv_on_thin_parts", [](Maker& m) -> Terms {
    const Term x = m.input({1, 3, 48, 64});
    const auto phase = [&](int64_t first) { return slice(x, 3, first, kEnd, 2); };
    return {m.conv(concat({phase(0), phase(1), phase(1), phase(0)}, 1), {8, 12, 3, 3}, kSame)};
  });
  add("depthwise", [](Maker& m) -> Terms {
    const Term x = m.conv(relu(m.input({2, 20, 9, 13})), {20, 1, 3, 3}, {.pads = {1, 1, 1, 1}, .groups = 20});
    return {m.conv(clip(x, 0, 6), {20, 1, 5, 5}, {.strides = {2, 2}, .pads = {1, 2, 2, 2}, .groups = 20})};
  });
  add("depthwise_separable", [](Maker& m) -> Terms {
    const Term x = m.conv(relu(m.input({1, 16, 5, 6})), {16, 1, 3, 3}, {.pads = {1, 1, 1, 1}, .groups = 16});
    return {m.conv(x, {24, 16, 1, 1})};
  });
  add("separable_with_odd_channels_and_strides", [](Maker& m) -> Terms {
    const Term x = m.conv(m.input({2, 3, 9, 15}), {10, 3, 1, 1});
    const Term y = m.conv(x, {10, 1, 3, 3}, {.strides = {2, 2}, .pads = {0, 1, 1, 1}, .groups = 10});
    return {sigmoid(m.conv(m.conv(clip(y, 0, 6), {7, 10, 1, 1}), {5, 7, 1, 1}))};
  });
  add("concat_of_odd_channels", [](Maker& m) -> Terms {
    const Term x = m.conv(m.input({1, 4, 5, 6}), {7, 4, 1, 1});
    const Term even = concat({m.conv(x, {8, 7, 1, 1}), max_pool(x, {3, 3}, kSame)}, 1);
    return {m.conv(concat({m.conv(even, {6, 15, 3, 3}, kSame), x * x}, 1), {4, 13, 1, 1})};
  });
  add("inverted_residuals", [](Maker& m) -> Terms {
    const auto block = [&](Term x, int64_t wide, Window window) {
      window.groups = wide;
      const Term expanded = clip(m.conv(x, {wide, x.extent(1), 1, 1}), 0, 6);
      return m.conv(hard_swish(m.conv(expanded, {wide, 1, 3, 3}, window)), {8, wide, 1, 1});
    };
    const Term x =
        block(m.input({2, 5, 11, 14}), 18, {.strides = {2, 2}, .dilations = {1, 2}, .pads = {0, 1, 1, 3}});
    return {block(x, 24, kSame) + x};
  });
  add("depthwise_multiplier_dilated", [](Maker& m) -> Terms {
    return {m.conv(relu(m.input({1, 7, 8, 11})), {14, 1, 3, 2},
                   {.dilations = {2, 3}, .pads = {2, 3, 0, 1}, .groups = 7})};
  });
  add("deconv", [](Maker& m) -> Terms {
    const Term x = conv_transpose(relu(m.input({2, 8, 4, 5})), m.weights({8, 7, 4, 3}), m.weights({7}),
                                  {.strides = {2, 2}, .pads = {1, 1, 1, 0}});
    return {max_pool(x * m.weights({1, 7, 1, 1}), {1, 1})};
  });
  add("deconv_grouped_dilated_extended", [](Maker& m) -> Terms {
    const Window window{.strides = {3, 2}, .dilations = {2, 1}, .pads = {2, -1, -2, 0}, .groups = 2};
    return {conv_transpose(m.input({1, 4, 3, 4}), m.weights({4, 3, 2, 1}), {}, window),
            conv_transpose(m.input({1, 4, 3, 4}), m.input({4, 3, 2, 1}), {}, window)};
  });
  add("dense",
      [](Maker& m) -> Terms { return {matmul(m.input({1, 200}), m.weights({200, 37}), m.weights({37}))}; });
  add("matmul_batched", [](Maker& m) -> Terms {
    return {gelu(matmul(m.input({2, 9, 32}), m.weights({32, 48}))),
            matmul(m.input({2, 1, 5, 7}), m.input({1, 3, 7, 11}))};
  });
  add("attention", [](Maker& m) -> Terms {
    const auto heads = [&](const Integers& order) {
      return transpose(reshape(m.input({1, 13, 24}), {1, 13, 3, 8}), order);
    };
    const Term scores = softmax(matmul(heads({0, 2, 1, 3}), heads({0, 2, 3, 1})) * 0.35);
    return {reshape(transpose(matmul(scores, heads({0, 2, 1, 3})), {0, 2, 1, 3}), {1, 13, 24})};
  });
  add("pools", [](Maker& m) -> Terms {
    const Term x = m.input({2, 10, 8, 11}) - 2;
    const Window window{.strides = {2, 3}, .pads = {1, 0, 1, 2}, .ceil = true};
    return {max_pool(x, {3, 3}, window), average_pool(x, {3, 4}, window),
            pool(PoolKind::AverageWithPadding, x, {2, 9}, window),
            max_pool(x, {8, 9}, {.strides = {2, 3}, .pads = {4, 3, 5, 2}, .ceil = true})};
  });
  add("concat_in_place", [](Maker& m) -> Terms {
    const Term x = m.conv(m.input({1, 4, 5, 6}), {8, 4, 1, 1});
    const Term inner = concat({m.conv(x, {3, 8, 1, 1}), x}, 1);
    return {m.conv(concat({m.input({1, 2, 5, 6}), inner, max_pool(x, {3, 3}, kSame), x}, 1), {5, 29, 1, 1})};
  });
  add("great_enlargement", [](Maker& m) -> Terms {
    const Term x = m.conv(m.input({2, 3, 3, 5}), {6, 3, 1, 1});
    return {resize(x, {{2, 13}, {3, 21}}), resize(m.input({1, 2, 2, 3, 2}), {{2, 8}, {3, 12}, {4, 9}}) * 2};
  });
  add("squeeze_excite_upsample", [](Maker& m) -> Terms {
    const Term x = m.conv(m.input({2, 3, 5, 7}), {18, 3, 1, 1});
    const Term gated = x * sigmoid(m.conv(global_average_pool(x), {18, 18, 1, 1}));
    return {m.conv(resize(gated, {{2, 8}, {3, 13}}), {4, 18, 1, 1}), depth_to_space(x, 3)};
  });
}

/// A mask that hides the keys after each query's own, of which there are `past` before the first.
Term causal_mask(Maker& m, int64_t queries, int64_t past, double hidden) {
  std::vector<double> values;
  for (int64_t query = 0; query < queries; ++query) {
    for (int64_t key = 0; key < past + queries; ++key) values.push_back(key <= past + query ? 0 : hidden);
  }
  return m.given(Tensor::from({queries, past + queries}, values).cast(DType::Float32));
}

void add_fusions(std::vector<OperatorCase>& cases) {
  const auto add = [&](const char* name, Terms (*outputs)(Maker&)) {
    cases.push_back(make_case(name, outputs));
  };
  add("attention_grouped_causal", [](Maker& m) -> Terms {
    const auto repeated = [&](int64_t width) {
      return reshape(broadcast(unsqueeze(m.input({2, 2, 75, width}), {2}), {2, 2, 2, 75, width}),
                     {2, 4, 75, width});
    };
    const Term query = m.input({2, 4, 41, 20}) * 2, key = transpose(repeated(20), {0, 1, 3, 2}) * 0.7;
    return {matmul(softmax(matmul(query, key) + causal_mask(m, 41, 34, -kInfinity)), repeated(36))};
  });
  add("attention_one_query", [](Maker& m) -> Terms {
    const Term query = m.input({3, 1, 32}), key = transpose(m.input({3, 301, 32}), {0, 2, 1});
    const Term weights = softmax(matmul(query, key));
    return {matmul(weights, m.input({3, 301, 7}))};
  });
  add("attention_of_halves", [](Maker& m) -> Terms {
    const auto attend = [&](int64_t queries, int64_t keys, int64_t depth, int64_t width) {
      // These inputs are results, and so are stored as halves.
      const Term all = matmul(m.input({2, keys, 1}), m.weights({1, 2 * depth + width}));
      const Term query = slice(slice(all, 2, 0, depth), 1, 0, queries) * 3,
                 key = slice(all, 2, depth, 2 * depth) / 1.5;
      const Term scores =
          matmul(query, transpose(key, {0, 2, 1})) + causal_mask(m, queries, keys - queries, -kInfinity);
      return matmul(softmax(scores), slice(all, 2, 2 * depth, 2 * depth + width));
    };
    const Term scores = matmul(m.input({1, 17, 8}) * 9, m.input({1, 8, 70}));
    return {attend(41, 75, 40, 48), attend(32, 128, 32, 64), matmul(softmax(scores), m.input({1, 70, 32}))};
  });
  add("norms_in_steps", [](Maker& m) -> Terms {
    const auto norm = [&](Term x, int64_t axis) {
      const Term centred = x - reduce(ReduceKind::Mean, x, {axis});
      return centred / sqrt(reduce(ReduceKind::Mean, centred * centred, {axis}) + 1e-5) *
             m.weights({x.extent(-1)});
    };
    const Term scores = m.input({5, 37}), powers = exp(scores - reduce(ReduceKind::Max, scores, {1}));
    return {norm(m.input({2, 5, 70}), 2), norm(m.input({2, 9, 3, 13}), 1),
            powers / reduce(ReduceKind::Sum, powers, {1})};
  });
  add("dense_block", [](Maker& m) -> Terms {
    Terms parts = {m.conv(m.input({1, 3, 6, 7}), {12, 3, 1, 1})};
    const auto layer = [&](int64_t outputs) {
      const Term all = concat(parts, 1);
      const Shape each = {all.extent(1), 1, 1};
      const Term scaled = all * m.weights(each);
      return m.conv(relu(scaled + m.weights(each)), {outputs, all.extent(1), 1, 1});
    };
    for (const int64_t growth : {8, 6, 5}) parts.push_back(layer(growth));
    return {layer(9)};
  });
  add("expansions", [](Maker& m) -> Terms {
    const auto expanded = [&](const Shape& shape, int64_t channels, int64_t window, Window sliding) {
      sliding.groups = channels;
      const Term wide = relu(m.conv(m.input(shape), {channels, shape[1], 1, 1}));
      return sigmoid(m.conv(wide, {channels, 1, window, window}, sliding));
    };
    return {expanded({2, 5, 31, 37}, 80, 3, kSame),
            expanded({1, 6, 45, 50}, 40, 5, {.strides = {2, 3}, .pads = {1, 2, 2, 0}})};
  });
  add("matrix_units", [](Maker& m) -> Terms {
    const Term x =
        m.conv(relu(m.conv(m.input({1, 3, 5, 6}), {24, 3, 3, 3}, kSame)), {32, 24, 3, 3}, kSame) * 0.3;
    const Term rows = matmul(m.input({2, 19, 72}), m.weights({72, 40}));
    return {m.conv(x, {21, 32, 3, 3}, kSame) * 0.1, matmul(rows, m.input({2, 40, 9})),
            m.conv(m.input({1, 3, 5, 6}), {24, 3, 1, 1})};
  });
  add("projections_and_rotation", [](Maker& m) -> Terms {
    const Term x = m.input({1, 5, 12});
    const auto heads = [&](int64_t count, Term bias) {
      return transpose(reshape(matmul(x, m.weights({12, count * 8}), bias), {1, 5, count, 8}), {0, 2, 1, 3});
    };
    const Term query = heads(3, m.weights({24})), key = heads(1, {});
    const Term straight = query * m.input({5, 8});
    return {straight + concat({-slice(query, 3, 4, 8), slice(query, 3, 0, 4)}, 3) * m.input({5, 8}),
            relu(key)};
  });
  add("one_row", [](Maker& m) -> Terms {
    const Term x = m.input({1, 1, 72}), centred = x - reduce(ReduceKind::Mean, x, {2});
    const Term normed =
        centred / sqrt(reduce(ReduceKind::Mean, centred * centred, {2}) + 1e-5) * m.weights({72});
    const Term gate = matmul(normed, m.weights({72, 132})), up = matmul(normed, m.weights({72, 132}));
    return {matmul(gate * sigmoid(gate) * up * 0.1, m.weights({132, 37}), m.weights({37})),
            matmul(softmax(m.input({1, 31}), 1), m.weights({31, 10}))};
  });
  add("small_maps", [](Maker& m) -> Terms {
    const Term x = m.input({2, 5, 12});
    return {relu(x), transpose(x, {2, 0, 1}) * 2, m.input({7}, DType::UInt8, 0, 100) + 3,
            less(x, m.input({12})), tanh(m.input({3}))};
  });
  add("unpacked_operands", [](Maker& m) -> Terms {
    const Term queries = m.input({2, 9, 24}) * 0.5, keys = transpose(m.input({2, 13, 24}) * 0.25, {0, 2, 1});
    return {matmul(queries, keys), matmul(m.input({2, 9, 13}), m.input({2, 13, 20}))};
  });
}

void add_others(std::vector<OperatorCase>& cases) {
  const auto add = [&](const char* name, Terms (*outputs)(Maker&)) {
    cases.push_back(make_case(name, outputs));
  };
  add("reductions", [](Maker& m) -> Terms {
    const Term x = m.input({3, 7, 5, 19});
    return {sum(x, {3}),
            mean(x, {0, 2}),
            reduce(ReduceKind::Max, x, {1, 3}),
            reduce(ReduceKind::Product, x, {0}),
            reduce(ReduceKind::Min, m.input({5, 9}, DType::Int64, -99, 99), {0, 1}),
            reduce(ReduceKind::Max, less(x, -0.9), {2})};
  });
  add("long_sum_of_equal_terms", [](Maker& m) -> Terms {
    return {mean(m.given(Tensor::filled({DType::Float32, {1000003}}, 0.1)), {0})};
  });
  add("arg_reduce", [](Maker& m) -> Terms {
    const Term ties = m.input({6, 21}, DType::Int32, 0, 3);
    return {m.builder.add(ops::ArgReduce{1, true, false}, {ties}),
            m.builder.add(ops::ArgReduce{0, false, true}, {ties}),
            m.builder.add(ops::ArgReduce{0, true, false}, {m.specials()})};
  });
  add("softmax", [](Maker& m) -> Terms {
    const Term x = m.input({2, 11, 197}, DType::Float32, -90, 90);
    return {softmax(x), log_softmax(x, 1), softmax(m.values(DType::Float32, {1, -kInfinity, 2})),
            softmax(m.specials())};
  });
  add("normalizations", [](Maker& m) -> Terms {
    const Term x = m.input({2, 6, 5, 33}, DType::Float32, 9, 11);
    return {layer_norm(x, m.weights({33}), m.weights({33})), normalize(x, {1}, 1e-5),
            normalize(x, {2, 3}, 1e-6, false)};
  });
  add("special_values", [](Maker& m) -> Terms {
    const Term x = m.specials();
    const Term y = reverse(x, 0);
    return {relu(x),
            clip(x, 0, 6),
            sigmoid(x),
            tanh(x),
            exp(minimum(x, 9)),
            unary(UnaryKind::Erf, x),
            maximum(x, y),
            x * 0.0 + (y - y),
            unary(UnaryKind::IsNan, x) | less(y, -kInfinity),
            unary(UnaryKind::IsInf, x),
            less_equal(x, y),
            ~less(x, 1),
            max_pool(reshape(x, {1, 1, 17}), {2})};
  });
  add("maths", [](Maker& m) -> Terms {
    const Term x = m.input({37}, DType::Float32, 0.05, 0.95);
    Terms terms = {power(x, x), power(x, 3), binary(BinaryKind::Mod, x * -7, 0.75),
                   unary(UnaryKind::Acosh, x + 1)};
    for (const UnaryKind kind :
         {UnaryKind::Sqrt, UnaryKind::Log, UnaryKind::Softplus, UnaryKind::Sin, UnaryKind::Cos,
          UnaryKind::Tan, UnaryKind::Asin, UnaryKind::Acos, UnaryKind::Atan, UnaryKind::Sinh, UnaryKind::Cosh,
          UnaryKind::Asinh, UnaryKind::Atanh}) {
      terms.push_back(unary(kind, x));
    }
    Term total = x;
    for (const Term& term : terms) total = total + term;
    const Term y = m.specials();
    return {total, unary(UnaryKind::Round, y) + floor(y) * 3 + unary(UnaryKind::Ceil, y) * 5 +
                       unary(UnaryKind::Sign, y)};
  });
  add("integer_division", [](Maker& m) -> Terms {
    return {division(m, DType::Int8, -128)[0], division(m, DType::Int32, INT32_MIN)[0],
            division(m, DType::Int64, -0x1p63)[0]};
  });
  add("bits", [](Maker& m) -> Terms {
    const Term a = m.input({19}, DType::UInt8, 0, 256);
    const Term b = m.input({19}, DType::UInt8, 0, 10);
    return {(binary(BinaryKind::ShiftLeft, a, b) | binary(BinaryKind::ShiftRight, ~a, b)) + a / b,
            binary(BinaryKind::Xor, less(a, 99), equal(b, 3))};
  });
  add("casts", [](Maker& m) -> Terms {
    const Term x =
        m.values(DType::Float32, {0.9, -0.9, 200.5, -200.5, 3e9, -3e9, 1e19, kNan, kInfinity, 2049});
    const Term wide = m.values(DType::Int64, {-1, 300, 5e9, -5e9, 0});
    return {cast(x, DType::UInt8),
            cast(x, DType::Int32),
            cast(x, DType::Int64),
            cast(x, DType::Bool),
            cast(cast(x, DType::Float16), DType::Float64),
            unary(UnaryKind::IsNan, cast(x, DType::Float64)),
            unary(UnaryKind::IsInf,
                  cast(m.values(DType::Float64, {1e300, -1e300, 6e4, kNan, 1}), DType::Float32)),
            cast(wide, DType::Int32),
            cast(wide, DType::Int8),
            m.input({9}, DType::Float16) * 3};
  });
  add("broadcasting", [](Maker& m) -> Terms {
    return {select(less(m.input({3, 1, 5}), m.input({4, 1})), m.input({}),
                   m.input({2, 1, 1, 1}) / m.weights({5})),
            broadcast(m.input({3, 1}), {2, 3, 9})};
  });
  add("pads", [](Maker& m) -> Terms {
    const Term x = m.input({3, 1, 9});
    const auto padded = [&](ops::PadMode mode) { return pad(x, {1, 2, 11}, {5, 0, 3}, mode, 2.5); };
    return {padded(ops::PadMode::Constant), padded(ops::PadMode::Edge), padded(ops::PadMode::Reflect),
            padded(ops::PadMode::Wrap)};
  });
  add("slices_and_transposes", [](Maker& m) -> Terms {
    const Term x = m.input({4, 6, 10});
    return {slice(slice(x, 2, 1, 9, 3), 0, -1, -kEnd, -2), reshape(transpose(x, {2, 0, 1}), {5, 48}) + 1,
            reshape(x, {24, 10}), x};
  });
  add("gathers", [](Maker& m) -> Terms {
    const Term x = m.input({5, 7, 9});
    return {gather(x, m.input({2, 3}, DType::Int64, -7, 7), 1),
            gather_elements(x, m.input({5, 2, 9}, DType::Int32, -7, 7), 1),
            m.builder.add(ops::GatherND{1}, {x, m.input({5, 4, 1}, DType::Int64, -7, 7)})};
  });
  add("resizes", [](Maker& m) -> Terms {
    const Term x = m.input({1, 2, 5, 6});
    return {resize(x, {{2, 7}, {3, 4}}, {Interpolation::Nearest}),
            resize(x, {{2, 9}, {3, 11}}, {Interpolation::Cubic})};
  });
  add("more_inputs_than_arguments", [](Maker& m) -> Terms {
    Terms parts;
    for (int part = 0; part < 60; ++part) parts.push_back(m.input({2, 3}));
    Term total = parts[0];
    for (const Term& part : parts) total = total + part;
    return {concat(parts, 1), total};
  });
}

}  // namespace

const std::vector<OperatorCase>& operator_cases() {
  static const std::vector<OperatorCase> cases = [] {
    std::vector<OperatorCase> all;
    add_convolutions(all);
    add_fusions(all);
    add_others(all);
    return all;
  }();
  return cases;
}

Tensor seeded(const TensorType& type, double low, double high, unsigned seed) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<double> uniform(low, high);
  std::vector<double> values(element_count(type.shape));
  for (double& value : values)
    value = is_float(type.dtype) ? uniform(generator) : std::floor(uniform(generator));
  return Tensor::from(type.shape, values).cast(type.dtype);
}

}  // namespace tilewright::testing
