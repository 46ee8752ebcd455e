#include "compiler/ops/operators.h"

#include <array>
#include <set>

#include "compiler/ops/bounded.h"

namespace hone {
namespace {

constexpr std::array kFamilies = {
    ActivationOperators,     //
    ArithmeticOperators,     //
    AttentionOperators,      //
    ConstantOperators,       //
    ControlOperators,        //
    ConvOperators,           //
    CumulativeOperators,     //
    GatedOperators,          //
    GatherOperators,         //
    LegacyOperators,         //
    MatMulOperators,         //
    NormalizationOperators,  //
    PoolOperators,           //
    PositionalOperators,     //
    QuantizedOperators,      //
    RecurrentOperators,      //
    ReduceOperators,         //
    ResizeOperators,         //
    SamplingOperators,       //
    ScatterOperators,        //
    SelectionOperators,      //
    SequenceOperators,       //
    ShapeOperators,          //
    SliceOperators,          //
    SoftmaxOperators,        //
};

const std::map<std::string, OnnxOperator>& Operators() {
  static const auto kOperators = [] {
    std::map<std::string, OnnxOperator> all;
    for (const auto family : kFamilies) {
      for (const OnnxOperator& op : family()) HONE_CHECK(all.emplace(op.name, op).second);
    }
    return all;
  }();
  return kOperators;
}

}  // namespace

const OnnxOperator* FindOperator(const std::string& name) {
  const auto found = Operators().find(name);
  return found == Operators().end() ? nullptr : &found->second;
}

bool IsElementwise(const std::string& name) {
  static const auto kNames = [] {
    std::set<std::string> names;
    for (const auto family : {ActivationOperators, ArithmeticOperators}) {
      for (const OnnxOperator& op : family()) names.insert(op.name);
    }
    return names;
  }();
  return kNames.contains(name);
}

std::string OperatorTable() {
  std::map<std::string, std::vector<std::string>> by_limits;
  for (const auto& [name, op] : Operators()) by_limits[op.limits].push_back(name);
  std::vector<std::string> rows;
  rows.reserve(by_limits.size());
  for (const auto& [limits, names] : by_limits) {
    rows.push_back(
        fmt::format("| {} | {} |\n", fmt::join(names, ", "), limits.empty() ? "None" : limits));
  }
  std::sort(rows.begin() + 1, rows.end());
  return fmt::format(
      "| Operators | Limits |\n| --- | --- |\n{}\nAn input may have a length that depends on the "
      "data in the operators that work element by element, and in {}.\n",
      fmt::join(rows, ""), fmt::join(OperatorsTakingLengths(), ", "));
}

}  // namespace hone
