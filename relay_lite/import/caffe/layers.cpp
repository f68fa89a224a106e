// Layers that compute.
#include <algorithm>
#include <cmath>
#include <limits>

#include "relay_lite/import/caffe/call.hpp"
#include "relay_lite/import/control_flow.hpp"

namespace tilewright::importers::caffe {
namespace {

using ops::ReduceKind;

/// Caffe gives a setting once for all spatial axes, once for each, or as a height and a width.
Integers per_axis(Integers listed, std::optional<Integers> height_and_width, int64_t axes, int64_t usual) {
  if (height_and_width) return *std::move(height_and_width);
  if (listed.size() <= 1) listed.assign(std::max<int64_t>(axes, 0), listed.empty() ? usual : listed[0]);
  return listed;
}

Integers listed(const google::protobuf::RepeatedField<uint32_t>& values) {
  return {values.begin(), values.end()};
}
Integers listed(uint32_t value) { return {value}; }

/// The window's extents, and how it slides.
template <typename Parameters>
std::pair<Integers, Window> window_of(const Parameters& p, int64_t axes) {
  const auto pair = [](bool given, int64_t height, int64_t width) {
    return given ? std::optional(Integers{height, width}) : std::nullopt;
  };
  const Integers pads =
      per_axis(listed(p.pad()), pair(p.has_pad_h() || p.has_pad_w(), p.pad_h(), p.pad_w()), axes, 0);
  Window window = {
      .strides = per_axis(listed(p.stride()),
                          pair(p.has_stride_h() || p.has_stride_w(), p.stride_h(), p.stride_w()), axes, 1),
      .pads = pads};
  window.pads.insert(window.pads.end(), pads.begin(), pads.end());
  return {per_axis(listed(p.kernel_size()),
                   pair(p.has_kernel_h() || p.has_kernel_w(), p.kernel_h(), p.kernel_w()), axes, 0),
          window};
}

/// Forks have four ways to give it.
Integers dilations_of(const schema::Convolution& p, int64_t axes) {
  std::vector<Integers> given;
  if (!p.dilation().empty()) given.push_back(per_axis(listed(p.dilation()), std::nullopt, axes, 1));
  if (!p.hole().empty()) given.push_back(per_axis(listed(p.hole()), std::nullopt, axes, 1));
  if (p.has_dilation_h() || p.has_dilation_w()) given.push_back({p.dilation_h(), p.dilation_w()});
  if (p.has_hole_h() || p.has_hole_w()) given.push_back({p.hole_h(), p.hole_w()});
  std::erase(given, Integers(std::max<int64_t>(axes, 0), 1));
  if (given.empty()) return {};
  if (std::ranges::count(given, given[0]) != std::ssize(given))
    throw InputError("its dilation and hole fields disagree");
  return given[0];
}

enum class ConvKind { Forward, Depthwise, Transposed };

template <ConvKind Kind>
Results convert_convolution(const Call& call) {
  const schema::Convolution& p = call.layer.convolution_param();
  if (call[0].axis(p.axis()) != 1) throw InputError("channels on axis {} are unsupported", p.axis());
  const int64_t channels = call[0].extent(1);
  auto [shape, window] = window_of(p, call[0].rank() - 2);
  window.dilations = dilations_of(p, call[0].rank() - 2);
  window.groups = Kind == ConvKind::Depthwise && !p.has_group() ? channels : p.group();
  if (window.groups < 1 || channels % window.groups != 0)
    throw InputError("{} input channels do not divide into {} groups", channels, window.groups);
  const int64_t filters = Kind == ConvKind::Depthwise && !p.has_num_output() ? channels : p.num_output();
  const bool transposed = Kind == ConvKind::Transposed;
  shape.insert(shape.begin(),
               {transposed ? channels : filters, (transposed ? filters : channels) / window.groups});
  const Term weights = call.blob(0, shape);
  const Term bias = p.bias_term() ? call.blob(1, {filters}) : Term();
  Terms tops;
  for (const Term& x : call.bottoms)
    tops.push_back((transposed ? conv_transpose : conv)(x, weights, bias, window));
  return tops;
}

Results convert_inner_product(const Call& call) {
  const schema::InnerProduct& p = call.layer.inner_product_param();
  const Term rows = flatten(call[0], call[0].axis(p.axis()));
  const int64_t outputs = p.num_output();
  const Term weights = p.transpose() ? call.blob(0, {rows.extent(1), outputs})
                                     : transpose(call.blob(0, {outputs, rows.extent(1)}), {1, 0});
  const Term shape =
      concat({slice(shape_of(call[0]), 0, 0, call[0].axis(p.axis())), call.builder.integers({outputs})}, 0);
  return reshape_as(matmul(rows, weights, p.bias_term() ? call.blob(1, {outputs}) : Term()), shape);
}

Term pooled(schema::Pooling::Method method, Term x, const Integers& extents, const Window& window) {
  if (method == schema::Pooling::MAX) return max_pool(x, extents, window);
  if (method == schema::Pooling::AVE) return pool(ops::PoolKind::AverageWithPadding, x, extents, window);
  // At test time, stochastic pooling weighs each element by itself.
  return average_pool(x * x, extents, window) /
         (average_pool(x, extents, window) + std::numeric_limits<float>::min());
}

Results convert_pooling(const Call& call) {
  const schema::Pooling& p = call.layer.pooling_param();
  const Term x = call[0];
  auto [extents, window] = window_of(p, 2);
  if (p.global_pooling() && p.pool() != schema::Pooling::STOCHASTIC &&
      std::ranges::max(window.pads.fixed()) == 0 && x.rank() == 4)
    return reduce(p.pool() == schema::Pooling::MAX ? ReduceKind::Max : ReduceKind::Mean, x, {2, 3});
  if (p.global_pooling()) extents = {x.extent(2), x.extent(3)};
  window.ceil = p.round_mode() == schema::Pooling::CEIL && p.ceil_mode() && !p.torch_pooling();
  Term y = pooled(p.pool(), x, extents, window);
  // Without padding, Caffe keeps a last window that starts past the input and so holds nothing.
  for (int axis = 0; window.ceil && std::ranges::max(window.pads.fixed()) == 0 && axis < 2; ++axis) {
    const Size count =
        (x.size(axis + 2) - extents[axis] + window.strides[axis] - 1) / window.strides[axis] + 1;
    y = pad_axis(y, axis + 2, 0, count - y.size(axis + 2),
                 p.pool() == schema::Pooling::MAX ? std::numeric_limits<float>::lowest() : 0);
  }
  return y;
}

Results convert_spp(const Call& call) {
  const schema::Spp& p = call.layer.spp_param();
  if (p.pyramid_height() > 16) throw InputError("the pyramid's height cannot be {}", p.pyramid_height());
  Terms levels;
  for (int64_t bins = 1; bins < int64_t{1} << p.pyramid_height(); bins *= 2) {
    Window window = {.pads = Integers(4), .ceil = true};
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t extent = call[0].extent(axis + 2);
      window.strides.push_back((extent + bins - 1) / bins);
      window.pads[axis] = window.pads[axis + 2] = (window.strides[axis] * bins - extent + 1) / 2;
    }
    levels.push_back(flatten(pooled(p.pool(), call[0], window.strides, window), 1));
  }
  return p.pyramid_height() == 1 ? unsqueeze(levels[0], {2, 3}) : concat(levels, 1);
}

Results convert_lrn(const Call& call) {
  const schema::Lrn& p = call.layer.lrn_param();
  const int64_t size = p.local_size();
  if (size % 2 == 0) throw InputError("local_size must be odd, not {}", size);
  if (p.norm_region() == schema::Lrn::ACROSS_CHANNELS)
    return local_response_norm(call[0], size / 2, size / 2, p.k(), p.alpha() / static_cast<double>(size),
                               p.beta());
  const Term squares = pool(ops::PoolKind::AverageWithPadding, call[0] * call[0], {size, size},
                            {.pads = Integers(4, size / 2)});
  return call[0] * power(squares * p.alpha() + 1, -p.beta());
}

/// The stored mean and variance are sums, and the third blob is their weight.
Results convert_batch_norm(const Call& call) {
  const schema::BatchNorm& p = call.layer.batch_norm_param();
  const Term x = call[0];
  if (!p.use_global_stats()) {
    Integers axes = axis_range(2, x.rank());
    axes.push_back(0);
    return normalize(x, axes, p.eps());
  }
  const Shape shape = {x.rank() == 1 ? 1 : x.extent(1)};
  const Term weight = call.blob(2, {});
  if (call.blobs().size() != 3)
    throw InputError("expected 3 blobs, got {}: a fork's built-in scale and bias are unsupported",
                     call.blobs().size());
  const Term factor = select(equal(weight, 0), 0, 1 / weight);
  return batch_norm(x, call.builder.scalar(1), call.builder.scalar(0), call.blob(0, shape) * factor,
                    call.blob(1, shape) * factor, p.eps());
}

/// Scale's and Bias's other operand is a second bottom, or else is learnt.
Shape operand_shape(const Call& call, const schema::Scale& p) {
  if (call.bottoms.size() > 1) return call[1].shape();
  const Shape shape = call[0].shape();
  const int64_t first = p.num_axes() == 0 ? 0 : call[0].axis(p.axis());
  const int64_t last = p.num_axes() == -1 ? std::ssize(shape) : first + p.num_axes();
  if (last < first || last > std::ssize(shape))
    throw InputError("{} has no {} axes from axis {}", to_string(shape), p.num_axes(), first);
  return {shape.begin() + first, shape.begin() + last};
}

Term placed(const Call& call, const schema::Scale& p, Term operand) {
  return operand.rank() == 0 ? operand : align(operand, call[0].axis(p.axis()), call[0].rank());
}

Term operand_of(const Call& call, const schema::Scale& p) {
  return placed(call, p, call.bottoms.size() > 1 ? call[1] : call.blob(0, operand_shape(call, p)));
}

Results convert_scale(const Call& call) {
  const schema::Scale& p = call.layer.scale_param();
  const Term scaled = call[0] * operand_of(call, p);
  return p.bias_term()
             ? scaled + placed(call, p, call.blob(call.bottoms.size() > 1 ? 0 : 1, operand_shape(call, p)))
             : scaled;
}

Results convert_eltwise(const Call& call) {
  const schema::Eltwise& p = call.layer.eltwise_param();
  if (!p.coeff().empty() && p.coeff_size() != std::ssize(call.bottoms))
    throw InputError("expected {} coefficients, got {}", call.bottoms.size(), p.coeff_size());
  const auto kind =
      p.operation() == schema::Eltwise::SUM
          ? ops::BinaryKind::Add
          : (p.operation() == schema::Eltwise::PROD ? ops::BinaryKind::Mul : ops::BinaryKind::Max);
  const auto weighted = [&](int index) {
    return p.coeff().empty() || kind != ops::BinaryKind::Add ? call[index] : call[index] * p.coeff(index);
  };
  Term result = weighted(0);
  for (int index = 1; index < std::ssize(call.bottoms); ++index)
    result = binary(kind, result, weighted(index));
  return result;
}

Term rectified(Term x, float slope) { return slope == 0 ? relu(x) : leaky_relu(x, slope); }

/// A base of -1 stands for e.
double log_of_base(const schema::Exponent& p) { return p.base() == -1 ? 1 : std::log(p.base()); }

Results convert_exp(const Call& call) {
  const schema::Exponent& p = call.layer.exp_param();
  return exp((call[0] * p.scale() + p.shift()) * log_of_base(p));
}

Results convert_log(const Call& call) {
  const schema::Exponent& p = call.layer.log_param();
  return log(call[0] * p.scale() + p.shift()) / log_of_base(p);
}

Results convert_power(const Call& call) {
  const schema::Power& p = call.layer.power_param();
  return power(call[0] * p.scale() + p.shift(), p.power());
}

/// Faster R-CNN's fork can scale at test time instead of in training.
Results convert_dropout(const Call& call) {
  const schema::Dropout& p = call.layer.dropout_param();
  return p.scale_train() ? call[0] : call[0] * (1 - p.dropout_ratio());
}

Results convert_mvn(const Call& call) {
  const schema::Mvn& p = call.layer.mvn_param();
  const Integers axes = axis_range(p.across_channels() ? 1 : 2, call[0].rank());
  const Term centred = call[0] - mean(call[0], axes);
  return p.normalize_variance() ? centred / (sqrt(mean(centred * centred, axes)) + p.eps()) : centred;
}

Results convert_normalize(const Call& call) {
  const schema::Normalize& p = call.layer.norm_param();
  const Term x = call[0];
  const Term squares = sum(x * x, axis_range(1, p.across_spatial() ? x.rank() : 2));
  return x / sqrt(squares + p.eps()) * align(call.blob(0, {-1}), 1, x.rank());
}

Results convert_reduction(const Call& call) {
  const schema::Reduction& p = call.layer.reduction_param();
  Term x = call[0];
  if (p.operation() == schema::Reduction::ASUM) x = abs(x);
  if (p.operation() == schema::Reduction::SUMSQ) x = x * x;
  return reduce(p.operation() == schema::Reduction::MEAN ? ReduceKind::Mean : ReduceKind::Sum, x,
                axis_range(x.axis(p.axis()), x.rank()), false) *
         p.coeff();
}

/// Among equals Caffe takes the last index first.
Results convert_argmax(const Call& call) {
  const schema::ArgMax& p = call.layer.argmax_param();
  const Term x = p.has_axis() ? call[0] : flatten(call[0], 1);
  const int64_t axis = p.has_axis() ? p.axis() : 1;
  const Terms best = top_k(reverse(x, axis), call.builder.integers({p.top_k()}), axis);
  const Term indices = call.builder.number(x.size(axis) - 1, DType::Float32) - cast(best[1], DType::Float32);
  if (p.has_axis()) return p.out_max_val() ? best[0] : indices;
  return align(stack(p.out_max_val() ? Terms{indices, best[0]} : Terms{indices}, 1), 0,
               std::max<int64_t>(call[0].rank(), 3));
}

Results convert_embed(const Call& call) {
  const schema::InnerProduct& p = call.layer.embed_param();
  const Term rows = gather(call.blob(0, {-1, p.num_output()}), cast(call[0], DType::Int32), 0);
  return p.bias_term() ? rows + call.blob(1, {p.num_output()}) : rows;
}

/// The bottoms are x [time, batch, ...] and flags [time, batch] that are 0 where a sequence starts. The gates
/// are in the order input, forget, output, cell.
Results convert_lstm(const Call& call) {
  const schema::Recurrent& p = call.layer.recurrent_param();
  if (call.bottoms.size() != (p.expose_hidden() ? 4 : 2)) throw InputError("a static input is unsupported");
  const int64_t size = p.num_output();
  const Term x = flatten(call[0], 2);
  const Term shares =
      reshape(matmul(x, transpose(call.blob(0, {4 * size, x.extent(1)}), {1, 0}), call.blob(1, {4 * size})),
              {call[0].size(0), call[0].size(1), 4 * size});
  const Term recurrence = transpose(call.blob(2, {4 * size, size}), {1, 0});
  const auto initial = [&](size_t bottom) {
    return p.expose_hidden() ? squeeze(call[bottom], {0})
                             : broadcast(call.builder.scalar(0), {call[0].size(1), size});
  };
  const Terms results = repeat(
      call.builder, call[0].size(0), {initial(2), initial(3)}, [&](const Size& time, const Terms& before) {
        const Term continues = reshape(step_of(call[1], 0, time), {-1, 1});
        const Terms gates =
            split_evenly(matmul(before[0] * continues, recurrence) + step_of(shares, 0, time), 1, 4);
        const Term memory = continues * sigmoid(gates[1]) * before[1] + sigmoid(gates[0]) * tanh(gates[3]);
        const Term hidden = sigmoid(gates[2]) * tanh(memory);
        return Terms{hidden, memory, hidden};
      });
  return {results[2], unsqueeze(results[0], {0}), unsqueeze(results[1], {0})};
}

}  // namespace

