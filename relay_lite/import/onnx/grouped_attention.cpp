// ONNX Runtime's operators for decoders: GroupQueryAttention and RotaryEmbedding.
#include <cmath>

#include "core/error.hpp"
#include "relay_lite/import/onnx/call.hpp"
#include "relay_lite/import/onnx/heads.hpp"

namespace tilewright::importers::onnx {
namespace {

enum Input {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastKeys,
  kTotal,
  kCosines,
  kSines,
  kPositions,
  kBias,
  kSink
};

/// The rows of a table for positions of [batch, time], placed to meet every head.
Term rows_at(const Call& call, Term table, Term positions) {
  return call.scope().shared(fmt::format("rows {} {}", table.id(), positions.id()),
                             [&] { return unsqueeze(gather(table, positions, 0), {1}); });
}

class GroupedAttention {
 public:
  explicit GroupedAttention(const Call& call)
      : call_(call), builder_(call.builder()), time_(call[kQuery].size(1)) {
    if (call.optional(kPastKey)) past_ = call[kPastKey].size(2);
    // A longer past is a cache of fixed capacity. Its length then counts for nothing, and may be any input.
    const std::optional<KnownTensor> known = builder_.known(call[kTotal]);
    total_ = past_.is_live() || past_ == 0        ? past_ + time_
             : known && known->sizes().is_known() ? known->sizes()[0]
                                                  : builder_.sizes_in(call[kTotal])[0];
    grows_ = past_.is_live() || past_ == 0 || (total_.is_known() && total_.least() > past_.most());
    if (grows_ && total_ != past_ + time_)
      throw InputError("the total length is {}, and the past and the new tokens make {}", to_string(total_),
                       to_string(past_ + time_));
  }

  Outputs convert() const {
    const int64_t heads = call_.integer("num_heads"), shared_heads = call_.integer("kv_num_heads");
    if (heads < 1 || shared_heads < 1 || heads > INT16_MAX)
      throw InputError("there cannot be {} and {} heads", heads, shared_heads);
    Terms parts = {call_[kQuery], call_.optional(kKey), call_.optional(kValue)};
    if (!parts[kKey]) {
      const int64_t size = parts[kQuery].extent(2) / (heads + 2 * shared_heads);
      parts = split(parts[kQuery], 2, {heads * size, shared_heads * size, shared_heads * size});
    }
    const Term query = as_single(turned(split_heads(parts[kQuery], heads)));
    const Term keys = cached(turned(split_heads(parts[kKey], shared_heads)), kPastKey);
    const Term values = cached(split_heads(parts[kValue], shared_heads), kPastValue);

    const double scale = call_.number("scale", 0), cap = call_.number("softcap", 0);
    Term scores = grouped_product(query, move_axis(as_single(keys), -1, -2)) *
                  (scale == 0 ? 1 / std::sqrt(query.extent(3)) : scale);
    if (cap > 0) scores = tanh(scores / cap) * cap;
    if (const Term bias = call_.optional(kBias))
      scores = scores + pad_axis(as_single(bias), -1, 0, scores.size(3) - bias.size(-1));
    const Term y =
        grouped_product(weights_of(select(is_visible(scores), scores, kMasked)), as_single(values));
    return Terms{merge_heads(cast(y, call_[kQuery].dtype())), keys, values};
  }

 private:
  /// Of each new token in the cache, as [batch, time]. Every layer of a model has the same.
  Term places() const {
    return call_.scope().shared(
        fmt::format("places {} {} {}", call_[kLastKeys].id(), time_.text(), past_.text()), [&] {
          // A first prompt may be padded at its end, and starts at 0 all the same.
          const Term start = maximum(reshape(cast(call_[kLastKeys], DType::Int32), {-1, 1}) + 1 -
                                         builder_.number(time_, DType::Int32),
                                     0);
          const Term steps = iota(builder_, time_);
          if (!past_.is_live()) return start + steps;
          // A cache that grows in place takes tokens at its end alone. Any other place is an index out of
          // range here.
          const Term gap = cast(~equal(start, builder_.number(past_, DType::Int32)), DType::Int32);
          const Layer layer = builder_.layer();
          builder_.set_layer(
              {layer.name + ", whose seqlens_k must be the past and the new tokens less 1", layer.type});
          const Term zero = gather(reshape(minimum(start, 0), {-1}), gap * INT32_MAX, 0);
          builder_.set_layer(layer);
          return start + zero + steps;
        });
  }

