"""Models of sound, time series and text."""

import torch
from torch import Tensor, nn

from zoo.layers import Residual

LSTM_INPUTS = 128
LSTM_WIDTH = 256
TOKENS = 128
PADDING_TOKENS = 16


def conv1d_net() -> nn.Module:
    """Classifies a raw waveform: a wide first filter, then dilated residual stages."""

    def conv(inputs: int, outputs: int, kernel: int, stride: int = 1, gap: int = 1) -> nn.Module:
        layer = nn.Conv1d(inputs, outputs, kernel, stride, gap * (kernel // 2), gap)
        return nn.Sequential(layer, nn.BatchNorm1d(outputs), nn.ReLU())

    layers = [conv(1, 32, 80, 4)]
    for width in (64, 128, 256):
        layers += [nn.MaxPool1d(4), conv(width // 2, width, 5)]
        layers += [Residual(conv(width, width, 3, gap=gap)) for gap in (1, 2, 4)]
    head = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(256, 35), nn.LogSoftmax(1)]
    return nn.Sequential(*layers, *head)


class UnrolledLstm(nn.Module):
    """Two layers of cells, which export as Gemm, Split, Sigmoid and Tanh for each step."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.ModuleList(nn.LSTMCell(n, LSTM_WIDTH) for n in (LSTM_INPUTS, LSTM_WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        steps = x.unbind(1)
        for cell in self.cells:
            state = None
            steps = [(state := cell(step, state))[0] for step in steps]
        return torch.stack(steps, 1)


class OperatorLstm(nn.Module):
    """Two bidirectional layers, which export as the LSTM operator."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(LSTM_INPUTS, LSTM_WIDTH, 2, batch_first=True, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(x)[0]


class Transformer(nn.Module):
    """A trained model from the Hugging Face hub, which gives its last hidden state."""

    def __init__(self, repository: str, attention: str) -> None:
        import transformers  # Slow, and only these models need it.

        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(
            repository, attn_implementation=attention
        )
        self.model.config.use_cache = False

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def tokens() -> dict[str, Tensor]:
    mask = torch.arange(TOKENS) < TOKENS - PADDING_TOKENS
    return {
        "input_ids": torch.randint(1000, 30000, (1, TOKENS)),
        "attention_mask": mask[None].long(),
    }
