// As much of LiteRT's C interface for delegates as ours uses. Its binaries come without headers, and it only
// ever adds fields at the end of these.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tilewright::litert {

enum class Status : int { Ok = 0, Error = 1 };

/// TfLiteIntArray. Its values follow it, and LiteRT frees it with `free`.
struct IntArray {
  int size;

  std::span<const int> values() const { return {&size + 1, static_cast<size_t>(size)}; }
};

/// TfLiteTensor.
struct TensorRecord {
  static constexpr int kDynamic = 4;

  int type;
  void* data;
  IntArray* dims;
  float scale;
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  const void* allocation;
  const char* name;
  std::array<void*, 6> rest;
};

/// The start of TfLiteNode.
struct NodeRecord {
  IntArray *inputs, *outputs, *intermediates, *temporaries;
  void* user_data;
};

struct Context;

/// TfLiteRegistration. It is passed by value, so it has room for the fields of later releases.
struct Registration {
  static constexpr int32_t kDelegateCode = 51;

  void* (*init)(Context*, const char* parameters, size_t);
  void (*free)(Context*, void* user_data);
  Status (*prepare)(Context*, NodeRecord*);
  Status (*invoke)(Context*, NodeRecord*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  std::array<void*, 16> later;
};

/// TfLiteDelegate.
struct DelegateRecord {
  static constexpr int64_t kAllowsDynamicTensors = 1;

  void* data;
  Status (*prepare)(Context*, DelegateRecord*);
  std::array<void*, 3> buffer_functions;
  int64_t flags;
  std::array<void*, 8> later;
};

/// The start of TfLiteDelegateParams, which `init` is given.
struct DelegateParameters {
  DelegateRecord* delegate;
};

/// The start of TfLiteContext.
struct Context {
  size_t tensor_count;
  Status (*get_execution_plan)(Context*, IntArray** plan);
  TensorRecord* tensors;
  void* implementation;
  Status (*resize_tensor)(Context*, TensorRecord*, IntArray* dims);
  void (*report_error)(Context*, const char* format, ...);
  void* add_tensors;
  Status (*get_node)(Context*, int index, NodeRecord**, Registration**);
  Status (*replace_nodes)(Context*, Registration, const IntArray* nodes, DelegateRecord*);
};

}  // namespace tilewright::litert
