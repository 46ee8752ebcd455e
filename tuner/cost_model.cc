#include "tuner/cost_model.h"

#include <xgboost/c_api.h>

#include <limits>

namespace hone {
namespace {

constexpr int kRounds = 50;
constexpr std::array<std::pair<const char*, const char*>, 9> kParameters = {{
    {"objective", "reg:squarederror"},
    {"base_score", "0"},
    {"tree_method", "hist"},
    {"max_bin", "48"},
    {"max_depth", "5"},
    {"min_child_weight", "1.5"},
    {"eta", "0.2"},
    {"nthread", "1"},
    {"verbosity", "0"},
}};

// The inputs are ours, so a failure is a bug or a lack of memory.
void Require(int result) {
  if (result != 0) CheckFailed(XGBGetLastError(), __FILE__, __LINE__);
}

std::shared_ptr<void> MakeMatrix(std::span<const Features> rows) {
  DMatrixHandle matrix = nullptr;
  Require(XGDMatrixCreateFromMat_omp(rows[0].data(), rows.size(), kFeatureCount,
                                     std::numeric_limits<float>::quiet_NaN(), &matrix, 1));
  return {matrix, XGDMatrixFree};
}

}  // namespace

void CostModel::Train(std::span<const Sample> samples) {
  if (samples.empty()) return;
  ++version_;
  std::vector<Features> rows;
  std::vector<float> labels;
  std::vector<float> weights;
  for (const Sample& sample : samples) {
    rows.push_back(sample.features);
    labels.push_back(sample.label);
    weights.push_back(sample.weight);
  }
  const std::shared_ptr<void> matrix = MakeMatrix(rows);
  DMatrixHandle handle = matrix.get();
  Require(XGDMatrixSetFloatInfo(handle, "label", labels.data(), labels.size()));
  Require(XGDMatrixSetFloatInfo(handle, "weight", weights.data(), weights.size()));
  BoosterHandle booster = nullptr;
  Require(XGBoosterCreate(&handle, 1, &booster));
  booster_ = {booster, XGBoosterFree};
  for (const auto& [name, value] : kParameters) Require(XGBoosterSetParam(booster, name, value));
  for (int round = 0; round < kRounds; ++round)
    Require(XGBoosterUpdateOneIter(booster, round, handle));
}

std::vector<float> CostModel::Predict(std::span<const Features> rows) const {
  if (!booster_ || rows.empty()) return std::vector<float>(rows.size());
  const std::shared_ptr<void> matrix = MakeMatrix(rows);
  bst_ulong count = 0;
  const float* predictions = nullptr;
  Require(XGBoosterPredict(booster_.get(), matrix.get(), 0, 0, 0, &count, &predictions));
  return {predictions, predictions + count};
}

}  // namespace hone
