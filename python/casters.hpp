// How tensors, dtypes and progress cross between C++ and Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/progress.hpp"
#include "core/tensor.hpp"

namespace tilewright::python {

namespace nb = nanobind;

/// Shares the memory of a dense NumPy or DLPack array on the host, and copies anything else that NumPy takes.
Tensor to_tensor(nb::handle array);
/// An error names the array that caused it.
TensorMap to_tensors(const std::map<std::string, nb::object>& arrays);
/// The array's own bytes. It must be dense, writable and on the host.
std::span<std::byte> writable_bytes(nb::handle array);

/// A NumPy array over the tensor's memory.
nb::object to_array(const Tensor& tensor);

/// Takes whatever `numpy.dtype` does.
DType to_dtype(nb::handle dtype);

/// For calls that release the GIL. It shows progress on a terminal, logs notes, and lets Ctrl-C cancel.
Reporter python_reporter();

}  // namespace tilewright::python

namespace nanobind::detail {

/// Results only. Arguments go through `to_tensor`, whose errors say more than a failed overload does.
template <>
struct type_caster<tilewright::Tensor> {
  NB_TYPE_CASTER(tilewright::Tensor, const_name("numpy.ndarray"))

  static handle from_cpp(const tilewright::Tensor& tensor, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return tilewright::python::to_array(tensor).release();
  }
};

}  // namespace nanobind::detail
