// Reductions, normalisations and losses.
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

using ops::ReduceKind;

Integers reduced_axes(const Call& call) {
  const Integers axes = call.fixed_list("axes", 1);
  return axes.empty() && !call.flag("noop_with_empty_axes") ? axis_range(0, call[0].rank()) : axes;
}

Term reduced(const Call& call, ReduceKind kind, Term x) {
  return reduce(kind, x, reduced_axes(call), call.flag("keepdims", true));
}

template <ReduceKind Kind>
Outputs convert_reduce(const Call& call) {
  return reduced(call, Kind, call[0]);
}

/// For formulas whose steps integers cannot hold, or float16 would overflow in.
Term widened(Term x) {
  return x.dtype() == DType::Float16 ? cast(x, DType::Float32)
                                     : (is_float(x.dtype()) ? x : cast(x, DType::Float64));
}

Outputs convert_reduce_l2(const Call& call) {
  return cast(sqrt(reduced(call, ReduceKind::Sum, power(widened(call[0]), 2))), call[0].dtype());
}

Outputs convert_log_sum_exp(const Call& call) {
  const Term x = widened(call[0]);
  const Integers axes = reduced_axes(call);
  const Term largest = reduce(ReduceKind::Max, x, axes);
  const Term shift = select(unary(ops::UnaryKind::IsInf, largest), 0, largest);
  const Term result = cast(log(sum(exp(x - shift), axes)) + shift, call[0].dtype());
  return call.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <bool Largest>
Outputs convert_arg_reduce(const Call& call) {
  const int64_t axis = call[0].axis(call.integer("axis", 0));
  const Term indices =
      call.builder().add(ops::ArgReduce{axis, Largest, call.flag("select_last_index")}, {call[0]});
  return call.flag("keepdims", true) ? indices : squeeze(indices, {axis});
}

template <bool Product>
Outputs convert_cumulate(const Call& call) {
  return cumulate(call[0], fixed_integer(call[1]), {Product, call.flag("exclusive"), call.flag("reverse")});
}

Term hardmax(Term x, int64_t axis) {
  const Term best = x.builder().add(ops::ArgReduce{x.axis(axis)}, {x});
  return cast(equal(best, positions_along(x, axis)), x.dtype());
}

/// Before opset 13 these run over `axis` and all the axes after it.
template <Term (*Function)(Term, int64_t)>
Outputs convert_along_rows(const Call& call) {
  const Term x = call[0];
  if (call.opset() >= 13) return Function(x, call.integer("axis", -1));
  const int64_t axis = call.integer("axis", 1);
  if (x.axis(axis) == x.rank() - 1) return Function(x, axis);
  return reshape_as(Function(flatten(x, axis), 1), shape_of(x));
}

Outputs convert_batch_norm(const Call& call) {
  const Term x = call[0];
  const double epsilon = call.number("epsilon", 1e-5);
  if (!call.flag("training_mode")) {
    if (call.wants(1)) throw InputError("training outputs are unsupported before opset 14");
    return batch_norm(x, call[1], call[2], call[3], call[4], epsilon);
  }
  Integers axes = axis_range(2, x.rank());
  axes.push_back(0);
  const Term average = mean(x, axes, false);
  const Term variance = mean(power(x - align(average, 1, x.rank()), 2), axes, false);
  const double momentum = call.number("momentum", 0.9);
  const auto running = [&](Term before, Term now) {
    return before * momentum + cast(now, before.dtype()) * (1 - momentum);
  };
  return Terms{batch_norm(x, call[1], call[2], average, variance, epsilon), running(call[3], average),
               running(call[4], variance)};
}

Term per_channel(Term x, Term scale, Term bias) {
  return x * align(scale, 1, x.rank()) + align(bias, 1, x.rank());
}

Outputs convert_instance_norm(const Call& call) {
  return per_channel(normalize(call[0], axis_range(2, call[0].rank()), call.number("epsilon", 1e-5)), call[1],
                     call[2]);
}

/// Opset 18 scales each group, and opset 21 each channel.
Outputs convert_group_norm(const Call& call) {
  const Term x = call[0];
  const int64_t groups = call.integer("num_groups");
  if (groups < 1 || x.extent(1) % groups != 0)
    throw InputError("{} channels do not divide into {} groups", x.extent(1), groups);
  const Term rows = reshape_axes(flatten(x, 1), 1, 2, {groups, flatten(x, 1).size(1) / groups});
  const Term normal = normalize(rows, {2}, call.number("epsilon", 1e-5));
  if (call.opset() < 21) return reshape_as(per_channel(normal, call[1], call[2]), shape_of(x));
  return per_channel(reshape_as(normal, shape_of(x)), call[1], call[2]);
}

Integers trailing_axes(const Call& call) {
  return axis_range(call[0].axis(call.integer("axis", -1)), call[0].rank());
}

Outputs convert_layer_norm(const Call& call) {
  const Integers axes = trailing_axes(call);
  const double epsilon = call.number("epsilon", 1e-5);
  Term y = normalize(call[0], axes, epsilon) * call[1];
  if (call.optional(2)) y = y + call[2];
  if (!call.wants(1) && !call.wants(2)) return y;
  const Term x = cast(call[0], call.dtype("stash_type", DType::Float32));
  const Term average = mean(x, axes);
  return Terms{y, average, 1 / sqrt(mean(power(x - average, 2), axes) + epsilon)};
}

Outputs convert_rms_norm(const Call& call) {
  return cast(normalize(call[0], trailing_axes(call), call.number("epsilon", 1e-5), false), call[1].dtype()) *
         call[1];
}

Outputs convert_skip_layer_norm(const Call& call) {
  const Term total = call.optional(4) ? call[0] + call[1] + call[4] : call[0] + call[1];
  const Term y = normalize(total, {-1}, call.number("epsilon", 1e-12)) * call[2];
  return Terms{call.optional(3) ? y + call[3] : y, {}, {}, total};
}

Outputs convert_skip_rms_norm(const Call& call) {
  const Term total = call.optional(3) ? call[0] + call[1] + call[3] : call[0] + call[1];
  return Terms{normalize(total, {-1}, call.number("epsilon", 1e-12), false) * call[2], {}, {}, total};
}

Outputs convert_lp_normalization(const Call& call) {
  const Term x = widened(call[0]);
  const Integers axes = {call.integer("axis", -1)};
  const int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) throw InputError("p must be 1 or 2, not {}", order);
  const Term norm = order == 1 ? sum(abs(x), axes) : sqrt(sum(x * x, axes));
  return cast(select(equal(norm, 0), 0, x / norm), call[0].dtype());
}

