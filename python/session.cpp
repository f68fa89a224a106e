// Running a package.
#include <algorithm>

#include "ops/live_sizes.hpp"
#include "python/bindings.hpp"
#include "python/options.hpp"
#include "runtime/profiles.hpp"

namespace tilewright::python {
namespace {

using nb::literals::operator""_a;
using MaybePath = std::optional<std::filesystem::path>;

/// A Session that keeps its bound arrays alive.
class BoundSession {
 public:
  BoundSession(const Package& package, const SessionOptions& options) : session_(package, options) {}

  TensorMap run(const Arrays& arrays, const std::optional<std::string>& entry) {
    const TensorMap inputs = to_tensors(arrays);
    const nb::gil_scoped_release unlocked;
    return session_.run(inputs, entry.value_or(""));
  }

  const VariantChoice& choice() const { return session_.choice(); }

  void reset() {
    const nb::gil_scoped_release unlocked;
    session_.reset();
  }

  void bind(const std::string& name, const nb::object& array) {
    const std::span<std::byte> memory = writable_bytes(array);
    Tensor owner = to_tensor(array);
    bool has_range = false;
    for (const auto* ports : {&session_.package().inputs, &session_.package().outputs}) {
      const auto port = std::ranges::find(*ports, name, &NamedView::name);
      if (port == ports->end()) continue;
      const TensorType& type = port->view.type;
      if (type.live.empty() ? type != owner.type() : type.dtype != owner.dtype())
        throw InputError("\"{}\" is {}, got {}", name, to_string(type), to_string(owner.type()));
      has_range = has_range || (ports == &session_.package().inputs && !type.live.empty());
      if (has_range) SizeReader().read(fmt::format("input \"{}\"", name), type, owner.type());
    }
    if (owner.bytes().data() != memory.data()) throw InputError("the array for \"{}\" is not aligned", name);
    session_.bind(name, memory);
    if (has_range) session_.set_shape(name, owner.shape());
    bound_[name] = std::move(owner);
  }

  void unbind(const std::string& name) {
    session_.unbind(name);
    bound_.erase(name);
  }

 private:
  TensorMap bound_;
  Session session_;
};

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<BoundSession>(module, "Session", "Runs a package. Calls from several threads take turns.")
      .def(
          "__init__",
          [](BoundSession* session, const Package& package, uint16_t threads, const DeviceSelector& device,
             uint64_t seed, const std::optional<std::string>& variant, const MaybePath& simulate,
             const MaybePath& cache_folder) {
            const SessionOptions options{
                .threads = threads,
                .device = selector_text(device),
                .simulate = simulate ? std::optional(find_profile(*simulate)) : std::nullopt,
                .cache_folder = cache_folder,
                .reporter = python_reporter(),
                .seed = seed,
                .variant = variant.value_or("")};
            const nb::gil_scoped_release unlocked;
            new (session) BoundSession(package, options);
          },
          "package"_a, nb::kw_only(), "threads"_a = 0, "device"_a = "", "seed"_a = 0,
          "variant"_a = nb::none(), "simulate"_a = nb::none(), "cache_folder"_a = nb::none())
      .def_prop_ro(
          "variant", [](const BoundSession& session) { return session.choice().name; },
          "The variant that runs. It is empty without variants or a self-test.")
      .def_prop_ro("variant_reason", [](const BoundSession& session) { return session.choice().reason; })
      .def_prop_ro(
          "passed_over",
          [](const BoundSession& session) {
            std::map<std::string, std::string> reasons;
            for (const auto& [name, reason] : session.choice().passed_over) reasons[name] = reason;
            return reasons;
          },
          "Why it runs none of these variants, by their names.")
      .def("run", &BoundSession::run, "inputs"_a = nb::dict(), nb::kw_only(), "entry"_a = nb::none(),
           "Takes every input that is not bound, by name. `entry` names an entry point.")
      .def("reset", &BoundSession::reset, "Returns the states, and the random numbers, to their start.")
      .def("bind", &BoundSession::bind, "name"_a, "array"_a,
           "From now on each run reads this input from, or writes this output to, the array itself.")
      .def("unbind", &BoundSession::unbind, "name"_a);
}

}  // namespace tilewright::python
