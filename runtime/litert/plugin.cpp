// What LiteRT's `load_delegate`, and its tools' --external_delegate_path, look for in a library.
#include <charconv>
#include <cstring>

#include "core/error.hpp"
#include "runtime/litert/delegate.hpp"

namespace tilewright::litert {
namespace {

int whole_number(const std::string& key, const char* text) {
  int number = 0;
  const char* const end = text + std::strlen(text);
  if (const auto parsed = std::from_chars(text, end, number);
      parsed.ec != std::errc() || parsed.ptr != end || number < 0)
    throw InputError("the delegate's option {} is a whole number, got \"{}\"", key, text);
  return number;
}

Delegate* create(char** keys, char** values, size_t count) {
  std::string package;
  SessionOptions options;
  for (size_t index = 0; index < count; ++index) {
    const std::string key = keys[index];
    if (key == "package") {
      package = values[index];
    } else if (key == "threads") {
      options.threads = whole_number(key, values[index]);
    } else if (key == "max_kernel_ms") {
      options.max_kernel_ms = whole_number(key, values[index]);
    } else if (key == "device") {
      options.device = values[index];
    } else if (key == "variant") {
      options.variant = values[index];
    } else if (key == "cache_folder") {
      options.cache_folder = values[index];
    } else {
      throw InputError(
          "the delegate has no option \"{}\"; expected package, threads, max_kernel_ms, device, variant or "
          "cache_folder",
          key);
    }
  }
  if (package.empty())
    throw InputError("the delegate needs the option package, with the path of a .twp file");
  return new Delegate(package, options);
}

}  // namespace

extern "C" DelegateRecord* tflite_plugin_create_delegate(char** keys, char** values, size_t count,
                                                         void (*report_error)(const char*)) {
  try {
    return create(keys, values, count)->record();
  } catch (const std::exception& error) {
    if (report_error != nullptr) report_error(error.what());
    return nullptr;
  }
}

extern "C" void tflite_plugin_destroy_delegate(DelegateRecord* record) {
  if (record != nullptr) delete &Delegate::of(record);
}

}  // namespace tilewright::litert