/// The two flags are from before opset 9, when it was an experimental operator.
Outputs convert_mean_variance_norm(const Call& call) {
  Integers axes = call.has("axes") ? call.integers("axes") : Integers{0, 2, 3};
  if (call.flag("across_channels")) axes = axis_range(0, call[0].rank());
  const Term centred = call[0] - mean(call[0], axes);
  if (!call.flag("normalize_variance", true)) return centred;
  return centred / (sqrt(mean(centred * centred, axes)) + 1e-9);
}

Term likelihood_loss(const Call& call, Term log_probabilities) {
  Term targets = call[1];
  const Term ignored = call.has("ignore_index")
                           ? equal(targets, static_cast<double>(call.integer("ignore_index")))
                           : less(targets, targets);
  targets = select(ignored, 0, targets);
  const Term one = call.builder().scalar(1, log_probabilities.dtype());
  const Term weights = select(ignored, 0, call.optional(2) ? gather(call[2], targets, 0) : one);
  const Term losses = select(
      ignored, 0, -squeeze(gather_elements(log_probabilities, unsqueeze(targets, {1}), 1), {1}) * weights);
  const auto total = [](Term x) { return sum(x, axis_range(0, x.rank()), false); };
  switch (call.choice("reduction", {"mean", "sum", "none"})) {
    case 0: return total(losses) / total(weights);
    case 1: return total(losses);
    default: return losses;
  }
}

Outputs convert_cross_entropy(const Call& call) {
  const Term log_probabilities = log_softmax(call[0], 1);
  return Terms{likelihood_loss(call, log_probabilities), log_probabilities};
}

}  // namespace

Operators reduction_operators() {
  using C = const Call&;

  return {
      {"ArgMax", convert_arg_reduce<true>},
      {"ArgMin", convert_arg_reduce<false>},
      {"BatchNormalization", convert_batch_norm},
      {"CumProd", convert_cumulate<true>},
      {"CumSum", convert_cumulate<false>},
      {"GroupNormalization", convert_group_norm},
      {"Hardmax", convert_along_rows<hardmax>},
      {"InstanceNormalization", convert_instance_norm},
      {"LayerNormalization", convert_layer_norm},
      {"LogSoftmax", convert_along_rows<log_softmax>},
      {"LpNormalization", convert_lp_normalization},
      {"MeanVarianceNormalization", convert_mean_variance_norm},
      {"NegativeLogLikelihoodLoss", [](C c) -> Outputs { return likelihood_loss(c, c[0]); }},
      {"RMSNormalization", convert_rms_norm},
      {"ReduceL1", [](C c) -> Outputs { return reduced(c, ReduceKind::Sum, abs(c[0])); }},
      {"ReduceL2", convert_reduce_l2},
      {"ReduceLogSum",
       [](C c) -> Outputs { return cast(log(reduced(c, ReduceKind::Sum, widened(c[0]))), c[0].dtype()); }},
      {"ReduceLogSumExp", convert_log_sum_exp},
      {"ReduceMax", convert_reduce<ReduceKind::Max>},
      {"ReduceMean", convert_reduce<ReduceKind::Mean>},
      {"ReduceMin", convert_reduce<ReduceKind::Min>},
      {"ReduceProd", convert_reduce<ReduceKind::Product>},
      {"ReduceSum", convert_reduce<ReduceKind::Sum>},
      {"ReduceSumSquare", [](C c) -> Outputs { return reduced(c, ReduceKind::Sum, c[0] * c[0]); }},
      {"SimplifiedLayerNormalization", convert_rms_norm},
      {"Softmax", convert_along_rows<softmax>},
      {"SoftmaxCrossEntropyLoss", convert_cross_entropy},
      {"com.microsoft.SkipLayerNormalization", convert_skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", convert_skip_rms_norm},
  };
}

}  // namespace tilewright::importers::onnx
