// The user's mistakes, the device's failures and our own bugs are different types.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tilewright {

class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A bad model, file, option or input tensor. The command line exits with 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A driver, device or connection failed. The command line exits with 3.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// A broken invariant: a bug in Tilewright.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilewright
