#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "relay_lite/import/caffe/call.hpp"
#include "relay_lite/import/caffe/unknown_fields.hpp"
#include "relay_lite/import/caffe/weights.hpp"
#include "relay_lite/import/formats.hpp"

namespace tilewright::importers {
namespace caffe {
namespace {

const std::map<std::string_view, Operator<Converter>>& operator_table() {
  static const auto table =
      join_tables<Converter>({layer_operators(), movement_operators(), detection_operators()});
  return table;
}

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int /*column*/, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, message);
  }
  std::string text;
};

/// V1 spells "InnerProduct" as INNER_PRODUCT.
std::string current_type(schema::OldType type) {
  const std::string& old = schema::OldType_Name(type);
  std::string letters = old;
  std::erase(letters, '_');
  for (const auto& entry : operator_table()) {
    if (std::ranges::equal(entry.first, letters, [](char a, char b) { return std::toupper(a) == b; }))
      return std::string(entry.first);
  }
  return old;
}

schema::Net parse_net(std::string_view text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw InputError("the file is in UTF-16: save it as UTF-8");
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(32);
  parser.RecordErrorsTo(&error);
  schema::Net net;
  if (!parser.ParseFromString(std::string(text), &net))
    throw InputError("expected a Caffe .prototxt, but at {}", error.text);
  for (const schema::OldLayer& old : net.layers()) {
    if (!old.has_type())
      throw InputError(
          "a layer has no type: if the file is in Caffe's V0 form, upgrade it with upgrade_net_proto_text");
    schema::Layer& layer = *net.add_layer();
    layer.ParseFromString(old.SerializeAsString());
    layer.set_type(current_type(old.type()));
  }
  if (net.layer().empty()) throw InputError("expected a Caffe network, but the file has no layers");
  check_node_count(net.layer_size());
  return net;
}

/// Inference is the test phase, at level 0 and in the stages that the network's own state names.
bool is_for_inference(const schema::Layer& layer, const schema::State& state) {
  const auto is_in = [&](const std::string& stage) { return std::ranges::count(state.stage(), stage) > 0; };
  const auto holds = [&](const schema::Rule& rule) {
    return (!rule.has_phase() || rule.phase() == schema::TEST) && rule.min_level() <= 0 &&
           rule.max_level() >= 0 && std::ranges::all_of(rule.stage(), is_in) &&
           std::ranges::none_of(rule.not_stage(), is_in);
  };
  return std::ranges::none_of(layer.exclude(), holds) &&
         (layer.include().empty() || std::ranges::any_of(layer.include(), holds));
}

using Layers = std::vector<const schema::Layer*>;

std::vector<DeclaredInput> declared_inputs(const schema::Net& net, const Layers& layers) {
  std::vector<DeclaredInput> inputs;
  const auto declare = [&](const std::string& name, const auto& shapes, int index) {
    DeclaredInput& input =
        inputs.emplace_back(DeclaredInput{.name = name, .resizable = true, .follows_example = true});
    if (shapes.empty()) return;
    const auto& extents = shapes[std::min(index, shapes.size() - 1)].dim();
    input.shape = Shape(extents.begin(), extents.end());
  };
  if (!net.input_dim().empty() && net.input_dim_size() != 4 * net.input_size())
    throw InputError("expected four input_dim lines for each of {} inputs, got {}", net.input_size(),
                     net.input_dim_size());
  for (int index = 0; index < net.input_size(); ++index) {
    declare(net.input(index), net.input_shape(), index);
    if (!net.input_dim().empty())
      inputs.back().shape =
          Shape(net.input_dim().begin() + 4 * index, net.input_dim().begin() + 4 * index + 4);
  }
  for (const schema::Layer* layer : layers) {
    for (int index = 0; layer->type() == "Input" && index < layer->top_size(); ++index)
      declare(layer->top(index), layer->input_param().shape(), index);
  }
  return inputs;
}

/// The blobs that no layer reads.
std::set<std::string> final_blobs(const Layers& layers) {
  std::set<std::string> names;
  for (const schema::Layer* layer : layers) {
    for (const std::string& bottom : layer->bottom()) names.erase(bottom);
    names.insert(layer->top().begin(), layer->top().end());
  }
  return names;
}

/// A name that layers rewrite in place stands for its last value.
Layers needed_layers(const Layers& layers, std::set<std::string> wanted) {
  Layers needed;
  for (auto layer = layers.rbegin(); layer != layers.rend(); ++layer) {
    size_t found = 0;
    for (const std::string& top : (*layer)->top()) found += wanted.erase(top);
    if (found == 0) continue;
    wanted.insert((*layer)->bottom().begin(), (*layer)->bottom().end());
    needed.push_back(*layer);
  }
  std::ranges::reverse(needed);
  return needed;
}

