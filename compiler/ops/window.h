// What convs and pools share.
#pragma once

#include <string>
#include <vector>

#include "compiler/ops/node_importer.h"

namespace hone {

inline constexpr const char* kWindowLimits = "float32 and float16; up to three spatial axes";

// Refuses a tensor that is not float32 with a batch, channels, and one to three spatial axes.
void CheckImage(const TensorType& input);

// Reads strides, dilations and explicit pads, for each spatial axis.
std::vector<Window> ImportWindows(NodeImporter& node, const Shape& input, const Shape& kernel);

std::string ImportAutoPad(NodeImporter& node, const std::vector<Window>& windows);
// Shares `total` between the two ends, as `auto_pad` asks.
void SplitPadding(const std::string& auto_pad, int64_t total, Window& window);

// Both of the above, for a conv or a pool.
std::vector<Window> ImportPaddedWindows(NodeImporter& node, const Shape& input, const Shape& kernel,
                                        bool ceil_mode = false);

// The output has as many axes as `input`. A `bias` has one value for each filter.
ValueId EmitConv(GraphBuilder& g, const Conv& conv, ValueId input, ValueId weights,
                 std::optional<ValueId> bias = std::nullopt);

// [N,C,D,H,W] as the images [N*D,C,H,W], and back.
ValueId DepthIntoBatch(GraphBuilder& g, ValueId volume);
ValueId DepthFromBatch(GraphBuilder& g, ValueId images, int64_t batch);

}  // namespace hone
