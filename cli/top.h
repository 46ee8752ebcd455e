// --print-top.
#pragma once

#include "compiler/graph/tensor.h"
#include "proto/report.pb.h"

namespace hone {

// The first axis is the batch, unless it is the only one. NaN counts as largest, so that it shows,
// and of equal values the earlier comes first.
void ReportTop(const Tensor& output, int count, proto::RunReport& report);

void PrintTop(const proto::RunReport& report);

}  // namespace hone
