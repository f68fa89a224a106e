#include "python/casters.hpp"

#include <nanobind/ndarray.h>

#include "core/error.hpp"

namespace tilewright::python {
namespace {

using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const Code code = dtype == DType::Bool ? Code::Bool
                    : is_float(dtype)    ? Code::Float
                    : is_signed(dtype)   ? Code::Int
                                         : Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<Tensor> share(nb::handle object) {
  HostArray array;
  if (!nb::try_cast(object, array, /*convert=*/false)) return std::nullopt;
  for (int index = 0; index <= static_cast<int>(DType::Float64); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (dlpack_dtype(dtype) != array.dtype()) continue;
    if (reinterpret_cast<uintptr_t>(array.data()) % size_of(dtype) != 0) break;
    // Nothing writes to an input.
    auto* data = static_cast<std::byte*>(const_cast<void*>(array.data()));
    return Tensor({dtype, {array.shape_ptr(), array.shape_ptr() + array.ndim()}},
                  std::shared_ptr<std::byte>(std::make_shared<HostArray>(array), data));
  }
  return std::nullopt;
}

}  // namespace

Tensor to_tensor(nb::handle array) {
  if (std::optional<Tensor> tensor = share(array)) return *tensor;
  using nb::literals::operator""_a;
  const nb::object values = nb::module_::import_("numpy").attr("asarray")(array);
  const DType dtype = to_dtype(values.attr("dtype"));
  return share(values.attr("astype")(to_string(dtype), "order"_a = "C")).value();
}

TensorMap to_tensors(const std::map<std::string, nb::object>& arrays) {
  TensorMap tensors;
  for (const auto& [name, array] : arrays) {
    try {
      tensors.emplace(name, to_tensor(array));
    } catch (const InputError& error) {
      throw InputError("\"{}\": {}", name, error.what());
    }
  }
  return tensors;
}

std::span<std::byte> writable_bytes(nb::handle array) {
  nb::ndarray<nb::c_contig, nb::device::cpu> view;
  if (!nb::try_cast(array, view, /*convert=*/false)) {
    throw InputError("only a writable, C-contiguous array in host memory can be bound");
  }
  return {static_cast<std::byte*>(view.data()), view.nbytes()};
}

nb::object to_array(const Tensor& tensor) {
  auto kept = std::make_unique<Tensor>(tensor);
  const nb::capsule owner(kept.get(), [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  std::byte* data = kept.release()->bytes().data();
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr,
                                dlpack_dtype(tensor.dtype()))
      .cast();
}

DType to_dtype(nb::handle dtype) {
  const auto name = nb::cast<std::string>(nb::module_::import_("numpy").attr("dtype")(dtype).attr("name"));
  const std::optional<DType> parsed = parse_dtype(name);
  if (!parsed) throw InputError("{} is not supported: use bool, an integer type, or float16, 32 or 64", name);
  return *parsed;
}

Reporter python_reporter() {
  const auto call = [](const char* function, const auto&... arguments) {
    const nb::gil_scoped_acquire lock;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    nb::module_::import_("tilewright._progress").attr(function)(arguments...);
  };
  return {
      [call](std::string_view activity, int64_t done, int64_t total) { call("show", activity, done, total); },
      [call](std::string_view message) { call("note", message); }};
}

}  // namespace tilewright::python
