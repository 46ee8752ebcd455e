#pragma once

#include <functional>
#include <string>

#include "compiler/graph/graph.h"

namespace hone {

// Drops nodes that no output needs, and frees constants that no node reads.
void RemoveDeadCode(Graph& graph);

// Replaces nodes whose inputs are all constants by their values.
void FoldConstants(Graph& graph);

// Moves constants into the regions that read them, and runs every pass on those.
void OptimizeRegions(Graph& graph);

// Computes equal views and formulas once, and joins or cancels views that follow each other.
void MergeDuplicates(Graph& graph);

// Makes views, concats, lookups and max pools work on a quantised tensor's codes, and all
// activations' codes uint8.
void MoveCodes(Graph& graph);

// Makes a conv of dequantised data and weights an integer conv.
void UseIntegerConvs(Graph& graph);

// Has each reader of a dequantised tensor read its codes, unless it is a conv.
void InlineDequantization(Graph& graph);

// Looks up an activation between two roundings of an integer conv's result in a table.
void TabulateActivations(Graph& graph);

// Joins the constants of a formula that ends in codes, so that each term is one multiply-add.
void FoldRequantization(Graph& graph);

// Not part of Optimize. Makes each such multiply-add a fixed-point multiply and shift, where all
// terms are whole numbers.
void UseFixedPoint(Graph& graph);

// Turns the constant scalars of elementwise nodes into literals.
void InlineScalars(Graph& graph);

// Moves arithmetic from after a Reshape, a Transpose or a slight crop to before it, where it can
// fuse.
void HoistOverViews(Graph& graph);

// Makes the zeros around the input of a conv or an average pool its own padding.
void FoldPads(Graph& graph);

// Shrinks a conv's kernel to the taps that can reach its input, which are few on a tiny image.
void TrimPaddedTaps(Graph& graph);

// Moves a constant scale or shift of a conv's output channels into its weights and bias.
void FoldBatchNorm(Graph& graph);

// Swaps a 1x1 conv with the average pool after it, which leaves the conv fewer pixels.
void PoolBeforeConvs(Graph& graph);

// Merges elementwise nodes into each other, and into the conv or pool that feeds them.
void FuseEpilogues(Graph& graph);

// Merges an elementwise node that only convs and pools read, such as a pre-activation, into them.
void FusePrologues(Graph& graph);

using PassObserver = std::function<void(const std::string& pass, const Graph& graph)>;

// Runs every pass in order. `observe` sees the graph before the first and after each.
void Optimize(Graph& graph, const PassObserver& observe = nullptr);

// `formula`, written over the inputs of `from`, rewritten over those of `to`, which gains any that
// it lacks.
Formula Transplant(const Formula& formula, const Node& from, Node& to);

// Whether the stage's anchor works through a prologue and an epilogue.
bool TakesFormulas(const Stage& stage);

// For each value, how many nodes read it.
std::vector<size_t> ReaderCounts(const Uses& uses);

// Removes the inputs that a Compute node no longer reads.
void DropUnusedInputs(Node& node);

}  // namespace hone
