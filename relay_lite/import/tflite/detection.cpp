// Detection tails. Boxes are decoded by kernels; suppression and what follows it run on the reference.
#include <cmath>
#include <limits>

#include "relay_lite/import/tflite/call.hpp"
#include "relay_lite/import/tflite/custom_options.hpp"

namespace tilewright::importers::tflite {
namespace {

/// TFLite's outputs have room for the most results, and zeros after the last.
Term with_rows(Term x, int64_t rows) {
  ops::Slice first = {Integers(x.rank(), 0), Integers(x.rank(), 1), x.shape()};
  first.shape[0] = rows;
  return x.builder().add(first, {pad_axis(x, 0, 0, rows)});
}

/// From offsets against (y, x, height, width) anchors to [anchors, 4] corners.
Term decode_boxes(Term encodings, Term anchors, const CustomOptions& options) {
  const auto pair = [&](const char* first, const char* second) {
    return encodings.builder().constant(
        Tensor::from<double>({2}, {options.number(first), options.number(second)}).cast(DType::Float32));
  };
  const Term sizes = slice(anchors, 1, 2, 4);
  const Term centres =
      slice(encodings, 1, 0, 2) / pair("y_scale", "x_scale") * sizes + slice(anchors, 1, 0, 2);
  const Term halves = exp(slice(encodings, 1, 2, 4) / pair("h_scale", "w_scale")) * sizes * 0.5;
  return concat({centres - halves, centres + halves}, 1);
}

Results convert_post_process(const Call& call) {
  GraphBuilder& builder = call.builder();
  const CustomOptions options(call, {"num_classes", "max_detections", "max_classes_per_detection",
                                     "detections_per_class", "use_regular_nms", "nms_score_threshold",
                                     "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"});
  const int64_t classes = options.count("num_classes");
  const int64_t most = options.count("max_detections");
  const int64_t per_box = options.count("max_classes_per_detection", 1);
  const Term boxes = decode_boxes(squeeze(call[0], {0}), call[2], options);
  const int64_t background = call[1].extent(-1) - classes;
  if (background < 0 || background > 1)
    throw InputError("the scores {} do not suit {} classes", to_string(call[1].shape()), classes);
  const Term scores = slice(squeeze(call[1], {0}), 1, background, kEnd);

  // Rows of (batch, class, box). A score that equals the threshold passes.
  const auto suppress = [&](Term by_class, int64_t limit) {
    const float threshold = std::nextafter(static_cast<float>(options.number("nms_score_threshold")),
                                           -std::numeric_limits<float>::infinity());
    return builder.add(ops::NonMaxSuppression{},
                       {unsqueeze(boxes, {0}), unsqueeze(by_class, {0}),
                        builder.scalar(static_cast<double>(limit), DType::Int64),
                        builder.scalar(options.number("nms_iou_threshold")), builder.scalar(threshold)});
  };
  Term kept, labels, confidences;
  if (options.number("use_regular_nms", 0) != 0) {
    const Term by_class = transpose(scores, {1, 0});
    const Term rows = slice(suppress(by_class, options.count("detections_per_class", 100)), 1, 1, 3);
    const Terms best = top_k(builder.add(ops::GatherND{}, {by_class, rows}),
                             minimum(extent_of(rows, 0), static_cast<double>(most)));
    kept = gather(pick(rows, 1, 1), best[1], 0);
    labels = gather(pick(rows, 1, 0), best[1], 0);
    confidences = best[0];
  } else {
    const Term chosen =
        pick(suppress(transpose(reduce(ops::ReduceKind::Max, scores, {1}), {1, 0}), most), 1, 2);
    const Terms best = top_k(gather(scores, chosen, 0), builder.integers({std::min(per_box, classes)}));
    const auto spread = [&](Term x) { return reshape(pad_axis(x, 1, 0, per_box - x.extent(1)), {-1}); };
    kept = chosen;
    labels = spread(best[1]);
    confidences = spread(best[0]);
  }
  Term corners = gather(boxes, kept, 0);
  if (options.number("use_regular_nms", 0) == 0 && per_box > 1)
    corners = reshape(pad_axis(tile(corners, 1, builder.integers({std::min(per_box, classes)})), 1, 0,
                               4 * std::max<int64_t>(per_box - classes, 0)),
                      {-1, 4});
  const auto output = [&](Term x) {
    return unsqueeze(with_rows(cast(x, DType::Float32), most * per_box), {0});
  };
  return {output(corners), output(labels), output(confidences), cast(shape_of(kept), DType::Float32)};
}

/// Version 5 adds a sigma for soft suppression, and gives the scores too.
Results convert_suppression(const Call& call) {
  if (call.has(5) && fixed_number(call[5]) != 0) throw InputError("soft suppression is unsupported");
  const int64_t most = fixed_integer(call.stored(2));
  if (most < 0) throw InputError("cannot keep {} boxes", most);
  const Term rows = call.builder().add(ops::NonMaxSuppression{},
                                       {unsqueeze(call[0], {0}), unsqueeze(call[1], {0, 1}),
                                        call.builder().scalar(static_cast<double>(most), DType::Int64),
                                        reshape(call[3], {}), reshape(call[4], {})});
  const Term kept = pick(rows, 1, 2);
  if (!call.has(5)) return {with_rows(kept, most), extent_of(kept, 0)};
  return {with_rows(kept, most), with_rows(gather(call[1], kept, 0), most), extent_of(kept, 0)};
}

}  // namespace

Operators detection_operators() {
  return {
      {"NON_MAX_SUPPRESSION_V4", convert_suppression, "Runs on the reference"},
      {"NON_MAX_SUPPRESSION_V5", convert_suppression, "Not soft suppression. Runs on the reference"},
      {"TFLite_Detection_PostProcess", convert_post_process, "Suppression runs on the reference"},
  };
}

}  // namespace tilewright::importers::tflite
