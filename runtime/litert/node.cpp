#include "runtime/litert/node.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "core/error.hpp"
#include "ops/live_sizes.hpp"

namespace tilewright::litert {
namespace {

Shape shape_of(const TensorRecord& tensor) {
  return tensor.dims == nullptr ? Shape() : Shape(tensor.dims->values().begin(), tensor.dims->values().end());
}

void resize(Context& context, TensorRecord& tensor, const Shape& shape) {
  auto* const words = static_cast<int*>(std::malloc((shape.size() + 1) * sizeof(int)));
  if (words == nullptr) throw std::bad_alloc();
  words[0] = static_cast<int>(shape.size());
  std::ranges::copy(shape, words + 1);
  if (context.resize_tensor(&context, &tensor, reinterpret_cast<IntArray*>(words)) != Status::Ok)
    throw DeviceError("LiteRT cannot give an output the shape {}", to_string(shape));
}

void expect_bytes(const std::string& name, const TensorRecord& tensor, const TensorType& type) {
  if (static_cast<int64_t>(tensor.bytes) != type.bytes() || (tensor.data == nullptr && tensor.bytes > 0))
    throw InputError("\"{}\" is {}, but LiteRT has {} bytes for it", name, to_string(type), tensor.bytes);
}

/// No exception may reach LiteRT.
template <typename Method>
Status guarded(Context* context, const NodeRecord* node, Method method) {
  try {
    if (node->user_data == nullptr) throw InternalError("LiteRT has split the model into several parts");
    (static_cast<SessionNode*>(node->user_data)->*method)(*context, *node);
    return Status::Ok;
  } catch (const std::exception& error) {
    context->report_error(context, "Tilewright: %s", error.what());
    return Status::Error;
  }
}

}  // namespace

Registration SessionNode::registration() {
  return {.free = [](Context*, void* own) { delete static_cast<SessionNode*>(own); },
          .prepare = [](Context* context,
                        NodeRecord* node) { return guarded(context, node, &SessionNode::prepare); },
          .invoke = [](Context* context,
                       NodeRecord* node) { return guarded(context, node, &SessionNode::invoke); },
          .builtin_code = Registration::kDelegateCode,
          .custom_name = "Tilewright",
          .version = 1};
}

TensorRecord* SessionNode::output_of(const Context& context, const NodeRecord& node,
                                     const std::string& name) const {
  const int64_t index = tensors_.at(name);
  return std::ranges::count(node.outputs->values(), index) > 0 ? &context.tensors[index] : nullptr;
}

void SessionNode::prepare(Context& context, const NodeRecord& node) const {
  SizeReader reader;
  for (const NamedView& input : entry().inputs) {
    reader.read(fmt::format("input \"{}\"", input.name), input.view.type,
                {input.view.type.dtype, shape_of(context.tensors[tensors_.at(input.name)])});
  }
  std::set<const TensorRecord*> written;
  for (const NamedView& output : entry().outputs) {
    TensorRecord* const tensor = output_of(context, node, output.name);
    if (tensor == nullptr) continue;
    written.insert(tensor);
    if (is_static(output.view.type.shape)) {
      resize(context, *tensor, output.view.type.shape);
    } else if (tensor->allocation_type != TensorRecord::kDynamic) {
      tensor->allocation_type = TensorRecord::kDynamic;
      tensor->data = nullptr;
    }
  }
  for (const int index : node.outputs->values()) {
    if (!written.contains(&context.tensors[index]))
      throw InputError("the package does not give tensor {}", index);
  }
}

void SessionNode::invoke(Context& context, const NodeRecord& node) {
  TensorMap inputs;
  for (const NamedView& input : entry().inputs) {
    const TensorRecord& tensor = context.tensors[tensors_.at(input.name)];
    const TensorType type{input.view.type.dtype, shape_of(tensor)};
    expect_bytes(input.name, tensor, type);
    // It borrows LiteRT's memory: the pointer shares ownership of nothing.
    inputs[input.name] = Tensor(type, {std::shared_ptr<std::byte>(), static_cast<std::byte*>(tensor.data)});
  }
  for (const auto& [name, result] : session_.run(inputs, entry().origin.entry)) {
    TensorRecord* const tensor = output_of(context, node, name);
    if (tensor == nullptr) continue;
    if (tensor->allocation_type == TensorRecord::kDynamic) resize(context, *tensor, result.shape());
    expect_bytes(name, *tensor, result.type());
    std::ranges::copy(result.bytes(), static_cast<std::byte*>(tensor->data));
  }
}

}  // namespace tilewright::litert
