"""SSD-ResNet34 for 1200x1200 images, with the selection of boxes inside the graph."""

import onnx
import torch
import torchvision
from torch import Tensor, nn

CLASSES = 81
GRIDS = (50, 25, 13, 7, 3, 3)
ANCHORS = (4, 6, 6, 6, 4, 4)
SIDES = (0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05)
# As after training, scores are spread out and the background wins nearly everywhere, so that a
# thousand or so of the 1.2 million scores pass the threshold.
LOGIT_GAIN = 2.0
BACKGROUND_LOGIT = 10.0

SELECTION = """
<ir_version: 5, opset_import: ["" : 10]>
select (float[1, 15130, 4] corners, float[1, 80, 15130] chances)
    => (float[1, nbox, 4] bboxes, int64[1, nbox] labels, float[1, nbox] scores) {
  limit = Constant <value = int64[1] {200}> ()
  overlap = Constant <value = float[1] {0.5}> ()
  threshold = Constant <value = float[1] {0.05}> ()
  one = Constant <value = int64 {1}> ()
  two = Constant <value = int64 {2}> ()
  box_count = Constant <value = int64 {15130}> ()
  flat = Constant <value = int64[1] {-1}> ()
  kept = NonMaxSuppression (corners, chances, limit, overlap, threshold)
  kept_classes = Gather <axis = 1> (kept, one)
  kept_boxes = Gather <axis = 1> (kept, two)
  class_starts = Mul (kept_classes, box_count)
  positions = Add (class_starts, kept_boxes)
  flat_chances = Reshape (chances, flat)
  kept_scores = Gather (flat_chances, positions)
  kept_count = Shape (kept_scores)
  counts = Concat <axis = 0> (kept_count, limit)
  narrow_counts = Cast <to = 6> (counts)
  narrow_k = ReduceMin (narrow_counts)
  k = Cast <to = 7> (narrow_k)
  best_scores, best = TopK <axis = 0> (kept_scores, k)
  best_boxes = Gather (kept_boxes, best)
  bboxes = Gather <axis = 1> (corners, best_boxes)
  best_classes = Gather (kept_classes, best)
  class_row = Unsqueeze <axes = [0]> (best_classes)
  labels = Add (class_row, one)
  scores = Unsqueeze <axes = [0]> (best_scores)
}
"""


def default_boxes() -> Tensor:
    """[1, boxes, 4]: the centre and the size of each anchor at each cell."""
    boxes = []
    for grid, anchors, side, larger in zip(GRIDS, ANCHORS, SIDES, SIDES[1:], strict=False):
        axis = (torch.arange(grid) + 0.5) / grid
        centres = torch.cartesian_prod(axis, axis).flip(1)
        sizes = [(side, side), ((side * larger) ** 0.5,) * 2]
        sizes += [(side * ratio**0.5, side / ratio**0.5) for ratio in (2, 1 / 2, 3, 1 / 3)]
        for size in sizes[:anchors]:
            boxes.append(torch.cat([centres, torch.tensor(size).expand_as(centres)], 1))
    return torch.cat(boxes).clamp(0, 1)[None]


def extra(inputs: int, outputs: int, stride: int, padding: int) -> nn.Module:
    reduce = nn.Conv2d(inputs, outputs // 2, 1)
    expand = nn.Conv2d(outputs // 2, outputs, 3, stride, padding)
    return nn.Sequential(reduce, nn.ReLU(), expand, nn.ReLU())


class Ssd(nn.Module):
    """Gives every box's corners, and its chance of each class but the background."""

    def __init__(self) -> None:
        super().__init__()
        resnet = torchvision.models.resnet34(zero_init_residual=True)
        resnet.layer3[0].conv1.stride = resnet.layer3[0].downsample[0].stride = (1, 1)
        widths = (256, 512, 512, 256, 256, 256)
        extras = map(extra, widths, widths[1:], (2, 2, 2, 2, 1), (1, 1, 1, 0, 0))
        self.stages = nn.ModuleList([nn.Sequential(*list(resnet.children())[:7]), *extras])
        self.offsets, self.logits = (
            nn.ModuleList(
                nn.Conv2d(width, anchors * values, 3, 3, 1)
                for width, anchors in zip(widths, ANCHORS, strict=True)
            )
            for values in (4, CLASSES)
        )
        self.register_buffer("defaults", default_boxes())
        self.register_buffer("prior", BACKGROUND_LOGIT * torch.eye(CLASSES)[0])

    @staticmethod
    def per_box(heads: nn.ModuleList, maps: list[Tensor], values: int) -> Tensor:
        parts = [
            head(x).reshape(x.shape[0], values, -1) for head, x in zip(heads, maps, strict=True)
        ]
        return torch.cat(parts, 2).transpose(1, 2)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        maps = [x := stage(x) for stage in self.stages]
        offsets = self.per_box(self.offsets, maps, 4)
        centres = 0.1 * offsets[..., :2] * self.defaults[..., 2:] + self.defaults[..., :2]
        sizes = torch.exp(0.2 * offsets[..., 2:]) * self.defaults[..., 2:]
        corners = torch.cat([centres - 0.5 * sizes, centres + 0.5 * sizes], 2)
        logits = LOGIT_GAIN * self.per_box(self.logits, maps, CLASSES) + self.prior
        return corners, logits.softmax(2).transpose(1, 2)[:, 1:]


def append_selection(model: onnx.ModelProto) -> None:
    """Keeps the best 200 boxes that survive suppression. PyTorch has no operator for that."""
    selection = onnx.parser.parse_model(SELECTION).graph
    links = [(a.name, b.name) for a, b in zip(model.graph.output, selection.input, strict=True)]
    model.graph.CopyFrom(onnx.compose.merge_graphs(model.graph, selection, links))
