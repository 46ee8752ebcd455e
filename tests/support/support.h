#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/file.h"
#include "base/process.h"
#include "bench/models/onnx_builder.h"
#include "compiler/onnx/import.h"
#include "compiler/program/program.h"
#include "compiler/templates/templates.h"

#define ASSERT_OK(expression) ASSERT_EQ((expression), ::hone::OkStatus())

namespace hone {

using testing::HasSubstr;

// Ends the test if there is no value.
template <typename T>
T Must(StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(Message(result.status()));
  return *std::move(result);
}

// The message of an error that must be bad input.
std::string Refusal(const Status& status);

// A folder that lasts as long as the test.
class WithFolder : public testing::Test {
 protected:
  Path In(const std::string& name) const { return folder_.path() / name; }
  Path Write(const std::string& name, const std::string& bytes) const;
  // An executable shell script.
  Path Script(const std::string& name, const std::string& body) const;

 private:
  TempDir folder_ = Must(TempDir::Create());
};

// HONE_TEST_SEED, which lets the property tests cover new ground, or else 1.
uint64_t TestSeed();

// The folder of shared test material, which may not exist.
Path SharedFolder();

// A program that the build made.
Path Built(const std::string& name);

Deadline Within(double seconds);

Setting SettingFor(const std::string& isa, int threads = 2);

StatusOr<Model> Import(const OnnxBuilder& builder, const InputShapes& shapes = {});
std::vector<Tensor> RandomInputs(const Graph& graph);

// Optimises and compiles the graph with default schedules, and runs it twice.
std::vector<Tensor> CompileAndRun(Graph graph, const std::vector<Tensor>& inputs,
                                  const Setting& setting);

void ExpectClose(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected);

// The compiled model against the reference interpreter on the unoptimised graph.
void ExpectMatchesReference(const Graph& graph);

Program ProgramOf(Graph graph);

}  // namespace hone
