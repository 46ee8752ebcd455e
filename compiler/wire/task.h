#pragma once

#include <string>
#include <vector>

#include "compiler/program/program.h"
#include "compiler/templates/templates.h"
#include "proto/records.pb.h"

namespace hone {

// A conv that is tuned once for all the layers that have its workload.
struct Task {
  Workload workload;
  std::vector<int> steps;
  // How the log knows it.
  proto::Task key;
  // As --conv2d takes it.
  std::string spec;
};

// In order of first use.
std::vector<Task> ExtractTasks(const Program& program, const Setting& setting);

// The same for programs that differ only in names and weights.
std::string ModelFingerprint(const Program& program);

}  // namespace hone
