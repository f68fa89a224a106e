#include "runtime/c_api.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/error.hpp"
#include "runtime/package_file.hpp"
#include "runtime/session.hpp"

namespace tw = tilewright;

static_assert(TW_FLOAT64 == static_cast<int>(tw::DType::Float64));

struct tw_package {
  tw::Package value;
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

tw_tensor describe_port(const std::vector<tw::NamedView>& ports, size_t index) {
  if (index >= ports.size()) throw tw::InputError("expected an index below {}, got {}", ports.size(), index);
  return describe(ports[index].name, ports[index].view.type, nullptr);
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
                             .max_launches_in_flight = known.max_launches_in_flight};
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

size_t tw_input_count(const tw_package* package) {
  return package != nullptr ? package->value.inputs.size() : 0;
}

size_t tw_output_count(const tw_package* package) {
  return package != nullptr ? package->value.outputs.size() : 0;
}

tw_status tw_input_info(const tw_package* package, size_t index, tw_tensor* info) {
  return guarded(
      [&] { *given(info, "info") = describe_port(given(package, "package")->value.inputs, index); });
}

tw_status tw_output_info(const tw_package* package, size_t index, tw_tensor* info) {
  return guarded(
      [&] { *given(info, "info") = describe_port(given(package, "package")->value.outputs, index); });
}

tw_status tw_session_create(const tw_package* package, const tw_session_options* options,
                            tw_session** session) {
  return guarded([&] {
    *given(session, "session") = nullptr;
    *session = new tw_session{tw::Session(given(package, "package")->value, convert(options))};
  });
}

void tw_session_free(tw_session* session) { delete session; }

tw_status tw_session_bind(tw_session* session, const char* name, void* data, size_t bytes) {
  return guarded([&] {
    auto* const start = static_cast<std::byte*>(bytes > 0 ? given(data, "data") : data);
    given(session, "session")->value.bind(given(name, "name"), {start, bytes});
  });
}

tw_status tw_session_bind_opencl(tw_session* session, const char* name, void* memory) {
  return guarded([&] { given(session, "session")->value.bind_opencl(given(name, "name"), memory); });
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
