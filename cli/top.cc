#include "cli/top.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "cli/print.h"

namespace hone {

void ReportTop(const Tensor& output, int count, proto::RunReport& report) {
  const int64_t rows = output.shape().size() > 1 ? output.shape()[0] : 1;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t length = ElementCount(output.shape()) / rows;
    const auto value = [&](int64_t index) { return output.Real(row * length + index); };
    const auto rank = [&](int64_t index) {
      const double number = value(index);
      return std::tuple(!std::isnan(number), std::isnan(number) ? 0 : -number, index);
    };
    Shape indices = Iota(length);
    const int64_t shown = std::min<int64_t>(count, length);
    std::ranges::partial_sort(indices, indices.begin() + shown, {}, rank);
    indices.resize(shown);
    proto::RunReport::TopRow& top = *report.add_top();
    for (const int64_t index : indices) {
      top.add_indices(static_cast<int32_t>(index));
      top.add_values(value(index));
    }
  }
}

void PrintTop(const proto::RunReport& report) {
  if (report.top_size() == 0) return;
  const proto::RunReport::Output& output = report.outputs(0);
  const char* format = output.dtype().starts_with("float") ? "{:.6g}" : "{:.0f}";
  fmt::print("The largest values of {}:\n", output.key());
  Table table({">row", ">index", ">value"});
  for (int row = 0; row < report.top_size(); ++row) {
    const proto::RunReport::TopRow& top = report.top(row);
    for (int place = 0; place < top.indices_size(); ++place) {
      table.Add({fmt::to_string(row), fmt::to_string(top.indices(place)),
                 fmt::format(fmt::runtime(format), top.values(place))});
    }
  }
  table.Print();
}

}  // namespace hone
