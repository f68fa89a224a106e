#include "autotune/cost_model.hpp"

#include <xgboost/c_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/error.hpp"

namespace tilewright {
namespace {

constexpr int kTrees = 40;
constexpr std::array<std::pair<const char*, const char*>, 10> kParameters = {{
    {"objective", "reg:squarederror"},
    {"tree_method", "hist"},
    {"max_bin", "32"},
    {"max_depth", "4"},
    // Many features tell the same story. Trees that each see a few of them generalise better.
    {"colsample_bynode", "0.25"},
    {"eta", "0.2"},
    {"min_child_weight", "0.3"},
    {"lambda", "0.5"},
    {"verbosity", "0"},
    // The other cores are lowering and building.
    {"nthread", "1"},
}};

void check(int status) {
  if (status != 0) throw InternalError("XGBoost: {}", XGBGetLastError());
}

using Matrix = std::unique_ptr<void, int (*)(void*)>;

Matrix make_matrix(std::span<const Features> rows) {
  std::vector<float> values;
  for (const Features& row : rows) values.insert(values.end(), row.begin(), row.end());
  DMatrixHandle matrix = nullptr;
  check(XGDMatrixCreateFromMat_omp(values.data(), rows.size(), rows.front().size(),
                                   std::numeric_limits<float>::quiet_NaN(), &matrix, 1));
  return {matrix, XGDMatrixFree};
}

/// Puts 0, which switches a feature off, just below 1.
float magnitude(int64_t value) { return value > 0 ? std::log2(static_cast<float>(value)) : -1.0F; }

}  // namespace

Features features_of(const SearchSpace& space, const Config& config, std::span<const int64_t> extents,
                     double promise) {
  // Several times, so that it is nearly always among the few features that a tree may split on.
  Features features(6, static_cast<float>(promise));
  std::vector<float> magnitudes;
  float from_default = 0;
  for (const Knob& knob : space.knobs) {
    const int64_t value = config.at(knob.name);
    const float shift = magnitude(value) - magnitude(space.default_config.at(knob.name));
    from_default += std::abs(shift);
    magnitudes.push_back(magnitude(value));
    features.insert(features.end(), {static_cast<float>(value), shift});

    // The share of the work that is not padding, were the knob a tile of the output's channels or its width.
    for (const int64_t extent : {extents[2], extents[4]}) {
      const int64_t tile = std::max<int64_t>(value, 1);
      const int64_t padded = (extent + tile - 1) / tile * tile;
      features.push_back(static_cast<float>(extent) / static_cast<float>(padded));
    }
  }
  for (size_t first = 0; first < magnitudes.size(); ++first) {
    for (size_t second = first + 1; second < magnitudes.size(); ++second) {
      features.push_back(magnitudes[first] + magnitudes[second]);
      features.push_back(magnitudes[first] - magnitudes[second]);
    }
  }
  float volume = 0;
  for (const float each : magnitudes) volume += each;
  features.insert(features.end(), {volume, from_default});
  for (const int64_t extent : extents) features.push_back(magnitude(extent));
  return features;
}

CostModel::CostModel(std::span<const Features> rows, std::span<const float> scores)
    : booster_(nullptr, XGBoosterFree) {
  const Matrix matrix = make_matrix(rows);
  // Only the order among the fast configs matters, so they weigh more.
  std::vector<float> weights;
  for (const float score : scores) weights.push_back(0.2F + score);
  check(XGDMatrixSetFloatInfo(matrix.get(), "label", scores.data(), scores.size()));
  check(XGDMatrixSetFloatInfo(matrix.get(), "weight", weights.data(), weights.size()));

  DMatrixHandle training = matrix.get();
  BoosterHandle booster = nullptr;
  check(XGBoosterCreate(&training, 1, &booster));
  booster_.reset(booster);
  for (const auto& [name, value] : kParameters) check(XGBoosterSetParam(booster, name, value));
  // XGBoost's generator belongs to the thread, so without this the model would depend on which thread trains
  // it.
  check(XGBoosterSetParam(booster, "seed_per_iteration", "1"));
  for (int tree = 0; tree < kTrees; ++tree) check(XGBoosterUpdateOneIter(booster, tree, training));
}

std::vector<float> CostModel::predict(std::span<const Features> rows) const {
  if (rows.empty()) return {};
  const Matrix matrix = make_matrix(rows);
  constexpr const char* kOptions =
      R"({"type": 0, "training": false, "iteration_begin": 0, "iteration_end": 0, "strict_shape": false})";
  const bst_ulong* shape = nullptr;
  bst_ulong rank = 0;
  const float* scores = nullptr;
  check(XGBoosterPredictFromDMatrix(booster_.get(), matrix.get(), kOptions, &shape, &rank, &scores));
  return {scores, scores + rows.size()};
}

}  // namespace tilewright
