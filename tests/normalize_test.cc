#include "compiler/onnx/normalize.h"

#include <absl/strings/str_split.h>
#include <google/protobuf/text_format.h>
#include <onnx/onnx-ml.pb.h>

#include "compiler/onnx/tensor_proto.h"
#include "tests/support/support.h"

namespace hone {
namespace {

using testing::AllOf;
using testing::ElementsAre;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

std::vector<std::string> Names(const std::string& list) {
  if (list.empty()) return {};
  return absl::StrSplit(list, ',');
}

// Names are joined by commas, and `more` is in protobuf's text format.
template <typename Body>
onnx::NodeProto& Add(Body& body, const std::string& outputs, const std::string& op,
                     const std::string& inputs, const std::string& more = "") {
  onnx::NodeProto& node = *body.add_node() = FromText<onnx::NodeProto>(more);
  node.set_op_type(op);
  for (const std::string& name : Names(inputs)) node.add_input(name);
  for (const std::string& name : Names(outputs)) node.add_output(name);
  return node;
}

onnx::GraphProto& AddBranch(onnx::NodeProto& node, const std::string& output) {
  onnx::GraphProto& branch = *node.add_attribute()->mutable_g();
  branch.add_output()->set_name(output);
  return branch;
}

std::vector<std::string> Lines(const onnx::GraphProto& graph) {
  std::vector<std::string> lines;
  for (const onnx::NodeProto& node : graph.node()) {
    std::string& line = lines.emplace_back(fmt::format(
        "{}={}({})", fmt::join(node.output(), ","), node.op_type(), fmt::join(node.input(), ",")));
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (attribute.has_i()) line += fmt::format(" {}={}", attribute.name(), attribute.i());
    }
  }
  return lines;
}

class NormalizeTest : public testing::Test {
 protected:
  onnx::FunctionProto& Function(const std::string& name, const std::string& inputs = "a",
                                const std::string& outputs = "b") {
    onnx::FunctionProto& function = *model_.add_functions();
    function.set_name(name);
    for (const std::string& input : Names(inputs)) function.add_input(input);
    for (const std::string& output : Names(outputs)) function.add_output(output);
    return function;
  }

  // F0 is a Relu, and each other function calls the one before it `calls` times.
  void Tower(int height, int calls, const std::string& attribute = "") {
    Add(Function("F0"), "b", "Relu", "a", attribute);
    for (int level = 1; level <= height; ++level) {
      onnx::FunctionProto& function = Function(fmt::format("F{}", level));
      for (int call = 0; call < calls; ++call) {
        Add(function, call == 0 ? "b" : fmt::format("t{}", call), fmt::format("F{}", level - 1),
            "a");
      }
    }
    Add(graph_, "y", fmt::format("F{}", height), "x");
  }

  std::vector<std::string> Normalized() {
    EXPECT_EQ(NormalizeModel(model_), OkStatus());
    return Lines(graph_);
  }

  std::string Reason() const {
    onnx::ModelProto copy = model_;
    return Refusal(NormalizeModel(copy));
  }