/// Of the layers, only the inputs and those that are `needed` matter.
void note_unknown_fields(std::string_view prototxt, const schema::Net& net, const Layers& needed,
                         GraphBuilder& builder) {
  const auto note = [&](const Layer& layer, const std::set<std::string>& fields) {
    in_layer(builder, layer, [&] {
      for (const std::string& field : fields) builder.note_ignored(fmt::format("the field \"{}\"", field));
    });
  };
  UnknownFields unknown = find_unknown_fields(prototxt);
  note({"", "the network"}, unknown.of_net);
  const std::set<const schema::Layer*> used(needed.begin(), needed.end());
  // The V1 layers have been appended to the others.
  const int first_old = net.layer_size() - net.layers_size();
  for (int index = 0; index < net.layer_size(); ++index) {
    const schema::Layer& layer = net.layer(index);
    if (!used.contains(&layer) && layer.type() != "Input") continue;
    note({layer.name(), layer.type()},
         index < first_old ? unknown.of_layers[index] : unknown.of_old_layers[index - first_old]);
  }
}

using Named = std::map<std::string, Term>;

Term find_blob(const Named& blobs, const std::string& name) {
  const auto found = blobs.find(name);
  if (found == blobs.end()) throw InputError("the model has no tensor \"{}\"", name);
  return found->second;
}

void convert(const schema::Layer& layer, GraphBuilder& builder, WeightsFile& weights, const Ports& ports,
             Named& blobs) {
  Call call = {builder, layer, {}, [&] { return weights.find(layer.name()); }};
  for (const std::string& bottom : layer.bottom()) call.bottoms.push_back(find_blob(blobs, bottom));
  const Terms results = operator_table().at(layer.type()).convert(call).items;
  if (std::ssize(results) < layer.top_size())
    throw InputError("it gives {} tops, not {}", results.size(), layer.top_size());
  for (int index = 0; index < layer.top_size(); ++index) {
    builder.name(results[index], layer.top(index));
    blobs[layer.top(index)] = ports.bounded(results[index], layer.top(index));
  }
}

}  // namespace

Term Call::operator[](size_t bottom) const {
  if (bottom >= bottoms.size())
    throw InputError("it needs {} bottoms, and has {}", bottom + 1, bottoms.size());
  return bottoms[bottom];
}

Term Call::blob(int index, const Shape& shape) const {
  const Terms all = blobs();
  if (index >= std::ssize(all))
    throw InputError("the weights file has no blob {} for this layer: is it from the same network?", index);
  const Shape stored = all[index].shape();
  if (is_static(shape) && element_count(shape) != element_count(stored))
    throw InputError("blob {} must be {}, but the weights file holds {} elements", index, to_string(shape),
                     element_count(stored));
  // Old files give every blob four axes, or no shape that is read here.
  if (is_static(shape) && shape.size() == stored.size() && shape != stored)
    throw InputError("blob {} must be {}, but the weights file has {}", index, to_string(shape),
                     to_string(stored));
  return reshape(all[index], shape);
}

}  // namespace caffe

Graph import_caffe(std::string_view prototxt, const std::filesystem::path& weights_path,
                   const LoadOptions& options) {
  using namespace caffe;
  if (prototxt.starts_with("\xEF\xBB\xBF")) prototxt.remove_prefix(3);
  const schema::Net net = parse_net(prototxt);
  Layers layers;
  for (const schema::Layer& layer : net.layer()) {
    if (is_for_inference(layer, net.state())) layers.push_back(&layer);
  }
  const std::vector<DeclaredInput> declared = declared_inputs(net, layers);
  std::erase_if(layers, [](const schema::Layer* layer) { return layer->type() == "Input"; });
  const std::set<std::string> outputs = options.outputs.empty()
                                            ? final_blobs(layers)
                                            : std::set(options.outputs.begin(), options.outputs.end());
  if (outputs.empty()) throw InputError("the model has no outputs");
  layers = needed_layers(layers, outputs);
  std::vector<Layer> unsupported;
  for (const schema::Layer* layer : layers) {
    if (!operator_table().contains(layer->type())) unsupported.push_back({layer->name(), layer->type()});
  }
  refuse_unsupported("Caffe", unsupported);

  std::set<std::string> inner;
  for (const schema::Layer* layer : layers) inner.insert(layer->top().begin(), layer->top().end());
  return Ports::import(options, [&](Ports& ports) {
    GraphBuilder builder;
    note_unknown_fields(prototxt, net, layers, builder);
    Named blobs;
    std::map<std::string, Shape> resized;
    const Terms inputs = ports.bind_inputs(builder, declared, inner);
    for (size_t index = 0; index < inputs.size(); ++index) {
      blobs[declared[index].name] = inputs[index];
      if (declared[index].shape && declared[index].shape != inputs[index].shape())
        resized[declared[index].name] = *declared[index].shape;
    }
    WeightsFile weights(weights_path, builder);
    mention_resized(resized, [&] {
      for (const schema::Layer* layer : layers)
        in_layer(builder, {layer->name(), layer->type()},
                 [&] { convert(*layer, builder, weights, ports, blobs); });
    });
    std::vector<std::pair<std::string, Term>> results;
    results.reserve(outputs.size());
    for (const std::string& name : outputs) results.emplace_back(name, find_blob(blobs, name));
    ports.bind_outputs(builder, results);
    return builder.finish();
  });
}

OperatorList caffe_operators() {
  OperatorList list = list_operators(caffe::operator_table());
  list.emplace("Input", "");
  list.emplace("Silence", "");
  return list;
}

}  // namespace tilewright::importers
