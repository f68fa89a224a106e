#include "ir/kernel.hpp"

namespace tilewright::ir {

std::string buffer_name(int buffer) { return "buffer" + std::to_string(buffer); }

Halide::Func named_function(const std::string& name) {
  return Halide::Func(Halide::Internal::Function(name));
}

Expr with_prefetch(const Expr& value, const Expr& element) {
  const auto* conversion = element.as<Halide::Internal::Cast>();
  return Halide::Internal::Call::make(value.type(), kPrefetchCall,
                                      {value, conversion != nullptr ? conversion->value : element},
                                      Halide::Internal::Call::PureExtern);
}

}  // namespace tilewright::ir
