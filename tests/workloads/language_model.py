"""A transformer of 100 million parameters, which learns to predict Python's own source code."""

import glob
import os

import torch

WIDTH, LAYERS, CONTEXT, BATCH = 1024, 8, 256, 16


class LanguageModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.symbols = torch.nn.Embedding(256, WIDTH)
        self.places = torch.nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(
                WIDTH, 16, 4 * WIDTH, 0, "gelu", batch_first=True, norm_first=True, bias=False
            )
            for _ in range(LAYERS)
        )
        self.head = torch.nn.Sequential(torch.nn.LayerNorm(WIDTH), torch.nn.Linear(WIDTH, 256))

    def forward(self, text: torch.Tensor) -> torch.Tensor:
        """The loss in predicting each byte from those before it."""
        state = self.symbols(text[:, :-1]) + self.places
        future = torch.ones(CONTEXT, CONTEXT, dtype=torch.bool).triu(1)
        for layer in self.layers:
            state = layer(state, future, is_causal=True)
        scores = self.head(state).flatten(0, 1).float()
        return torch.nn.functional.cross_entropy(scores, text[:, 1:].flatten())


def read_source() -> torch.Tensor:
    source = bytearray()
    for name in sorted(glob.glob(os.path.dirname(os.__file__) + "/*.py")):
        with open(name, "rb") as file:
            source += file.read()
    return torch.frombuffer(source, dtype=torch.uint8).cuda().long()


class Training:
    """In bf16, on batches that `seed` chooses."""

    def __init__(self, seed: int):
        torch.set_default_device("cuda")
        torch.manual_seed(0)
        self.model = LanguageModel().bfloat16()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-4, fused=True)
        self.source = read_source()
        torch.manual_seed(seed)

    def step(self, wrapped: torch.nn.Module | None = None) -> torch.Tensor:
        """Gives the loss, and leaves the gradients in the model."""
        starts = torch.randint(len(self.source) - CONTEXT - 1, (BATCH, 1))
        self.optimizer.zero_grad()
        loss = (wrapped or self.model)(self.source[starts + torch.arange(CONTEXT + 1)])
        loss.backward()
        self.optimizer.step()
        return loss.detach()
