#include "runtime/c_api.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/error.hpp"
#include "runtime/litert/delegate.hpp"
#include "runtime/package_file.hpp"
#include "runtime/session.hpp"

namespace tw = tilewright;

static_assert(TW_FLOAT64 == static_cast<int>(tw::DType::Float64));

struct tw_package {
  tw::Package value;
  const tw::Entry* entry = &value;
};

struct tw_session {
  tw::Session value;
  std::mutex mutex;
  /// Read when first asked for after a run.
  std::optional<tw::TensorMap> outputs;
  bool has_run = false;
};

namespace {

thread_local std::string last_error;

/// No exception may reach a C caller.
template <typename Function>
tw_status guarded(Function function) {
  const auto fail = [](tw_status status, const char* message) {
    last_error = message;
    return status;
  };
  try {
    function();
    return TW_OK;
  } catch (const tw::InputError& error) {
    return fail(TW_BAD_INPUT, error.what());
  } catch (const tw::DeviceError& error) {
    return fail(TW_DEVICE_FAILURE, error.what());
  } catch (const std::bad_alloc&) {
    return fail(TW_DEVICE_FAILURE, "out of memory");
  } catch (const std::exception& error) {
    return fail(TW_INTERNAL_ERROR, error.what());
  }
}

template <typename T>
T* given(T* pointer, const char* name) {
  if (pointer == nullptr) throw tw::InputError("the argument `{}` is null", name);
  return pointer;
}

tw_tensor describe(const std::string& name, const tw::TensorType& type, const void* data) {
  const auto bytes = static_cast<size_t>(tw::is_static(type.shape) ? type.bytes() : 0);
  return {name.c_str(), static_cast<tw_dtype>(type.dtype), type.shape.size(), type.shape.data(), bytes, data};
}

template <typename Item>
const Item& item_at(const std::vector<Item>& items, size_t index) {
  if (index >= items.size()) throw tw::InputError("expected an index below {}, got {}", items.size(), index);
  return items[index];
}

tw_tensor describe_port(const std::vector<tw::NamedView>& ports, size_t index) {
  const tw::NamedView& port = item_at(ports, index);
  return describe(port.name, port.view.type, nullptr);
}

void describe_range(const tw::TensorType& type, int64_t* least, int64_t* most) {
  for (int axis = 0; axis < type.rank(); ++axis) {
    const tw::Size size = type.size(axis);
    given(least, "least")[axis] = size.is_known() ? std::max<int64_t>(size.least(), 0) : 0;
    given(most, "most")[axis] = size.is_known() ? size.most() : -1;
  }
}

tw::SessionOptions convert(const tw_session_options* from) {
  if (from == nullptr) return {};
  if (from->size < sizeof(from->size))
    throw tw::InputError("set the options' `size` to sizeof(tw_session_options)");
  tw_session_options known{};
  std::memcpy(&known, from, std::min(from->size, sizeof(known)));
  tw::SessionOptions options{.threads = known.threads,
                             .device = known.device != nullptr ? known.device : "",
                             .opencl_context = known.opencl_context,
                             .opencl_queue = known.opencl_queue,
                             .max_kernel_ms = known.max_kernel_ms,
                             .max_launches_in_flight = known.max_launches_in_flight,
                             .seed = known.seed,
                             .variant = known.variant != nullptr ? known.variant : ""};
  if (known.cache_folder != nullptr) options.cache_folder = known.cache_folder;
  return options;
}

}  // namespace

const char* tw_last_error() { return last_error.c_str(); }

tw_status tw_package_load(const char* path, tw_package** package) {
  return guarded([&] {
    *given(package, "package") = nullptr;
    *package = new tw_package{tw::load_package(given(path, "path"))};
  });
}

tw_status tw_package_from_memory(const void* data, size_t bytes, tw_package** package) {
  return guarded([&] {
    *given(package, "package") = nullptr;
    *package =
        new tw_package{tw::package_from_bytes({static_cast<const std::byte*>(given(data, "data")), bytes})};
  });
}

void tw_package_free(tw_package* package) { delete package; }

size_t tw_variant_count(const tw_package* package) {
  return package != nullptr && !package->value.variant_name.empty() ? 1 + package->value.other_variants.size()
                                                                    : 0;
}

tw_status tw_variant_name(const tw_package* package, size_t index, const char** name) {
  return guarded([&] {
    std::vector<const tw::Package*> variants = tw::variants_of(given(package, "package")->value);
    variants.resize(tw_variant_count(package));
    *given(name, "name") = item_at(variants, index)->variant_name.c_str();
  });
}

size_t tw_entry_count(const tw_package* package) {
  return package != nullptr ? 1 + package->value.other_entries.size() : 0;
}

tw_status tw_entry_name(const tw_package* package, size_t index, const char** name) {
  return guarded([&] {
    *given(name, "name") =
        item_at(tw::entries_of(given(package, "package")->value), index)->origin.entry.c_str();
  });
}

tw_status tw_package_use_entry(tw_package* package, const char* entry) {
  return guarded([&] {
    const tw::Package& value = given(package, "package")->value;
    package->entry = tw::entries_of(value)[tw::entry_position(value, given(entry, "entry"))];
  });
}