Operators layer_operators() {
  using C = const Call&;
  constexpr std::string_view kFork = "From forks";
  return {
      {"AbsVal", [](C c) -> Results { return abs(c[0]); }},
      {"ArgMax", convert_argmax},
      {"Axpy", [](C c) -> Results { return align(c[0], 0, c[1].rank()) * c[1] + c[2]; }, kFork},
      {"BNLL", [](C c) -> Results { return unary(ops::UnaryKind::Softplus, c[0]); }},
      {"BatchNorm", convert_batch_norm},
      {"Bias", [](C c) -> Results { return c[0] + operand_of(c, c.layer.bias_param()); }},
      {"Clip",
       [](C c) -> Results { return clip(c[0], c.layer.clip_param().min(), c.layer.clip_param().max()); }},
      {"Convolution", convert_convolution<ConvKind::Forward>},
      {"ConvolutionDepthwise", convert_convolution<ConvKind::Depthwise>, kFork},
      {"Deconvolution", convert_convolution<ConvKind::Transposed>},
      {"DepthwiseConv", convert_convolution<ConvKind::Depthwise>, kFork},
      {"DepthwiseConvolution", convert_convolution<ConvKind::Depthwise>, kFork},
      {"Dropout", convert_dropout},
      {"ELU", [](C c) -> Results { return elu(c[0], c.layer.elu_param().alpha()); }},
      {"Eltwise", convert_eltwise},
      {"Embed", convert_embed},
      {"Exp", convert_exp},
      {"InnerProduct", convert_inner_product},
      {"LRN", convert_lrn},
      {"LSTM", convert_lstm, "No static input. Each run starts from a zero state, or from the exposed one"},
      {"Log", convert_log},
      {"MVN", convert_mvn},
      {"Normalize", convert_normalize, "From the SSD fork"},
      {"PReLU", [](C c) -> Results { return leaky_relu(c[0], align(c.blob(0, {-1}), 1, c[0].rank())); }},
      {"Pooling", convert_pooling, "No mask output"},
      {"Power", convert_power},
      {"ReLU", [](C c) -> Results { return rectified(c[0], c.layer.relu_param().negative_slope()); }},
      {"ReLU6",
       [](C c) -> Results { return minimum(rectified(c[0], c.layer.relu6_param().negative_slope()), 6); },
       kFork},
      {"Reduction", convert_reduction},
      {"SPP", convert_spp},
      {"Scale", convert_scale},
      {"Sigmoid", [](C c) -> Results { return sigmoid(c[0]); }},
      {"Softmax", [](C c) -> Results { return softmax(c[0], c.layer.softmax_param().axis()); }},
      {"Swish", [](C c) -> Results { return c[0] * sigmoid(c[0] * c.layer.swish_param().beta()); }},
      {"TanH", [](C c) -> Results { return tanh(c[0]); }},
      {"Threshold",
       [](C c) -> Results {
         return cast(less(c.layer.threshold_param().threshold(), c[0]), DType::Float32);
       }},
  };
}

}  // namespace tilewright::importers::caffe
