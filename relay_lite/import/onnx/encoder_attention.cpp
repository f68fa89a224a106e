// What ONNX Runtime's optimiser makes of encoders: Attention, MultiHeadAttention and EmbedLayerNormalization.
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "relay_lite/import/onnx/call.hpp"
#include "relay_lite/import/onnx/heads.hpp"

namespace tilewright::importers::onnx {
namespace {

/// Where a key counts, from a mask of flags, or one of each sequence's end and perhaps then of each one's
/// start.
Term is_kept(Term mask, Term scores) {
  if (mask.rank() == 2 || mask.rank() == 3)
    return less(0, unsqueeze(mask, mask.rank() == 2 ? Integers{1, 2} : Integers{1}));
  const Size batch = scores.size(0);
  if (mask.rank() != 1 || (mask.size(0) != batch && mask.size(0) != 2 * batch))
    throw InputError("the mask {} is unsupported", to_string(mask.type()));
  const Term keys = positions_along(scores, 3, mask.dtype()),
             before_end = less(keys, align(part_of(mask, 0, 0, batch), 0, 4));
  return mask.size(0) == batch ? before_end
                               : before_end & less_equal(align(part_of(mask, 0, batch, batch), 0, 4), keys);
}

Term attend(const Call& call, const Terms& heads, Term mask, Term bias) {
  const double scale = call.number("scale", 0), filter = call.number("mask_filter_value", -10000);
  Term scores = matmul(as_single(heads[0]), move_axis(as_single(heads[1]), -1, -2)) *
                (scale == 0 ? 1 / std::sqrt(heads[0].extent(3)) : scale);
  if (bias) scores = scores + as_single(bias);
  if (mask) scores = scores + select(is_kept(mask, scores), call.builder().scalar(0, scores.dtype()), filter);
  if (call.flag("unidirectional")) {
    const Term past = call.builder().number(scores.size(3) - scores.size(2));
    scores =
        select(less_equal(positions_along(scores, 3), positions_along(scores, 2) + past), scores, kMasked);
  }
  return merge_heads(cast(matmul(softmax(scores, -1), as_single(heads[2])), call[0].dtype()));
}

Outputs convert_multi_head(const Call& call) {
  if (call.optional(8) || call.optional(9) || call.wants(3))
    throw InputError("a shared buffer for the past, and the output of the scores, are unsupported");
  const int64_t count = call.integer("num_heads");
  Terms parts = {call[0], call.optional(1), call.optional(2)};
  // Five axes hold several of the three.
  for (int64_t first = 0; first < 2; ++first) {
    const Term packed = parts[first];
    for (int64_t part = first; packed && packed.rank() == 5 && part < 3; ++part)
      parts[part] = merge_heads(move_axis(pick(packed, 3, part - first), 2, 1));
  }
  const Term bias = call.optional(3);
  for (int64_t part = 0, start = 0; part < 3; ++part) {
    // Four axes are a ready cache, which has its bias already.
    if (parts[part].rank() == 4) continue;
    const int64_t width = parts[part].extent(2);
    parts[part] = split_heads(
        bias ? parts[part] + part_of(bias, 0, std::exchange(start, start + width), width) : parts[part],
        count);
    if (part > 0 && call.optional(5 + part)) parts[part] = concat({call[5 + part], parts[part]}, 2);
  }
  return Terms{attend(call, parts, call.optional(4), call.optional(5)), parts[1], parts[2]};
}

Outputs convert_projected(const Call& call) {
  if (call.flag("do_rotary") || call.flag("past_present_share_buffer"))
    throw InputError("rotation and a shared buffer for the past are unsupported");
  const Term projected = matmul(call[0], call[1], call.optional(2));
  const Integers widths = call.integers("qkv_hidden_sizes");
  Terms parts = widths.empty() ? split_evenly(projected, 2, 3) : split(projected, 2, widths);
  if (parts.size() != 3) throw InputError("qkv_hidden_sizes must have 3 entries");
  for (int64_t part = 0; part < 3; ++part) {
    parts[part] = split_heads(parts[part], call.integer("num_heads"));
    if (part > 0 && call.optional(4)) parts[part] = concat({pick(call[4], 0, part - 1), parts[part]}, 2);
  }
  return Terms{attend(call, parts, call.optional(3), call.optional(5)),
               call.wants(1) ? stack({parts[1], parts[2]}, 0) : Term()};
}

Outputs convert_embedding(const Call& call) {
  const Term ids = call[0], mask = call.optional(7);
  Term total = gather(call[2], ids, 0) +
               (call.optional(8) ? gather(call[3], call[8], 0) : part_of(call[3], 0, 0, ids.size(1)));
  if (call.optional(1)) total = total + gather(call[4], call[1], 0);
  // It only says whether the lengths are wanted.
  call.integer("mask_index_type", 0);
  const Term lengths = mask ? sum(cast(equal(mask, 1), DType::Int32), {1}, false)
                            : broadcast(call.builder().scalar(0, DType::Int32), {ids.size(0)});
  return Terms{layer_norm(total, call[5], call[6], call.number("epsilon", 1e-12)), lengths, total};
}

}  // namespace

Operators encoder_attention_operators() {
  return {{"com.microsoft.Attention", convert_projected, "No rotation, and no shared buffer for the past"},
          {"com.microsoft.EmbedLayerNormalization", convert_embedding},
          {"com.microsoft.MultiHeadAttention", convert_multi_head, "No shared buffer for the past"}};
}

}  // namespace tilewright::importers::onnx
