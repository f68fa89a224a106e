// The builder's terms as Python holds them.
#pragma once

#include "core/error.hpp"
#include "python/casters.hpp"
#include "relay_lite/import/import.hpp"

namespace tilewright::python {

/// A Term that keeps its builder alive.
struct OwnedTerm {
  build::Term term;
  nb::object builder;
};

inline OwnedTerm own(build::Term term) { return {term, nb::find(term.builder())}; }

/// Terms of different builders cannot meet.
inline build::Term beside(const OwnedTerm& first, const OwnedTerm& other) {
  if (!first.builder.is(other.builder)) throw InputError("the operands belong to different graph builders");
  return other.term;
}

/// Calls `function(*inputs, **attributes)`, which must outlive the converter, with the GIL held.
OperatorConverter python_converter(nb::handle function);

}  // namespace tilewright::python
