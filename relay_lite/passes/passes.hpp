// The rewrites of a whole graph. Each keeps its inputs, its outputs and, but for rounding, its results.
#pragma once

#include "relay_lite/passes/folding.hpp"

namespace tilewright::passes {

/// A kernel may have about this many arguments on any device: they have at least 256 bytes for them.
inline constexpr int kMostArguments = 24;

/// Runs the passes below that belong to the opt level, in the order in which they stand here.
Graph optimize(const Graph& graph, int opt_level, bool for_gpu = false);

/// From -O2. Makes a Concat that starts with all the parts of an earlier one start with that one instead.
/// Each part is then written once, into the one buffer that grows.
Graph chain_concats(const Graph& graph);

/// From -O0. Drops empty parts of a Concat, and makes a tree of one with more parts than a kernel can take.
Graph split_wide_concats(const Graph& graph);

/// From -O0. Makes a TopK give its indices alone, by which a gather then finds the values.
Graph split_top_k(const Graph& graph);
/// From -O1. Drops the nodes that change nothing. `fold_constants` follows it.
Graph drop_identities(const Graph& graph);

/// From -O1. Moves a Pad with zeros into the Conv that reads it. Never into a pool: to MaxPool, zeros are
/// values.
Graph fold_padding(const Graph& graph);

/// From -O1. Folds the per-channel scales and shifts that follow a convolution or matmul, such as a batch
/// norm, into its weights and one bias. Not where the result feeds a rounding: see roundings.hpp.
Graph fold_scales(const Graph& graph);

/// From -O1. Dequantises 8-bit values only where they are computed with, after any views and maximum pools,
/// and drops a Quantize that only undoes a Dequantize. The results are the same to the bit.
Graph keep_bytes(const Graph& graph);
/// Whether each element of the node's result is one of its only input's, chosen by position or as the
/// largest.
bool picks_elements(const Node& node);

/// From -O0. Marks as exact the convolutions, products and quotients that feed a rounding.
Graph mark_exact(const Graph& graph);

/// From -O0. Spells Dequantize, Quantize and Requantize out in casts and arithmetic, which kernels fuse. That
/// of narrow weights stays.
Graph lower_quantization(const Graph& graph);

/// From -O3, on GPUs. Where both operands of a MatMul are scaled by a number, as exporters scale queries and
/// keys, the lhs takes both factors. The rhs can then be read where it lies.
Graph gather_factors(const Graph& graph);

/// From -O2. Multiplies in place of a division by a number, if only functions such as Erf and Softmax read
/// the quotient. Those are approximated anyway.
Graph invert_divisors(const Graph& graph);

/// From -O2. Of two Resamples that each enlarge much, makes that of the inner axis the first. The second then
/// reads whole vectors in any layout.
Graph order_resamples(const Graph& graph);
/// Whether it is a Resample that gives at least four times as many elements. What it reads is then worked out
/// once, in a kernel of its own.
bool enlarges_much(const Graph& graph, const Node& node);

/// From -O2. Makes a large 2-D MaxPool one along x and one along y: 26 comparisons for 13x13, and not 169.
Graph separate_pools(const Graph& graph);
/// From -O2. Moves the reshapes that follow a MatMul behind the elementwise work that follows them, which can
/// then be part of its kernel. Exporters write a dense layer over several axes in that way.
Graph sink_reshapes(const Graph& graph);
/// The same for a transpose. Networks that mix dense layers with convolutions turn their channels back and
/// forth.
Graph sink_transposes(const Graph& graph);
/// From -O2. Makes a Gather of a Concat that only puts slices of one tensor in another order, as a roll does.
/// Unlike a Concat, that joins the work round it.
Graph gather_slices(const Graph& graph);

/// From -O2. Makes one MatMul of those that multiply one value by constants, as for queries, keys and values.
/// Those with an activation of their own stay apart, unless launches are dear and they may have just one row.
Graph merge_products(const Graph& graph, bool launches_are_dear = false);

/// From -O1. Gives each reader of a live number or of positions its own copy, which then costs no kernel.
Graph repeat_generators(const Graph& graph);
/// For each value, whether it is one of those. A few steps of arithmetic on a live number give another.
std::vector<bool> find_generators(const Graph& graph);
/// From -O0. Moves the constants that a planned loop is given into its body, where kernels can pack them.
Graph inline_loop_constants(const Graph& graph);

/// Follows `optimize` on a device whose buffers hold at most `limit` bytes. Cuts larger weights of a MatMul,
/// a Conv or a Gather into pieces, each with a node of its own.
Graph split_weights(const Graph& graph, int64_t limit);

}  // namespace tilewright::passes
