#include "relay_lite/import/caffe/unknown_fields.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <tilewright_caffe.pb.h>

#include <algorithm>
#include <vector>

namespace tilewright::importers::caffe {
namespace {

using google::protobuf::io::Tokenizer;

bool is_harmless(std::string_view field) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {// Training.
       "param", "blobs_lr", "weight_decay", "blob_share_mode", "loss_weight", "loss_param", "propagate_down",
       "phase", "level", "force_backward", "moving_average_fraction", "stable_prod_grad", "lr_mult",
       "decay_mult",
       // Which of Caffe's kernels runs.
       "engine", "force_nd_im2col", "conv_algos_override",
       // Labels and logs.
       "name", "debug_info", "save_output_param", "visualize", "visualize_threshold", "save_file",
       // The learnt blobs' own sizes say the same.
       "channel_shared", "input_dim"});
  return std::ranges::count(kNames, field) > 0 || field.ends_with("filler") || field.starts_with("cudnn_") ||
         field.find("backward_") != std::string_view::npos;
}

class NoErrors : public google::protobuf::io::ErrorCollector {
  void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
};

/// A message whose braces are open.
struct Level {
  /// Null inside an unknown field.
  const google::protobuf::Descriptor* type = nullptr;
  std::set<std::string>* unknown = nullptr;
  std::string path;
  /// The field that was named last, which the next brace opens.
  std::string field;
};

}  // namespace

UnknownFields find_unknown_fields(std::string_view prototxt) {
  google::protobuf::io::ArrayInputStream stream(prototxt.data(), static_cast<int>(prototxt.size()));
  NoErrors errors;
  Tokenizer tokens(&stream, &errors);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);

  UnknownFields found;
  int layers = 0, old_layers = 0;
  std::vector<Level> open = {{tilewright_caffe::Net::descriptor(), &found.of_net}};
  while (tokens.Next()) {
    const std::string& symbol = tokens.current().text;
    if ((symbol == "}" || symbol == ">") && open.size() > 1) open.pop_back();
    if (symbol != ":" && symbol != "{" && symbol != "<") continue;
    Level& level = open.back();
    if (tokens.previous().type == Tokenizer::TYPE_IDENTIFIER) level.field = tokens.previous().text;
    const auto* known = level.type != nullptr ? level.type->FindFieldByName(level.field) : nullptr;
    // An empty block, such as `prelu_param {}`, says nothing: it is its fields that count.
    const bool is_block_of_parameters = open.size() == 2 && level.field.ends_with("_param");
    const bool is_suspect = known == nullptr && level.unknown != nullptr && !is_harmless(level.field);
    if (is_suspect && !is_block_of_parameters) level.unknown->insert(level.path + level.field);
    if (symbol == ":") continue;

    Level inner{known != nullptr ? known->message_type() : nullptr,
                known != nullptr || (is_suspect && is_block_of_parameters) ? level.unknown : nullptr,
                level.path + level.field + "."};
    if (open.size() == 1 && level.field == "layer") inner = {inner.type, &found.of_layers[layers++]};
    if (open.size() == 1 && level.field == "layers") inner = {inner.type, &found.of_old_layers[old_layers++]};
    open.push_back(std::move(inner));
  }
  return found;
}

}  // namespace tilewright::importers::caffe
