#include <cmath>

#include "relay_lite/import/control_flow.hpp"
#include "relay_lite/import/onnx/call.hpp"
#include "relay_lite/import/onnx/heads.hpp"

namespace tilewright::importers::onnx {
namespace {

/// What is added to the scores: the mask, with -infinity also where a key is padding.
/// Absent if nothing is masked.
Term attention_bias(const Call& call, Term scores) {
  const Size length = scores.size(3);
  const Term keys = positions_along(scores, 3), zero = call.builder().scalar(0, scores.dtype());
  Term bias;
  if (const Term mask = call.optional(3)) {
    bias = mask.dtype() == DType::Bool ? select(mask, zero, kMasked) : cast(mask, scores.dtype());
    bias = pad_axis(bias, -1, 0, length - mask.size(-1), kMasked);
  }
  if (!call.optional(6)) return bias;
  return select(less(keys, align(call[6], 0, 4)), bias ? bias : zero, kMasked);
}

/// Gives the masked scores and their softmax, in which a query that may see no key has zeros.
Terms masked_softmax(const Call& call, Term scores) {
  const Term bias = attention_bias(call, scores);
  const auto causal = [&, is_causal = call.flag("is_causal")](Term x) {
    if (!is_causal) return x;
    const Term past = call.builder().number(call.optional(4) ? call[4].size(2) : 0);
    return select(less_equal(positions_along(scores, 3), positions_along(scores, 2) + past), x, kMasked);
  };
  const Term masked = causal(bias ? scores + bias : scores);
  const Term weights = softmax(masked, -1);
  if (!bias) return {masked, weights};
  const Term is_blind = equal(reduce(ops::ReduceKind::Max, causal(bias), {-1}), kMasked);
  return {masked, is_all(is_blind, false) ? weights : select(is_blind, 0, weights)};
}

Outputs convert_attention(const Call& call) {
  const bool packed = call[0].rank() == 3;
  const auto heads = [&](size_t input, std::string_view count) {
    return packed ? split_heads(call[input], call.integer(count)) : call[input];
  };
  const auto with_past = [&](Term x, size_t input) {
    return call.optional(input) ? concat({call[input], x}, 2) : x;
  };
  const Term query = as_single(heads(0, "q_num_heads"));
  const Term key = with_past(heads(1, "kv_num_heads"), 4);
  const Term value = with_past(heads(2, "kv_num_heads"), 5);

  // The optional last output is one of these stages.
  Terms stages = {grouped_product(query, move_axis(as_single(key), -1, -2)) *
                  call.number("scale", 1 / std::sqrt(query.extent(3)))};
  const double cap = call.number("softcap", 0);
  stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
  for (const Term& stage : masked_softmax(call, stages[1])) stages.push_back(stage);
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
  const Term y = rotated(x, table(1), table(2), call.flag("interleaved"));
  return packed ? merge_heads(y) : y;
}

Outputs convert_linear_attention(const Call& call) {
  const int64_t heads = call.integer("kv_num_heads");
  const size_t rule = call.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const Term query = split_heads(as_single(call[0]), call.integer("q_num_heads"));
  const Term key = split_heads(as_single(call[1]), heads);
  const Term value = split_heads(as_single(call[2]), heads);
  const Term decay = rule <= 1 ? exp(split_heads(as_single(call[4]), heads)) : Term();
  const Term rate = rule % 2 == 0 ? split_heads(as_single(call[5]), call[5].extent(2)) : Term();
  const Term initial = call.optional(3) ? as_single(call[3])
                                        : broadcast(call.builder().scalar(0, key.dtype()),
                                                    {key.size(0), heads, key.extent(3), value.extent(3)});
  const Terms results =
      repeat(call.builder(), query.size(2), {initial}, [&](const Size& time, const Terms& before) {
        const auto now = [&](Term x) { return part_of(x, 2, time, 1); };
        Term state = decay ? before[0] * move_axis(now(decay), 3, 2) : before[0];
        const Term written = rate ? now(rate) * (now(value) - matmul(now(key), state)) : now(value);
        state = state + move_axis(now(key), 3, 2) * written;
        return Terms{state, grouped_product(now(query), state)};
      });
  const double scale = call.number("scale", 0) == 0 ? 1 / std::sqrt(query.extent(3)) : call.number("scale");
  return Terms{cast(merge_heads(move_axis(squeeze(results[1], {3}), 0, 2) * scale), call[0].dtype()),
               cast(results[0], (call.optional(3) ? call[3] : call[0]).dtype())};
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", convert_attention},
          {"LinearAttention", convert_linear_attention},
          {"RotaryEmbedding", convert_rotary_embedding}};
}

}  // namespace tilewright::importers::onnx
