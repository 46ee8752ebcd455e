#include "quantizer/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace hone {
namespace {

constexpr int64_t kBins = 2048;
constexpr double kSteps = 255;

double Total(std::span<const double> counts) {
  return std::accumulate(counts.begin(), counts.end(), 0.0);
}

// The fewest bins that leave at most `spared` values beyond them.
int64_t BinsWithout(const std::vector<double>& counts, double spared) {
  int64_t bins = kBins;
  while (bins > 1 && (spared -= counts[bins - 1]) >= 0) --bins;
  return bins;
}

// One side's sum of p log(p / q). In p, values past `bins` count in the last bin. In q they are
// missing, and each code's values are spread evenly over those of its bins that have any.
double Divergence(const std::vector<double>& counts, int64_t bins, double bins_per_code) {
  constexpr double kNearlyNone = 1e-3;
  const double beyond = Total(std::span(counts).subspan(bins));
  const auto clipped = [&](int64_t bin) { return counts[bin] + (bin == bins - 1 ? beyond : 0); };
  double sum = 0;
  for (int64_t code = 1, begin = 0; begin < bins; ++code) {
    const int64_t end = std::clamp<int64_t>(std::llround(static_cast<double>(code) * bins_per_code),
                                            begin + 1, bins);
    double used = 0;
    for (int64_t bin = begin; bin < end; ++bin) used += clipped(bin) > 0 ? 1 : 0;
    const double mass = std::max(Total(std::span(counts).subspan(begin, end - begin)), kNearlyNone);
    for (; begin < end; ++begin) {
      if (const double p = clipped(begin); p > 0) sum += p * std::log(p * used / mass);
    }
  }
  return sum;
}

}  // namespace

bool ValueRange::Cover(std::span<const float> values) {
  auto least = static_cast<float>(low);
  auto most = static_cast<float>(high);
  bool numbers = true;
  for (const float value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
    numbers &= !std::isnan(value);
  }
  *this = {least, most};
  return numbers && std::isfinite(most - least);
}

float ValueRange::scale() const {
  constexpr double kLeast = 1e-30;
  return high - low > kLeast ? static_cast<float>((high - low) / kSteps) : 1;
}

int ValueRange::zero_point() const { return static_cast<int>(std::nearbyint(-low / scale())); }

Histogram::Histogram(const ValueRange& range)
    : range_(range),
      bin_width_(std::max({-range.low, range.high, 1e-30}) / kBins),
      negative_(kBins),
      positive_(kBins) {}

void Histogram::Add(std::span<const float> values) {
  const double per_unit = 1 / bin_width_;
  for (const float value : values) {
    const auto bin = static_cast<size_t>(std::min<double>(kBins - 1, std::abs(value) * per_unit));
    (value < 0 ? negative_ : positive_)[bin] += value != 0 ? 1 : 0;
  }
}

ValueRange Histogram::Clipped(int64_t negative_bins, int64_t positive_bins) const {
  return {std::max(range_.low, -bin_width_ * static_cast<double>(negative_bins)),
          std::min(range_.high, bin_width_ * static_cast<double>(positive_bins))};
}

ValueRange Histogram::Percentile(double percent) const {
  const double spared = (Total(negative_) + Total(positive_)) * (100 - percent) / 200;
  return Clipped(BinsWithout(negative_, spared), BinsWithout(positive_, spared));
}

ValueRange Histogram::LeastDivergent() const {
  // Divergence does not see how far a value moves, and would clip a spiky histogram's body.
  constexpr double kMostClipped = 1e-3;
  constexpr int64_t kStep = 8;
  const double total = Total(negative_) + Total(positive_);
  const int64_t fewest = std::max(BinsWithout(negative_, total * kMostClipped),
                                  BinsWithout(positive_, total * kMostClipped));
  ValueRange best = range_;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t bins = kBins; bins >= fewest; bins -= kStep) {
    const ValueRange range = Clipped(bins, bins);
    const double bins_per_code = range.scale() / bin_width_;
    if (bins_per_code < 1) break;
    const double kept =
        Total(std::span(negative_).first(bins)) + Total(std::span(positive_).first(bins));
    const double divergence = Divergence(negative_, bins, bins_per_code) +
                              Divergence(positive_, bins, bins_per_code) +
                              total * std::log(kept / total);
    if (divergence < least) best = range;
    least = std::min(least, divergence);
  }
  return best;
}

}  // namespace hone
