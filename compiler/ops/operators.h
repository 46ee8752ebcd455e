// Every ONNX operator that hone imports.
#pragma once

#include <string>
#include <vector>

#include "compiler/ops/node_importer.h"

namespace hone {

// One family to a file.
std::vector<OnnxOperator> ActivationOperators();
std::vector<OnnxOperator> ArithmeticOperators();
std::vector<OnnxOperator> AttentionOperators();
std::vector<OnnxOperator> ConstantOperators();
std::vector<OnnxOperator> ControlOperators();
std::vector<OnnxOperator> ConvOperators();
std::vector<OnnxOperator> CumulativeOperators();
std::vector<OnnxOperator> GatedOperators();
std::vector<OnnxOperator> GatherOperators();
std::vector<OnnxOperator> LegacyOperators();
std::vector<OnnxOperator> MatMulOperators();
std::vector<OnnxOperator> NormalizationOperators();
std::vector<OnnxOperator> PoolOperators();
std::vector<OnnxOperator> PositionalOperators();
std::vector<OnnxOperator> QuantizedOperators();
std::vector<OnnxOperator> RecurrentOperators();
std::vector<OnnxOperator> ReduceOperators();
std::vector<OnnxOperator> ResizeOperators();
std::vector<OnnxOperator> SamplingOperators();
std::vector<OnnxOperator> ScatterOperators();
std::vector<OnnxOperator> SelectionOperators();
std::vector<OnnxOperator> SequenceOperators();
std::vector<OnnxOperator> ShapeOperators();
std::vector<OnnxOperator> SliceOperators();
std::vector<OnnxOperator> SoftmaxOperators();

// Null if hone does not have the operator. Outside ONNX's own domain, it is "domain.name".
const OnnxOperator* FindOperator(const std::string& name);

// Whether the operator works element by element.
bool IsElementwise(const std::string& name);

// The operators and their limits, in Markdown.
std::string OperatorTable();

}  // namespace hone
