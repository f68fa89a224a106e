#include "relay_lite/import/onnx/census.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <tilewright_onnx.pb.h>

#include "core/error.hpp"
#include "ops/limits.hpp"

namespace tilewright::importers::onnx {
namespace {

namespace proto = tilewright_onnx;
using Bytes = std::span<const std::byte>;
using Wire = google::protobuf::internal::WireFormatLite;

/// Calls `visit(contents)` for each message in the field `number` of a message.
template <typename Visit>
void for_each_message(Bytes bytes, int number, const Visit& visit) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                static_cast<int>(bytes.size()));
  while (const uint32_t tag = stream.ReadTag()) {
    if (tag != Wire::MakeTag(number, Wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!Wire::SkipField(&stream, tag)) return;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return;
    visit(bytes.subspan(stream.CurrentPosition() - size, size));
  }
}

void count_nodes(Bytes body, int field, int depth, size_t& count) {
  if (depth > kMaxGraphDepth)
    throw InputError("subgraphs and functions nest past the limit of {}", kMaxGraphDepth);
  for_each_message(body, field, [&](Bytes node) {
    check_node_count(++count);
    for_each_message(node, proto::NodeProto::kAttributeFieldNumber, [&](Bytes attribute) {
      for_each_message(attribute, proto::AttributeProto::kGFieldNumber, [&](Bytes graph) {
        count_nodes(graph, proto::GraphProto::kNodeFieldNumber, depth + 1, count);
      });
    });
  });
}

}  // namespace

void check_census(Bytes bytes) {
  size_t count = 0;
  for_each_message(bytes, proto::ModelProto::kGraphFieldNumber,
                   [&](Bytes graph) { count_nodes(graph, proto::GraphProto::kNodeFieldNumber, 0, count); });
  for_each_message(bytes, proto::ModelProto::kFunctionsFieldNumber, [&](Bytes function) {
    count_nodes(function, proto::FunctionProto::kNodeFieldNumber, 1, count);
  });
}

}  // namespace tilewright::importers::onnx