  onnx::ModelProto model_ = FromText<onnx::ModelProto>(
      "opset_import { version: 17 } graph { input { name: 'x' } output { name: 'y' } }");
  onnx::GraphProto& graph_ = *model_.mutable_graph();
};

TEST_F(NormalizeTest, NodesMoveOnlyAsFarAsTheyMust) {
  Add(graph_, "p", "Abs", "x");
  Add(graph_, "y", "Clip", "q,,p");
  Add(graph_, "r", "Exp", "x");
  Add(graph_, "q", "Neg", "x");
  EXPECT_THAT(Normalized(), ElementsAre("p=Abs(x)", "q=Neg(x)", "y=Clip(q,,p)", "r=Exp(x)"));
}

TEST_F(NormalizeTest, WhatASubgraphCapturesComesBeforeIt) {
  onnx::NodeProto& choice = Add(graph_, "y", "If", "x");
  onnx::GraphProto& branch = AddBranch(choice, "v");
  Add(branch, "v", "Abs", "u");
  Add(branch, "u", "Exp", "p");
  AddBranch(choice, "q");
  Add(graph_, "u", "Neg", "y");
  Add(graph_, "p", "Neg", "x");
  Add(graph_, "q", "Neg", "x");
  EXPECT_THAT(Normalized(), ElementsAre("p=Neg(x)", "q=Neg(x)", "y=If(x)", "u=Neg(y)"));
  EXPECT_THAT(Lines(branch), ElementsAre("u=Exp(p)", "v=Abs(u)"));
}

TEST_F(NormalizeTest, ALongChainInReverseIsSorted) {
  constexpr int kLength = 100'000;
  Add(graph_, "y", "Relu", "1");
  for (int index = 1; index < kLength; ++index) {
    onnx::NodeProto& node = *graph_.add_node();
    node.add_output(std::to_string(index));
    node.add_input(index + 1 < kLength ? std::to_string(index + 1) : "x");
  }
  ASSERT_OK(NormalizeModel(model_));
  EXPECT_EQ(graph_.node(0).input(0), "x");
  EXPECT_EQ(graph_.node(kLength - 1).output(0), "y");
}

TEST_F(NormalizeTest, CyclesAndMissingOrRepeatedTensorsAreNamed) {
  EXPECT_THAT(Reason(), HasSubstr("output: tensor 'y' is missing"));
  Add(graph_, "y", "Relu", "p");
  EXPECT_THAT(Reason(), HasSubstr("Relu node 'y': tensor 'p' is missing"));
  Add(graph_, "p", "Abs", "q");
  AddBranch(Add(graph_, "q", "If", "x"), "p");
  EXPECT_THAT(Reason(), AllOf(HasSubstr("cycle: Abs node 'p'"), HasSubstr("through 'q', 'p'")));
  Add(graph_, "x", "Abs", "y");
  EXPECT_THAT(Reason(), HasSubstr("tensor 'x' is defined twice"));
}

TEST_F(NormalizeTest, SubgraphsNestUpToTheLimit) {
  onnx::GraphProto* graph = &graph_;
  for (int depth = 0; depth < kMaxGraphDepth; ++depth) {
    graph = &AddBranch(Add(*graph, "y", "If", "x"), "x");
  }
  ASSERT_OK(NormalizeModel(model_));
  AddBranch(Add(*graph, "y", "If", "x"), "x");
  EXPECT_THAT(Reason(), HasSubstr("nested deeper than the limit"));
}

TEST_F(NormalizeTest, NestedCallsGetNamesThatNoUserHas) {
  onnx::FunctionProto& inner = Function("Inner");
  Add(inner, "x", "Abs", "a");
  Add(inner, "b", "Neg", "x");
  onnx::FunctionProto& outer = Function("Outer");
  Add(outer, "y", "Inner", "a");
  Add(outer, "b", "Inner", "y");
  Add(graph_, "Outer/y#1", "Exp", "x");
  Add(graph_, "y", "Outer", "Outer/y#1");
  EXPECT_THAT(Normalized(), ElementsAre("Outer/y#1=Exp(x)", "Inner/x#3=Abs(Outer/y#1)",
                                        "Outer/y#2=Neg(Inner/x#3)", "Inner/x#4=Abs(Outer/y#2)",
                                        "y=Neg(Inner/x#4)"));
  EXPECT_EQ(model_.functions_size(), 0);
}

TEST_F(NormalizeTest, AttributesComeFromTheCallerOrTheDefaultOrAreLeftOut) {
  onnx::FunctionProto& inner = Function("Inner");
  Add(inner, "b", "Op", "a",
      "attribute { name: 'k' ref_attr_name: 'K' } attribute { name: 'm' ref_attr_name: 'M' }");
  inner.mutable_unknown_fields()->AddLengthDelimited(
      11, FromText<onnx::AttributeProto>("name: 'K' i: 7").SerializeAsString());
  Add(Function("Outer"), "b", "Inner", "a", "attribute { name: 'K' ref_attr_name: 'J' }");
  Add(graph_, "p", "Inner", "x", "attribute { name: 'M' i: 1 }");
  Add(graph_, "q", "Outer", "x", "attribute { name: 'J' i: 2 }");
  Add(graph_, "y", "Outer", "x");
  EXPECT_THAT(Normalized(), ElementsAre("p=Op(x) k=7 m=1", "q=Op(x) k=2", "y=Op(x) k=7"));
  Add(graph_, "r", "Op", "x", "attribute { name: 'k' ref_attr_name: 'K' }");
  EXPECT_THAT(Reason(), HasSubstr("attribute 'K' of a function, but is not in one"));
}

TEST_F(NormalizeTest, InputsAndOutputsMayBeLeftOutOrPassedThrough) {
  onnx::FunctionProto& function = Function("F", "a,low,high", "b,c,a,c");
  Add(function, "b", "Clip", "a,low,high");
  Add(function, "c", "Abs", "b");
  Add(graph_, "p", "F", "x,,x");
  Add(graph_, ",y,q,r", "F", "p");
  EXPECT_THAT(Normalized(), ElementsAre("p=Clip(x,,x)", "F/c#1=Abs(p)", "F/b#2=Clip(p,,)",
                                        "y=Abs(F/b#2)", "q=Identity(p)", "r=Identity(y)"));
}

TEST_F(NormalizeTest, TheDomainAndTheOverloadChooseTheFunction) {
  for (const char* op : {"Abs", "Neg"}) {
    onnx::FunctionProto& function = Function("Relu");
    function.set_domain("mine");
    function.mutable_unknown_fields()->AddLengthDelimited(13, op);
    Add(function, "b", op, "a");
  }
  Add(graph_, "p", "Relu", "x");
  Add(graph_, "y", "Relu", "p", "domain: 'mine'")
      .mutable_unknown_fields()
      ->AddLengthDelimited(8, "Neg");
  EXPECT_THAT(Normalized(), ElementsAre("p=Relu(x)", "y=Neg(p)"));
}

TEST_F(NormalizeTest, ASubgraphInAFunctionHasItsOwnNamesAndCalls) {
  Add(Function("G"), "b", "Op", "a", "attribute { name: 'k' ref_attr_name: 'K' }");
  onnx::GraphProto& body = AddBranch(Add(Function("F", "a,c"), "b", "Loop", "a"), "b");
  body.add_input()->set_name("a");
  Add(body, "t", "G", "c", "attribute { name: 'K' ref_attr_name: 'J' }");
  Add(body, "b", "Add", "a,t");
  Add(graph_, "y", "F", "x,x", "attribute { name: 'J' i: 3 }");
  ASSERT_THAT(Normalized(), ElementsAre("y=Loop(x)"));
  const onnx::GraphProto& result = graph_.node(0).attribute(0).g();
  EXPECT_THAT(Lines(result), ElementsAre("F/t#2=Op(x) k=3", "F/b#3=Add(F/a#1,F/t#2)"));
  EXPECT_EQ(result.input(0).name(), "F/a#1");
  EXPECT_EQ(result.output(0).name(), "F/b#3");
}

TEST_F(NormalizeTest, AFunctionsOpsetMustAgreeWithTheModelsOnItsOperators) {
  onnx::FunctionProto& function = Function("F");
  Add(function, "b", "Softmax", "a");
  Add(graph_, "y", "F", "x");
  function.add_opset_import()->set_version(12);
  EXPECT_THAT(Reason(), HasSubstr("opset 12 and the model 17, and Softmax differs"));
  onnx::ModelProto bare = model_;
  bare.clear_opset_import();
  ASSERT_OK(NormalizeModel(bare));
  EXPECT_EQ(bare.opset_import(0).version(), 12);
  function.mutable_opset_import(0)->set_version(13);
  EXPECT_THAT(Normalized(), ElementsAre("y=Softmax(x)"));
}

TEST_F(NormalizeTest, BadFunctionsAndCallsAreNamed) {
  onnx::NodeProto& call = Add(graph_, "y", "F", "x");
  onnx::FunctionProto& function = Function("F");
  Add(function, "b", "Relu", "x");
  EXPECT_THAT(Reason(), HasSubstr("function 'F': tensor 'x' is missing"));
  Add(function, "c", "G", "a");
  Add(AddBranch(Add(Function("G"), "b", "If", "a"), "t"), "t", "F", "a");
  EXPECT_THAT(Reason(), HasSubstr("function 'F' is recursive"));
  AddBranch(call, "x");
  EXPECT_THAT(Reason(), HasSubstr("passes a graph"));
  call.add_input("x");
  EXPECT_THAT(Reason(), HasSubstr("has 2 inputs"));
  Function("F");
  EXPECT_THAT(Reason(), HasSubstr("function 'F' is defined twice"));
}

TEST_F(NormalizeTest, ExponentiallyManyNodesAreRefused) {
  Tower(70, 2);
  EXPECT_THAT(Reason(), HasSubstr("over the limit"));
}

TEST_F(NormalizeTest, ExponentiallyManyBytesAreRefused) {
  Tower(15, 2, fmt::format("attribute {{ s: '{}' }}", std::string(100'000, 's')));
  EXPECT_THAT(Reason(), HasSubstr("over the limit of 1024 MiB"));
}

TEST_F(NormalizeTest, CallsNestUpToTheLimit) {
  Tower(kMaxCallDepth, 1);
  EXPECT_THAT(Reason(), HasSubstr("nested deeper than the limit"));
  graph_.mutable_node(0)->set_op_type(fmt::format("F{}", kMaxCallDepth - 1));
  EXPECT_THAT(Normalized(), ElementsAre("y=Relu(x)"));
}

TEST_F(NormalizeTest, SparseTensorsBecomeDense) {
  const std::string start =
      "dims: [2, 3] values { name: 'w' data_type: 1 dims: 2 float_data: [5, 7] } "
      "indices { data_type: 7 ";
  onnx::SparseTensorProto& sparse = *graph_.add_sparse_initializer();
  sparse = FromText<onnx::SparseTensorProto>(start + "dims: 2 int64_data: [1, 6] }");
  Add(graph_, "y", "Constant", "",
      "attribute { name: 'sparse_value' sparse_tensor { " + start +
          "dims: [2, 2] int64_data: [0, 2, 1, 0] } } }");
  EXPECT_THAT(Reason(), HasSubstr("sparse tensor 'w': its index 6 is outside shape [2,3]"));
  sparse.mutable_indices()->set_int64_data(1, 5);
  sparse.set_dims(0, 1 << 29);
  EXPECT_THAT(Reason(), HasSubstr("over the limit"));
  sparse.set_dims(0, 2);
  ASSERT_OK(NormalizeModel(model_));
  EXPECT_EQ(graph_.initializer(0).name(), "w");
  EXPECT_THAT(Must(TakeTensor(*graph_.mutable_initializer(0), {})).ToDoubles(),
              ElementsAre(0, 5, 0, 0, 0, 7));
  onnx::AttributeProto& value = *graph_.mutable_node(0)->mutable_attribute(0);
  EXPECT_EQ(value.name(), "value");
  EXPECT_THAT(Must(TakeTensor(*value.mutable_t(), {})).ToDoubles(), ElementsAre(0, 0, 5, 7, 0, 0));
}

}  // namespace
}  // namespace hone
