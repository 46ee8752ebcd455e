#pragma once

#include <memory>
#include <vector>

#include "compiler/module/loaded_module.h"
#include "tests/support/support.h"
#include "tests/support/text_model.h"

namespace hone {

// A model, compiled once, and its reference. Every run checks that the two agree.
class Twin {
 public:
  explicit Twin(const std::string& text, std::map<std::string, Tensor> constants = {},
                const std::string& target = "native");

  // Each input gets its port's type. Returns the module's outputs.
  std::vector<Tensor> Run(const std::vector<std::vector<double>>& inputs);
  // The message with which both fail.
  std::string Fail(const std::vector<std::vector<double>>& inputs);

  const Program& program() const { return program_; }

 private:
  std::vector<Tensor> Bind(const std::vector<std::vector<double>>& inputs);

  Graph graph_;
  Program program_;
  std::unique_ptr<LoadedModule> module_;
};

// Seeded numbers from -1 to 1.
std::vector<double> Noise(int64_t count, uint64_t seed = 1);

MATCHER_P2(Holds, shape, values, "") {
  *result_listener << ToString(arg.shape()) << testing::PrintToString(arg.ToDoubles());
  return arg.shape() == shape && arg.ToDoubles() == values;
}

inline auto Is(const Shape& shape, const std::vector<double>& values) {
  return Holds(shape, values);
}

}  // namespace hone
