// The SSD fork's prior boxes and detection tail.
#include <algorithm>
#include <cmath>

#include "relay_lite/import/caffe/call.hpp"

namespace tilewright::importers::caffe {
namespace {

using Floats = google::protobuf::RepeatedField<float>;

std::vector<double> in_pairs(const Floats& first, const Floats& second, std::string_view names) {
  if (first.size() != second.size())
    throw InputError("{} go in pairs, but there are {} and {}", names, first.size(), second.size());
  std::vector<double> pairs;
  for (int index = 0; index < first.size(); ++index) pairs.insert(pairs.end(), {first[index], second[index]});
  return pairs;
}

/// The (x, y) within its cell of each centre of a box.
std::vector<double> prior_offsets(const schema::PriorBox& p) {
  if (p.offset_w().empty() && p.offset_h().empty()) return {p.offset(), p.offset()};
  return in_pairs(p.offset_w(), p.offset_h(), "offset_w and offset_h");
}

/// The (width, height) in pixels of each box around one cell.
std::vector<double> prior_sizes(const schema::PriorBox& p) {
  if (!p.width().empty() || !p.height().empty()) {
    if (!p.min_size().empty() || !p.aspect_ratio().empty())
      throw InputError("expected widths and heights, or sizes and aspect ratios, got both");
    return in_pairs(p.width(), p.height(), "width and height");
  }
  if (p.min_size().empty() || (!p.max_size().empty() && p.max_size_size() != p.min_size_size()))
    throw InputError("expected a min_size, and a max_size for each or for none");
  std::vector<double> ratios = {1};
  for (const double ratio : p.aspect_ratio()) {
    if (std::ranges::any_of(ratios, [&](double other) { return std::abs(ratio - other) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (p.flip()) ratios.push_back(1 / ratio);
  }
  std::vector<double> sizes;
  for (int index = 0; index < p.min_size_size(); ++index) {
    const double size = p.min_size(index);
    sizes.insert(sizes.end(), 2, size);
    if (!p.max_size().empty()) sizes.insert(sizes.end(), 2, std::sqrt(size * p.max_size(index)));
    for (const double ratio : std::span(ratios).subspan(1))
      sizes.insert(sizes.end(), {size * std::sqrt(ratio), size / std::sqrt(ratio)});
  }
  return sizes;
}

/// Gives [1, 2, 4 * boxes]: the corners, as fractions of the image, then their variances.
Results convert_prior_box(const Call& call) {
  const schema::PriorBox& p = call.layer.prior_box_param();
  GraphBuilder& builder = call.builder;
  const auto vector = [&](const std::vector<double>& values) {
    return builder.table(Tensor::from({std::ssize(values)}, values));
  };
  const auto first_set = [](double own, double shared, double otherwise) {
    return own > 0 ? own : (shared > 0 ? shared : otherwise);
  };
  const int64_t rows = call[0].extent(2), columns = call[0].extent(3);
  const double width = first_set(p.img_w(), p.img_size(), static_cast<double>(call[1].extent(3)));
  const double height = first_set(p.img_h(), p.img_size(), static_cast<double>(call[1].extent(2)));
  const Term steps = vector({first_set(p.step_w(), p.step(), width / static_cast<double>(columns)),
                             first_set(p.step_h(), p.step(), height / static_cast<double>(rows))});
  const Term cells = align(iota(builder, columns, DType::Float64), 1, 5) * vector({1, 0}) +
                     align(iota(builder, rows, DType::Float64), 0, 5) * vector({0, 1});
  const Term centres = (cells + reshape(vector(prior_offsets(p)), {-1, 2})) * steps;
  const Term halves = reshape(vector(prior_sizes(p)), {-1, 1, 2}) * 0.5;
  Term corners = concat({centres - halves, centres + halves}, -1) / vector({width, height, width, height});
  if (p.clip()) corners = clip(corners, 0, 1);
  const Term variances =
      p.variance().empty() ? vector({0.1}) : vector({p.variance().begin(), p.variance().end()});
  return reshape(cast(stack({corners, broadcast(variances, corners.shape())}, 0), DType::Float32),
                 {1, 2, -1});
}

/// From [batch, boxes, 4] offsets to corners.
Term decode_boxes(const schema::DetectionOutput& p, Term offsets, Term priors) {
  const Term corners = reshape(pick(priors, 0, 0), {-1, 4});
  if (!p.variance_encoded_in_target()) offsets = offsets * reshape(pick(priors, 0, 1), {-1, 4});
  if (p.code_type() == schema::DetectionOutput::CORNER) return corners + offsets;
  const Terms ends = split_evenly(corners, -1, 2);
  const Term sizes = ends[1] - ends[0] + (p.normalized_bbox() ? 0 : 1);
  if (p.code_type() == schema::DetectionOutput::CORNER_SIZE)
    return corners + offsets * concat({sizes, sizes}, -1);
  const Term centres = slice(offsets, -1, 0, 2) * sizes + (ends[0] + sizes * 0.5);
  const Term halves = exp(slice(offsets, -1, 2, 4)) * sizes * 0.5;
  return concat({centres - halves, centres + halves}, -1);
}

/// Boxes in pixels are clipped to the image, which is the fourth bottom.
Term clipped(const Call& call, Term boxes) {
  if (call.layer.detection_output_param().normalized_bbox()) return clip(boxes, 0, 1);
  const int64_t right = call[3].extent(3) - 1, bottom = call[3].extent(2) - 1;
  return clip(boxes, 0, cast(call.builder.integers({right, bottom, right, bottom}), boxes.dtype()));
}

/// One image's rows of (label, score, corners), by label and then by score. `scores` is [classes, boxes].
Term detect(const schema::DetectionOutput& p, Term boxes, Term scores, Term labels) {
  GraphBuilder& builder = boxes.builder();
  const Term found =
      builder.add(ops::NonMaxSuppression{std::max(p.nms_param().top_k(), 0), !p.normalized_bbox()},
                  {unsqueeze(boxes, {0}), unsqueeze(scores, {0}), extent_of(boxes, 0),
                   builder.scalar(p.nms_param().nms_threshold()), builder.scalar(p.confidence_threshold())});
  const Term confidences = builder.add(ops::GatherND{}, {scores, slice(found, 1, 1, 3)});
  const Term rows = concat({cast(gather(labels, slice(found, 1, 1, 2), 0), DType::Float32),
                            unsqueeze(confidences, {1}), gather(boxes, pick(found, 1, 2), 0)},
                           1);
  if (p.keep_top_k() < 0) return rows;
  const Term count = minimum(extent_of(found, 0), p.keep_top_k());
  return gather(rows, top_k(top_k(confidences, count)[1], count, 0, false)[0], 0);
}

/// Gives [1, 1, detections, 7]. If there are none at all, each image has a row of -1 after its number.
/// A layer with OpenCV's fields gives what OpenCV does: `keep_top_k` rows an image, the spare ones zero.
Results convert_detection_output(const Call& call) {
  const schema::DetectionOutput& p = call.layer.detection_output_param();
  if (!p.share_location() || p.nms_param().eta() != 1 || call.bottoms.size() > (p.normalized_bbox() ? 3 : 4))
    throw InputError("boxes per class, adaptive suppression and refinement bottoms are unsupported");
  GraphBuilder& builder = call.builder;
  const int64_t batch = call[0].extent(0);
  Term boxes = decode_boxes(p, reshape(call[0], {batch, -1, 4}), pick(call[2], 0, 0));
  if (p.clip()) boxes = clipped(call, boxes);
  const Term all_scores = reshape(call[1], {batch, boxes.extent(1), p.num_classes()});
  check_table_entries(p.num_classes());
  check_node_count(batch);
  Integers classes = axis_range(0, p.num_classes());
  std::erase(classes, p.background_label_id());
  const Term labels = builder.integers(classes);
  const Term scores = move_axis(gather(all_scores, labels, 2), 2, 1);
  Terms parts;
  for (int64_t image = 0; image < batch; ++image)
    parts.push_back(pad_axis(detect(p, pick(boxes, 0, image), pick(scores, 0, image), labels), 1, 1, 0,
                             static_cast<double>(image)));
  const Term rows = concat(parts, 0);
  if ((p.has_clip() || p.has_normalized_bbox()) && p.keep_top_k() > 0) {
    const int64_t count = batch * p.keep_top_k();
    check_table_entries(count);
    return unsqueeze(
        gather(pad_axis(rows, 0, 0, 1), minimum(iota(builder, count, DType::Int64), extent_of(rows, 0)), 0),
        {0, 1});
  }
  const Term blanks = pad_axis(unsqueeze(iota(builder, batch, DType::Float32), {1}), 1, 0, 6, -1);
  const Term shown = cast(equal(extent_of(rows, 0), 0), DType::Int64) * static_cast<double>(batch);
  return unsqueeze(
      concat({rows, slice_between(blanks, 0, builder.integers({0}), shown, builder.integers({1}))}, 0),
      {0, 1});
}

}  // namespace

Operators detection_operators() {
  return {
      {"DetectionOutput", convert_detection_output,
       "From the SSD fork, with shared locations. Suppression runs on the reference. With OpenCV's `clip` or "
       "`normalized_bbox`, rows of zeros fill the result to `keep_top_k` an image, as in OpenCV"},
      {"PriorBox", convert_prior_box, "From the SSD fork"},
  };
}

}  // namespace tilewright::importers::caffe
