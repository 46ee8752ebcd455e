#include "compiler/templates/toom_cook.h"

#include <algorithm>
#include <cmath>

namespace hone {
namespace {

using Row = std::vector<double>;

// With infinity, `count` points. Values near 1 and their reciprocals keep the error low.
Row FinitePoints(int64_t count) {
  switch (count) {
    case 3:
      return {1, -1};
    case 4:
      return {0, 1, -1};
    case 5:
      return {0.5, -0.5, 1.5, -1.5};
    case 6:
      return {0, 2.0 / 3, -2.0 / 3, 1.5, -1.5};
    case 7:
      return {0.375, -0.375, 1, -1, 2, -2};
    case 8:
      return {0, 0.5, -0.5, 1, -1, 2, -2};
    default:
      HONE_CHECK(count == kMaxPointsAlone);
      return {0.25, -0.25, 0.625, -0.625, 1.125, -1.125, 2.25, -2.25};
  }
}

bool Near(double a, double b) { return std::abs(a - b) < 1e-9; }

// The coefficients, lowest first, of the product of (x - p) over all points but `skipped`.
Row Polynomial(const Row& points, size_t skipped) {
  Row coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t index = 0; index < points.size(); ++index) {
    if (index == skipped) continue;
    for (size_t power = coefficients.size(); power-- > 0;) {
      coefficients[power] =
          (power > 0 ? coefficients[power - 1] : 0) - points[index] * coefficients[power];
    }
  }
  return coefficients;
}

Row Powers(double point, int64_t count) {
  Row row(count, 1);
  for (int64_t power = 1; power < count; ++power) row[power] = row[power - 1] * point;
  return row;
}

Row Unit(int64_t count, int64_t position) {
  Row row(count);
  row[position] = 1;
  return row;
}

Matrix Transposed(const Matrix& matrix) {
  Matrix result(matrix[0].size(), Row(matrix.size()));
  for (size_t i = 0; i < matrix.size(); ++i) {
    for (size_t j = 0; j < result.size(); ++j) result[j][i] = matrix[i][j];
  }
  return result;
}

// Whether two rows differ only in signs, and are as dense as makes sharing pay.
bool AreMirrored(const Row& a, const Row& b) {
  return std::ranges::count_if(a, [](double x) { return !Near(x, 0); }) > 1 &&
         std::ranges::equal(a, b,
                            [](double x, double y) { return Near(std::abs(x), std::abs(y)); });
}

// The half sum and half difference of two rows.
std::pair<Row, Row> EvenAndOdd(const Row& a, const Row& b) {
  Row even(a.size());
  Row odd(a.size());
  for (size_t index = 0; index < a.size(); ++index) {
    even[index] = (a[index] + b[index]) / 2;
    odd[index] = (a[index] - b[index]) / 2;
  }
  return {even, odd};
}

Expr Dot(Builder& b, const Row& row, const std::vector<Expr>& values, bool fused) {
  const int lanes = values[0].type().lanes;
  // Starting from a coefficient of 1 saves a multiplication.
  auto first = std::ranges::find_if(row, [](double x) { return Near(x, 1); });
  if (first == row.end()) first = std::ranges::find_if(row, [](double x) { return !Near(x, 0); });
  if (first == row.end()) return ir::Constant(0, lanes);
  const auto start = static_cast<size_t>(first - row.begin());
  Expr sum = Near(*first, 1) ? values[start] : values[start] * ir::Constant(*first, lanes);
  for (size_t index = 0; index < row.size(); ++index) {
    if (index == start || Near(row[index], 0)) continue;
    const Expr factor = ir::Constant(row[index], lanes);
    if (Near(std::abs(row[index]), 1)) {
      sum = row[index] > 0 ? sum + values[index] : sum - values[index];
    } else {
      sum = fused ? MulAdd(values[index], factor, sum) : values[index] * factor + sum;
    }
  }
  return b.Let(sum);
}

}  // namespace

ToomCook::ToomCook(int64_t tile, int64_t kernel) {
  if (tile == 1) {
    for (int64_t tap = 0; tap < kernel; ++tap) input.push_back(Unit(kernel, tap));
    filter = input;
    output = {Row(kernel, 1)};
    return;
  }
  const Row points = FinitePoints(tile + kernel - 1);
  for (size_t index = 0; index < points.size(); ++index) {
    double weight = 1;
    for (const double other : points)
      weight *= Near(other, points[index]) ? 1 : points[index] - other;
    // The weight goes with the input, which keeps the filter's rows cheap enough for an inner loop.
    for (double& coefficient : input.emplace_back(Polynomial(points, index))) coefficient /= weight;
    filter.push_back(Powers(points[index], kernel));
    output.push_back(Powers(points[index], tile));
  }
  input.push_back(Polynomial(points, points.size()));
  filter.push_back(Unit(kernel, kernel - 1));
  output.push_back(Unit(tile, tile - 1));
  output = Transposed(output);
  const int64_t infinity = std::ssize(points);
  const bool has_zero = points[0] == 0;
  for (int64_t point = has_zero ? 1 : 0; point < infinity; point += 2)
    pairs.push_back({point, point + 1});
  pairs.push_back(has_zero ? Shape{0, infinity} : Shape{infinity});
}

std::vector<Expr> Multiply(Builder& b, const Matrix& matrix, std::vector<Expr> values, bool fused) {
  for (Expr& value : values) value = b.Let(value);
  Matrix rows = matrix;
  if (std::ranges::adjacent_find(matrix, AreMirrored) == matrix.end()) {
    Matrix columns = Transposed(matrix);
    for (size_t j = 0; j + 1 < columns.size(); ++j) {
      if (!AreMirrored(columns[j], columns[j + 1])) continue;
      std::tie(columns[j], columns[j + 1]) = EvenAndOdd(columns[j], columns[j + 1]);
      const Expr sum = b.Let(values[j] + values[j + 1]);
      values[j + 1] = b.Let(values[j] - values[j + 1]);
      values[j++] = sum;
    }
    rows = Transposed(columns);
  }
  std::vector<Expr> results;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + 1 == rows.size() || !AreMirrored(rows[i], rows[i + 1])) {
      results.push_back(Dot(b, rows[i], values, fused));
      continue;
    }
    auto [even, odd] = EvenAndOdd(rows[i], rows[i + 1]);
    ++i;
    const auto last = std::find_if(odd.rbegin(), odd.rend(), [](double x) { return !Near(x, 0); });
    const double scale = last == odd.rend() ? 1 : *last;
    for (double& coefficient : odd) coefficient /= scale;
    const std::vector<Expr> halves = {Dot(b, even, values, fused), Dot(b, odd, values, fused)};
    results.push_back(Dot(b, {1, scale}, halves, fused));
    results.push_back(Dot(b, {1, -scale}, halves, fused));
  }
  return results;
}

}  // namespace hone