  Term turned(Term x) const {
    if (!call_.flag("do_rotary")) return x;
    const Term positions = call_.optional(kPositions) ? call_[kPositions] : places();
    return rotated(x, rows_at(call_, call_[kCosines], positions), rows_at(call_, call_[kSines], positions),
                   call_.flag("rotary_interleaved"));
  }

  Term cached(Term fresh, size_t input) const {
    const Term past = call_.optional(input);
    if (past_ == 0) return fresh;
    if (past_.is_live()) return concat({past, fresh}, 2);
    const Term room = grows_ ? pad_axis(past, 2, 0, time_) : past;
    return builder_.add(ops::ScatterElements{2},
                        {room, broadcast(reshape(places(), {-1, 1, time_, 1}), fresh.sizes()), fresh});
  }

  Term is_visible(Term scores) const {
    const Term keys = call_.scope().shared("keys " + scores.size(3).text(),
                                           [&] { return positions_along(scores, 3, DType::Int32); });
    const Term own = unsqueeze(places(), {1, 3});
    Term visible = call_.flag("causal", true)
                       ? less_equal(keys, own)
                       : less_equal(keys, reshape(cast(call_[kLastKeys], DType::Int32), {-1, 1, 1, 1}));
    const int64_t window = call_.integer("local_window_size", -1);
    return window < 0 ? visible
                      : visible & less(own - static_cast<double>(std::min<int64_t>(window, INT32_MAX)), keys);
  }

  /// A sink is one more score, whose weight is dropped.
  Term weights_of(Term scores) const {
    if (!call_.optional(kSink) && call_.integer("smooth_softmax", 0) != 1) return softmax(scores, -1);
    const Term sink =
        call_.optional(kSink) ? align(as_single(call_[kSink]), 1, 4) : builder_.scalar(0, scores.dtype());
    const Term column = broadcast(sink, {scores.size(0), scores.size(1), scores.size(2), 1});
    return slice(softmax(concat({column, scores}, 3), -1), 3, 1, kEnd);
  }

  const Call& call_;
  GraphBuilder& builder_;
  Size time_, past_, total_;
  bool grows_ = false;
};

Outputs convert_grouped_attention(const Call& call) {
  for (size_t input = kSink + 1; input < call.items().size(); ++input) {
    if (call.optional(input)) throw InputError("input {} is unsupported", input);
  }
  if (call.wants(3) || call.integer("qk_output", 0) != 0)
    throw InputError("the output of the scores is unsupported");
  call.flag("rotary_interleaved");
  return GroupedAttention(call).convert();
}

Outputs convert_rotary(const Call& call) {
  if (call.number("scale", 1) != 1 || call.flag("is_packed_batching"))
    throw InputError("a scale and packed batches are unsupported");
  const bool is_packed = call[0].rank() == 3;
  const int64_t pairs = call[2].extent(-1), heads = call.integer("num_heads", 0),
                turned = call.integer("rotary_embedding_dim", 0);
  if (pairs < 1) throw InputError("the tables are empty");
  const Term x =
      is_packed ? split_heads(call[0], heads > 0 ? heads : call[0].extent(2) / (2 * pairs)) : call[0];
  // One number is where the positions start.
  const Term positions =
      call[1].rank() == 2
          ? call[1]
          : call.scope().shared(fmt::format("positions {} {}", call[1].id(), x.size(2).text()), [&] {
              return reshape(call[1], {1, 1}) + iota(call.builder(), x.size(2), call[1].dtype());
            });
  const auto table = [&](size_t input) {
    return slice(rows_at(call, call[input], positions), -1, 0, turned > 0 ? turned / 2 : pairs);
  };
  const Term y = rotated(x, table(2), table(3), call.flag("interleaved"));
  return is_packed ? merge_heads(y) : y;
}

}  // namespace

Operators grouped_attention_operators() {
  return {{"com.microsoft.GroupQueryAttention", convert_grouped_attention,
           "No quantised cache and no norms of its own. A past with a range takes no padding after the first "
           "run"},
          {"com.microsoft.RotaryEmbedding", convert_rotary}};
}

}  // namespace tilewright::importers::onnx
