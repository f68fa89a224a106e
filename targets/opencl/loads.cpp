// The part of ExpressionPrinter that finds where an element lies, and prints loads.
#include <fmt/format.h>

#include "ir/intrinsics.hpp"
#include "targets/opencl/expressions.hpp"
#include "targets/opencl/passes.hpp"

namespace tilewright::targets {

using namespace Halide::Internal;

Term ExpressionPrinter::declare_cursor(const std::string& name, const Call& cursor) {
  const std::string& buffer = cursor.args[0].as<StringImm>()->value;
  const Cursor declared{source_.new_name(buffer.empty() ? "x" : "p"), as_const_int(cursor.args[2]).value()};
  std::string type = "int", start = print(cursor.args[1]).text;
  if (!buffer.empty()) {
    Array& pointer = arrays[name] = arrays.at(buffer);
    type =
        fmt::format("__global {}{}*", pointer.writable ? "" : "const ", source_.storage_name(pointer.type));
    if (start == "0") {
      start = pointer.name;
    } else if (source_.keeps_loops()) {
      // Mesa would add each later offset to a plain pointer's index, and scale the sum again in 64 bits.
      source_.require(
          "#define AT(array, index) (__global void*)((__global char*)(array) + sizeof(*(array)) * (index))");
      start = fmt::format("AT({}, {})", pointer.name, bare(start));
    } else {
      start = operation(pointer.name, "+", start);
    }
    pointer.name = declared.name;
  }
  source_.line(fmt::format("{} {} = {};", type, declared.name, bare(start)));
  if (declared.step != 0) cursors.push_back(declared);
  return {cursor.type, declared.name};
}

Place ExpressionPrinter::texel_place(const Array& image, const Expr& address) {
  const auto* repeated = address.as<Broadcast>();
  const auto* call = (repeated != nullptr ? repeated->value : address).as<Call>();
  if (call == nullptr || (call->name != ir::kTexelAddressCall && call->name != kWholeTexelCall))
    refuse(address);
  const std::vector<Expr>& parts = call->args;
  const bool may_miss = !is_const_one(parts[call->name == kWholeTexelCall ? 2 : 3]);
  if (call->name == kWholeTexelCall)
    return {image, 4, true, true, {}, print(parts[0]), print(parts[1]), {}, may_miss};
  const Term row = source_.hold(print(parts[2])), texel = source_.hold(print(parts[0] >> 2));
  const auto* lanes = parts[1].as<Ramp>();
  const Expr first = lanes != nullptr && is_const_one(lanes->stride) ? lanes->base : parts[1];
  return {image,
          address.type().lanes(),
          false,
          false,
          print(parts[1]),
          texel,
          row,
          repeated != nullptr ? std::nullopt : as_const_int(first),
          may_miss};
}

Term ExpressionPrinter::block_read(const Load& first) {
  const Place from = place(first.name, first.index, {});
  return source_.declare(
      first.type,
      fmt::format("as_{}(intel_sub_group_block_read((const __global uint*){}))",
                  source_.type_name(first.type),
                  from.constant == 0 ? from.array.name : operation(from.array.name, "+", from.index.text)));
}

Place ExpressionPrinter::place(const std::string& array, const Expr& index,
                               const ModulusRemainder& alignment) {
  if (arrays.at(array).space == Space::Image) return texel_place(arrays.at(array), index);
  const int lanes = index.type().lanes();
  const auto* ramp = index.as<Ramp>();
  const bool dense = lanes == 1 || (ramp != nullptr && is_const_one(ramp->stride));
  Expr first = ramp != nullptr ? ramp->base : index;
  const auto* offset = first.as<Add>();
  const auto* cursor = (offset != nullptr ? offset->a : first).as<Variable>();
  const bool has_cursor = cursor != nullptr && arrays.contains(cursor->name);
  Place result{arrays.at(has_cursor ? cursor->name : array), lanes, dense,
               dense && alignment.modulus % lanes == 0 && alignment.remainder % lanes == 0};
  if (has_cursor) first = offset != nullptr ? Expr(offset->b) : Expr(0);
  if (dense) result.constant = as_const_int(first);
  result.index = print(ramp != nullptr && !dense ? Ramp::make(first, ramp->stride, lanes) : first);
  return result;
}

Term ExpressionPrinter::load(const Load& access) {
  const Place from = place(access.name, access.index, access.alignment);
  if (is_const_one(access.predicate)) return read(source_, from);
  const Term predicate = print(access.predicate);
  Term result{access.type};
  for (int lane = 0; lane < from.lanes; ++lane) {
    result.lanes.push_back(fmt::format("({} ? {} : ({})0)", predicate.lane(lane),
                                       read_lane(source_, from, lane),
                                       source_.type_name(access.type.element_of())));
  }
  return from.lanes == 1 ? Term{access.type, result.lanes[0]} : result;
}

}  // namespace tilewright::targets
