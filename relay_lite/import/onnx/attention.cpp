#include <cmath>
#include <limits>

#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// From [batch, time, heads * size] to [batch, heads, time, size].
Term split_heads(Term x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.extent(2) % heads != 0)
    throw InputError("{} does not hold {} heads", to_string(x.type()), heads);
  return move_axis(reshape(x, {x.extent(0), x.extent(1), heads, x.extent(2) / heads}), 2, 1);
}

Term merge_heads(Term x) { return reshape(move_axis(x, 1, 2), {x.extent(0), x.extent(2), -1}); }

/// Multiplies each head of `a` by the head of `b` that its group shares.
Term grouped_product(Term a, Term b) {
  if (a.rank() != 4 || b.rank() != 4 || b.extent(1) == 0 || a.extent(1) % b.extent(1) != 0)
    throw InputError("the heads of {} do not divide among those of {}", to_string(a.type()),
                     to_string(b.type()));
  return reshape(matmul(reshape(a, {a.extent(0), b.extent(1), -1, a.extent(3)}), b),
                 {a.extent(0), a.extent(1), a.extent(2), b.extent(3)});
}

/// Scores and states outgrow float16.
Term widened(Term x) { return x.dtype() == DType::Float16 ? cast(x, DType::Float32) : x; }

Term masked_scores(const Call& call, Term scores) {
  GraphBuilder& builder = call.builder();
  const int64_t length = scores.extent(3);
  const Term keys = iota(builder, length, DType::Int64);
  if (const Term mask = call.optional(3)) {
    const Term bias = mask.dtype() == DType::Bool ? select(mask, builder.scalar(0, scores.dtype()), kMasked)
                                                  : cast(mask, scores.dtype());
    scores = scores + pad_axis(bias, -1, 0, length - mask.extent(-1), kMasked);
  }
  if (call.flag("is_causal")) {
    const auto past = static_cast<double>(call.optional(4) ? call[4].extent(2) : 0);
    scores = select(less_equal(keys, unsqueeze(iota(builder, scores.extent(2), DType::Int64), {1}) + past),
                    scores, kMasked);
  }
  return call.optional(6) ? select(less(keys, align(call[6], 0, 4)), scores, kMasked) : scores;
}

Outputs convert_attention(const Call& call) {
  const bool packed = call[0].rank() == 3;
  const auto heads = [&](size_t input, std::string_view count) {
    return packed ? split_heads(call[input], call.integer(count)) : call[input];
  };
  const auto with_past = [&](Term x, size_t input) {
    return call.optional(input) ? concat({call[input], x}, 2) : x;
  };
  const Term query = widened(heads(0, "q_num_heads"));
  const Term key = with_past(heads(1, "kv_num_heads"), 4);
  const Term value = with_past(heads(2, "kv_num_heads"), 5);

  // The optional last output is one of these stages.
  Terms stages = {grouped_product(query, move_axis(widened(key), -1, -2)) *
                  call.number("scale", 1 / std::sqrt(query.extent(3)))};
  const double cap = call.number("softcap", 0);
  stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
  stages.push_back(masked_scores(call, stages[1]));
  stages.push_back(softmax(stages[2], -1));
  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages)) throw InputError("qk_matmul_output_mode cannot be {}", shown);

  const Term y = cast(grouped_product(stages[3], cast(value, query.dtype())), call[0].dtype());
  return Terms{packed ? merge_heads(y) : y, key, value, cast(stages[shown], call[0].dtype())};
}

Outputs convert_rotary_embedding(const Call& call) {
  const bool packed = call[0].rank() == 3;
  const Term x = packed ? split_heads(call[0], call.integer("num_heads")) : call[0];
  const int64_t size =
      call.integer("rotary_embedding_dim", 0) == 0 ? x.extent(3) : call.integer("rotary_embedding_dim");
  const auto table = [&](size_t input) {
    return slice(unsqueeze(call.optional(3) ? gather(call[input], call[3], 0) : call[input], {1}), -1, 0,
                 size / 2);
  };
  const bool interleaved = call.flag("interleaved");
  const Term real = interleaved ? slice(x, 3, 0, size, 2) : slice(x, 3, 0, size / 2);
  const Term imaginary = interleaved ? slice(x, 3, 1, size, 2) : slice(x, 3, size / 2, size);
  const Terms turned = {real * table(1) - imaginary * table(2), real * table(2) + imaginary * table(1)};
  const Term front = interleaved ? reshape(stack(turned, -1), {x.extent(0), x.extent(1), x.extent(2), size})
                                 : concat(turned, 3);
  const Term y = concat({front, slice(x, 3, size, kEnd)}, 3);
  return packed ? merge_heads(y) : y;
}

Outputs convert_linear_attention(const Call& call) {
  const int64_t heads = call.integer("kv_num_heads");
  const size_t rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Term query = split_heads(widened(call[0]), call.integer("q_num_heads"));
  const Term key = split_heads(widened(call[1]), heads);
  const Term value = split_heads(widened(call[2]), heads);
  const Term decay = rule <= 1 ? exp(split_heads(widened(call[4]), heads)) : Term();
  const Term rate = rule % 2 == 0 ? split_heads(widened(call[5]), call[5].extent(2)) : Term();
  Term state = call.optional(3) ? widened(call[3])
                                : broadcast(call.builder().scalar(0, key.dtype()),
                                            {key.extent(0), heads, key.extent(3), value.extent(3)});
  check_node_count(query.extent(2));
  Terms outputs;
  for (int64_t time = 0; time < query.extent(2); ++time) {
    const auto now = [&](Term x) { return slice(x, 2, time, time + 1); };
    if (decay) state = state * move_axis(now(decay), 3, 2);
    const Term written = rate ? now(rate) * (now(value) - matmul(now(key), state)) : now(value);
    state = state + move_axis(now(key), 3, 2) * written;
    outputs.push_back(grouped_product(now(query), state));
  }
  const double scale = call.number("scale", 0) == 0 ? 1 / std::sqrt(query.extent(3)) : call.number("scale");
  return Terms{cast(merge_heads(concat(outputs, 2) * scale), call[0].dtype()),
               cast(state, (call.optional(3) ? call[3] : call[0]).dtype())};
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", convert_attention},
          {"LinearAttention", convert_linear_attention, "Unrolled"},
          {"RotaryEmbedding", convert_rotary_embedding}};
}

}  // namespace tilewright::importers::onnx
