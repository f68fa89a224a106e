// ONNX Runtime's operators for weights that are quantised in blocks.
#include "core/error.hpp"
#include "ops/limits.hpp"
#include "relay_lite/import/onnx/call.hpp"

namespace tilewright::importers::onnx {
namespace {

int bits_of(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw InputError("expected 2, 4 or 8 bits, not {}", bits);
  return static_cast<int>(bits);
}

int64_t count_of(const Call& call, std::string_view name, std::optional<int64_t> otherwise = {}) {
  const int64_t count = call.integer(name, otherwise);
  if (count < 1 || count > kMaxTensorElements)
    throw InputError("the attribute \"{}\" cannot be {}", name, count);
  return count;
}

/// The values of `bits` bits in a tensor of bytes. Each run along the last axis of `shape` starts a byte.
Term unpacked(Term bytes, const Shape& shape, int bits) {
  if (bytes.dtype() != DType::UInt8)
    throw InputError("expected packed bytes, got {}", to_string(bytes.type()));
  GraphBuilder& builder = bytes.builder();
  if (const std::optional<Tensor> known = bytes.constant())
    return builder.constant(tensor_from_bits({DType::UInt8, shape}, known->bytes(), bits, shape.back()));
  const Term shifts = iota(builder, 8 / bits, DType::UInt8) * bits;
  const Term values = binary(ops::BinaryKind::ShiftRight, unsqueeze(bytes, {-1}), shifts) &
                      builder.scalar((1 << bits) - 1, DType::UInt8);
  Shape padded = shape;
  padded.back() = (shape.back() * bits + 7) / 8 * (8 / bits);
  return slice(reshape(values, padded), -1, 0, shape.back());
}

Outputs convert_matmul_bits(const Call& call) {
  const int bits = bits_of(call);
  const int64_t depth = count_of(call, "K"), columns = count_of(call, "N"),
                block = count_of(call, "block_size");
  const int64_t blocks = (depth + block - 1) / block, middle = 1 << (bits - 1);
  const bool is_coarse = call.integer("accuracy_level", 0) == 4;
  if (call[0].rank() == 0 || call[0].extent(-1) != depth)
    throw InputError("K is {}, and the input is {}", depth, to_string(call[0].type()));
  if (call.optional(4)) throw InputError("weights whose rows are shuffled by g_idx are unsupported");

  const Term scales = reshape(call[2], {columns, blocks}), zeros = call.optional(3);
  const bool has_real_zeros = zeros && is_float(zeros.dtype());
  const Quantization quantization = {
      scales, zeros && !has_real_zeros ? unpacked(zeros, {columns, blocks}, bits)
                                       : call.builder().scalar(static_cast<double>(middle), DType::UInt8)};
  const Term weights =
      dequantize_blocks(unpacked(call[1], {columns, blocks * block}, bits), quantization, 1, block);
  const Term x = blocks * block == depth ? call[0] : pad_axis(call[0], -1, 0, blocks * block - depth);
  const Term right = transpose(weights, {1, 0});
  Term y = is_coarse && x.rank() > 1
               ? call.builder().add(ops::MatMul{true}, {x, align(right, x.rank() - 2, x.rank())})
               : matmul(x, right);
  if (call.optional(5)) y = y + call[5];
  if (!has_real_zeros) return y;
  // What such a zero point adds is the same throughout its block.
  const Term offsets = (static_cast<double>(middle) - reshape(zeros, {columns, blocks})) * scales;
  return y + matmul(sum(reshape_axes(x, x.rank() - 1, x.rank(), {blocks, block}), {-1}, false),
                    transpose(offsets, {1, 0}));
}

/// Data of uint8 holds packed values, and the usual zero point is then the middle of their range.
Outputs convert_gather_blocks(const Call& call) {
  const int bits = bits_of(call);
  Term data = call[0], zeros = call.optional(3);
  const bool is_packed = !call.builder().has_four_bits(data);
  const int64_t axis = data.axis(call.integer("quantize_axis", 1));
  if (is_packed) {
    if (axis != data.rank() - 1 || !is_static(data.shape()) || call[2].rank() != data.rank() ||
        !is_static(call[2].shape()))
      throw InputError("packed bytes must have a fixed shape, and blocks along their last axis");
    Shape shape = data.shape();
    shape.back() *= 8 / bits;
    data = unpacked(data, shape, bits);
    if (zeros) zeros = unpacked(zeros, call[2].shape(), bits);
  }
  if (!zeros) zeros = call.builder().scalar(is_packed ? 1 << (bits - 1) : 0, data.dtype());
  return gather(dequantize_blocks(data, {call[2], zeros}, axis, count_of(call, "block_size", 128)), call[1],
                call.integer("gather_axis", 0));
}

}  // namespace

Operators block_operators() {
  return {{"com.microsoft.GatherBlockQuantized", convert_gather_blocks},
          {"com.microsoft.MatMulNBits", convert_matmul_bits,
           "Without g_idx. An accuracy_level of 4 lets the CPU round the activations to 8 bits"}};
}

}  // namespace tilewright::importers::onnx
