// Seeded inputs for a workload, and the judgement of what a kernel makes of them.
#pragma once

#include <string>
#include <vector>

#include "compiler/program/program.h"
#include "compiler/target/target.h"

namespace hone {

class Checker {
 public:
  explicit Checker(const Workload& workload);

  const Program& program() const { return program_; }
  // For a Rig. The gaps between an operand's elements hold canaries.
  const std::vector<std::string>& contents() const { return contents_; }
  int64_t bytes() const;

  bool has_oracle() const { return !oracle_.empty(); }
  // Compares with the reference: every element of a small output, and otherwise every border pixel
  // and random points. An output that passes becomes the oracle.
  Status Adopt(std::string output, const InstructionSet& isa);
  // Compares every element with the oracle's, and requires the gaps untouched.
  Status Check(std::string output) const;

 private:
  const Workload& workload() const { return program_.steps[0].workload; }
  std::vector<Shape> SamplePoints() const;
  Status AdoptWholes(std::string output);
  double StorageError(double value) const;

  Program program_;
  std::vector<Tensor> inputs_;  // Until there is an oracle.
  std::vector<std::string> contents_;
  std::string oracle_;
  float tolerance_ = 0;
};

}  // namespace hone