size_t tw_input_count(const tw_package* package) {
  return package != nullptr ? package->entry->inputs.size() : 0;
}

size_t tw_output_count(const tw_package* package) {
  return package != nullptr ? package->entry->outputs.size() : 0;
}

tw_status tw_input_info(const tw_package* package, size_t index, tw_tensor* info) {
  return guarded(
      [&] { *given(info, "info") = describe_port(given(package, "package")->entry->inputs, index); });
}

tw_status tw_output_info(const tw_package* package, size_t index, tw_tensor* info) {
  return guarded(
      [&] { *given(info, "info") = describe_port(given(package, "package")->entry->outputs, index); });
}

tw_status tw_input_range(const tw_package* package, size_t index, int64_t* least, int64_t* most) {
  return guarded([&] {
    describe_range(item_at(given(package, "package")->entry->inputs, index).view.type, least, most);
  });
}

tw_status tw_output_range(const tw_package* package, size_t index, int64_t* least, int64_t* most) {
  return guarded([&] {
    describe_range(item_at(given(package, "package")->entry->outputs, index).view.type, least, most);
  });
}

tw_status tw_session_create(const tw_package* package, const tw_session_options* options,
                            tw_session** session) {
  return guarded([&] {
    *given(session, "session") = nullptr;
    *session = new tw_session{tw::Session(given(package, "package")->value, convert(options))};
  });
}

void tw_session_free(tw_session* session) { delete session; }

const char* tw_session_variant(const tw_session* session) {
  return session != nullptr ? session->value.choice().name.c_str() : "";
}

const char* tw_session_variant_reason(const tw_session* session) {
  return session != nullptr ? session->value.choice().reason.c_str() : "";
}

size_t tw_session_passed_over_count(const tw_session* session) {
  return session != nullptr ? session->value.choice().passed_over.size() : 0;
}

tw_status tw_session_passed_over(const tw_session* session, size_t index, const char** variant,
                                 const char** reason) {
  return guarded([&] {
    const auto& other = item_at(given(session, "session")->value.choice().passed_over, index);
    *given(variant, "variant") = other.name.c_str();
    *given(reason, "reason") = other.reason.c_str();
  });
}

tw_status tw_session_bind(tw_session* session, const char* name, void* data, size_t bytes) {
  return guarded([&] {
    auto* const start = static_cast<std::byte*>(bytes > 0 ? given(data, "data") : data);
    given(session, "session")->value.bind(given(name, "name"), {start, bytes});
  });
}

tw_status tw_session_bind_opencl(tw_session* session, const char* name, void* memory) {
  return guarded([&] { given(session, "session")->value.bind_opencl(given(name, "name"), memory); });
}

tw_status tw_session_use_entry(tw_session* session, const char* entry) {
  return guarded([&] { given(session, "session")->value.use_entry(given(entry, "entry")); });
}

tw_status tw_session_reset(tw_session* session) {
  return guarded([&] { given(session, "session")->value.reset(); });
}

tw_status tw_session_set_shape(tw_session* session, const char* name, const int64_t* shape, size_t rank) {
  return guarded([&] {
    if (rank > 0) given(shape, "shape");
    given(session, "session")->value.set_shape(given(name, "name"), tw::Shape(shape, shape + rank));
  });
}

tw_status tw_session_unbind(tw_session* session, const char* name) {
  return guarded([&] { given(session, "session")->value.unbind(given(name, "name")); });
}

void* tw_session_opencl_context(const tw_session* session) {
  return session != nullptr ? session->value.opencl_context() : nullptr;
}

tw_status tw_session_run(tw_session* session) {
  return guarded([&] {
    const std::scoped_lock lock(given(session, "session")->mutex);
    session->outputs.reset();
    session->has_run = false;
    session->value.execute();
    session->has_run = true;
  });
}

tw_status tw_session_output(tw_session* session, const char* name, tw_tensor* output) {
  return guarded([&] {
    const std::scoped_lock lock(given(session, "session")->mutex);
    if (!session->has_run) throw tw::InputError("there are no outputs until tw_session_run has succeeded");
    if (!session->outputs) session->outputs = session->value.outputs();
    const auto found = session->outputs->find(given(name, "name"));
    if (found == session->outputs->end()) throw tw::InputError("the model has no output \"{}\"", name);
    *given(output, "output") = describe(found->first, found->second.type(), found->second.bytes().data());
  });
}

TfLiteDelegate* tw_delegate_create(const char* package_path, const tw_session_options* options) {
  void* record = nullptr;
  guarded([&] {
    record = (new tw::litert::Delegate(given(package_path, "package_path"), convert(options)))->record();
  });
  return static_cast<TfLiteDelegate*>(record);
}

void tw_delegate_free(TfLiteDelegate* delegate) {
  if (delegate != nullptr) delete &tw::litert::Delegate::of(delegate);
}

int tw_delegate_is_used(TfLiteDelegate* delegate, const char** reason) {
  thread_local tw::litert::Delegate::Report report;
  report = {};
  guarded([&] { report = tw::litert::Delegate::of(given(delegate, "delegate")).report(); });
  if (reason != nullptr) *reason = report.text.c_str();
  return report.is_used ? 1 : 0;
}
