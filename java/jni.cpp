// The functions of org.tilewright.Native. The Java classes check every argument that is a pointer here.
#include <jni.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "runtime/c_api.h"

namespace {

template <typename Object>
Object* object_of(jlong handle) {
  return reinterpret_cast<Object*>(handle);  // NOLINT(performance-no-int-to-ptr): Java has no pointers.
}

tw_package* package_of(jlong handle) { return object_of<tw_package>(handle); }
tw_session* session_of(jlong handle) { return object_of<tw_session>(handle); }

std::string text_of(JNIEnv* java, jbyteArray bytes) {
  std::string text(bytes != nullptr ? java->GetArrayLength(bytes) : 0, '\0');
  if (bytes != nullptr)
    java->GetByteArrayRegion(bytes, 0, static_cast<jsize>(text.size()),
                             reinterpret_cast<jbyte*>(text.data()));
  return text;
}

jbyteArray bytes_of(JNIEnv* java, const std::string& text) {
  const auto size = static_cast<jsize>(text.size());
  jbyteArray bytes = java->NewByteArray(size);
  if (bytes != nullptr) java->SetByteArrayRegion(bytes, 0, size, reinterpret_cast<const jbyte*>(text.data()));
  return bytes;
}

std::string ended(const char* text) { return std::string(text) + '\0'; }

/// Puts the object that `create` makes into `handle`.
template <typename Object, typename Create>
jint create(JNIEnv* java, jlongArray handle, Create create) {
  Object* object = nullptr;
  const tw_status status = create(&object);
  const auto value = reinterpret_cast<jlong>(object);
  java->SetLongArrayRegion(handle, 0, 1, &value);
  return status;
}

template <auto kCount, auto kName>
jbyteArray names(JNIEnv* java, jlong handle) {
  std::string all;
  for (size_t index = 0; index < kCount(package_of(handle)); ++index) {
    const char* name = "";
    kName(package_of(handle), index, &name);
    all += ended(name);
  }
  return bytes_of(java, all);
}

tw_tensor port_of(jlong handle, bool is_input, size_t index) {
  tw_tensor port{.name = ""};
  (is_input ? tw_input_info : tw_output_info)(package_of(handle), index, &port);
  return port;
}

/// It owns the texts that its fields point to.
struct Options : tw_session_options {
  std::array<std::string, 3> texts;
};

const char* delegate_reason(jlong handle) {
  const char* reason = "";
  tw_delegate_is_used(object_of<TfLiteDelegate>(handle), &reason);
  return reason;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a type and a name.
#define NATIVE(result, name, ...)                                                                      \
  extern "C" JNIEXPORT result JNICALL Java_org_tilewright_Native_##name([[maybe_unused]] JNIEnv* java, \
                                                                        jclass __VA_OPT__(, ) __VA_ARGS__)

NATIVE(jbyteArray, lastError) { return bytes_of(java, tw_last_error()); }

NATIVE(jlong, address, jobject buffer) {
  return reinterpret_cast<jlong>(java->GetDirectBufferAddress(buffer));
}

NATIVE(jint, loadPackage, jbyteArray path, jlongArray handle) {
  return create<tw_package>(java, handle, [&](tw_package** package) {
    return tw_package_load(text_of(java, path).c_str(), package);
  });
}

NATIVE(jint, copyPackage, jobject contents, jlongArray handle) {
  return create<tw_package>(java, handle, [&](tw_package** package) {
    return tw_package_from_memory(java->GetDirectBufferAddress(contents),
                                  java->GetDirectBufferCapacity(contents), package);
  });
}

NATIVE(void, freePackage, jlong handle) { tw_package_free(package_of(handle)); }

NATIVE(jbyteArray, entries, jlong handle) { return names<tw_entry_count, tw_entry_name>(java, handle); }

NATIVE(jbyteArray, variants, jlong handle) { return names<tw_variant_count, tw_variant_name>(java, handle); }

NATIVE(jint, describeEntry, jlong handle, jbyteArray entry) {
  return tw_package_use_entry(package_of(handle), text_of(java, entry).c_str());
}

NATIVE(jbyteArray, portNames, jlong handle, jboolean inputs) {
  std::string all;
  for (size_t index = 0; index < (inputs != 0 ? tw_input_count : tw_output_count)(package_of(handle));
       ++index)
    all += ended(port_of(handle, inputs != 0, index).name);
  return bytes_of(java, all);
}

NATIVE(jlongArray, portType, jlong handle, jboolean inputs, jint index) {
  const tw_tensor port = port_of(handle, inputs != 0, index);
  std::vector<jlong> fields(1 + 2 * port.rank, port.dtype);
  (inputs != 0 ? tw_input_range : tw_output_range)(package_of(handle), index, fields.data() + 1,
                                                   fields.data() + 1 + port.rank);
  const auto size = static_cast<jsize>(fields.size());
  jlongArray result = java->NewLongArray(size);
  if (result != nullptr) java->SetLongArrayRegion(result, 0, size, fields.data());
  return result;
}

NATIVE(jlong, createOptions, jint threads, jbyteArray device, jbyteArray cache_folder, jdouble max_kernel_ms,
       jlong seed, jbyteArray variant) {
  auto* const options = new Options();
  options->size = sizeof(tw_session_options);
  options->threads = threads;
  options->max_kernel_ms = max_kernel_ms;
  options->seed = seed;
  options->texts = {text_of(java, device), text_of(java, cache_folder), text_of(java, variant)};
  options->device = options->texts[0].c_str();
  if (cache_folder != nullptr) options->cache_folder = options->texts[1].c_str();
  options->variant = options->texts[2].c_str();
  return reinterpret_cast<jlong>(options);
}

NATIVE(void, freeOptions, jlong options) { delete object_of<Options>(options); }

NATIVE(jint, createSession, jlong package, jlong options, jlongArray handle) {
  return create<tw_session>(java, handle, [&](tw_session** session) {
    return tw_session_create(package_of(package), object_of<Options>(options), session);
  });
}

NATIVE(void, freeSession, jlong handle) { tw_session_free(session_of(handle)); }

NATIVE(jbyteArray, choice, jlong handle) {
  const tw_session* const session = session_of(handle);
  std::string all = ended(tw_session_variant(session)) + ended(tw_session_variant_reason(session));
  for (size_t index = 0; index < tw_session_passed_over_count(session); ++index) {
    const char *variant = "", *reason = "";
    tw_session_passed_over(session, index, &variant, &reason);
    all += ended(variant) + ended(reason);
  }
  return bytes_of(java, all);
}

NATIVE(jint, useEntry, jlong handle, jbyteArray entry) {
  return tw_session_use_entry(session_of(handle), text_of(java, entry).c_str());
}

NATIVE(jint, reset, jlong handle) { return tw_session_reset(session_of(handle)); }

NATIVE(jint, bind, jlong handle, jbyteArray name, jobject buffer) {
  return tw_session_bind(session_of(handle), text_of(java, name).c_str(),
                         java->GetDirectBufferAddress(buffer), java->GetDirectBufferCapacity(buffer));
}

NATIVE(jint, setShape, jlong handle, jbyteArray name, jlongArray shape) {
  std::vector<jlong> extents(java->GetArrayLength(shape));
  java->GetLongArrayRegion(shape, 0, static_cast<jsize>(extents.size()), extents.data());
  return tw_session_set_shape(session_of(handle), text_of(java, name).c_str(), extents.data(),
                              extents.size());
}

NATIVE(jint, unbind, jlong handle, jbyteArray name) {
  return tw_session_unbind(session_of(handle), text_of(java, name).c_str());
}

NATIVE(jint, run, jlong handle) { return tw_session_run(session_of(handle)); }

NATIVE(jint, outputShape, jlong handle, jbyteArray name, jlongArray shape) {
  tw_tensor output{};
  const tw_status status = tw_session_output(session_of(handle), text_of(java, name).c_str(), &output);
  if (output.rank > 0) java->SetLongArrayRegion(shape, 0, static_cast<jsize>(output.rank), output.shape);
  return status;
}

NATIVE(jint, copyOutput, jlong handle, jbyteArray name, jobject buffer) {
  tw_tensor output{};
  const tw_status status = tw_session_output(session_of(handle), text_of(java, name).c_str(), &output);
  const size_t bytes = std::min<size_t>(output.bytes, java->GetDirectBufferCapacity(buffer));
  if (bytes > 0) std::memcpy(java->GetDirectBufferAddress(buffer), output.data, bytes);
  return status;
}

NATIVE(jlong, createDelegate, jbyteArray path, jlong options) {
  return reinterpret_cast<jlong>(
      tw_delegate_create(text_of(java, path).c_str(), object_of<Options>(options)));
}

NATIVE(void, freeDelegate, jlong handle) { tw_delegate_free(object_of<TfLiteDelegate>(handle)); }

NATIVE(jboolean, delegateIsUsed, jlong handle) {
  return tw_delegate_is_used(object_of<TfLiteDelegate>(handle), nullptr);
}

NATIVE(jbyteArray, delegateReason, jlong handle) { return bytes_of(java, delegate_reason(handle)); }
