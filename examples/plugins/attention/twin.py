import torch
from torch import Tensor
from torch.nn import functional
from twins import ROWS, Case, Weights, dense, dense_weights

LENGTH = 5
CHANNELS = 6
PROJECTIONS = ("query", "key", "value")


def attention_weights(layer: str, width: int) -> Weights:
    weights = {f"{layer}/{name}": torch.randn(CHANNELS, width) / 2 for name in PROJECTIONS}
    return weights | {f"{layer}/output": torch.randn(width, CHANNELS) / 2}


def attention(weights: Weights, layer: str, x: Tensor, heads: int, causal: bool) -> Tensor:
    q, k, v = ((x @ weights[f"{layer}/{name}"]).unflatten(-1, (heads, -1)).transpose(1, 2) for name in PROJECTIONS)
    return (
        functional.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)
        @ weights[f"{layer}/output"]
    )


def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    x = x + weights["positions/embeddings"][:LENGTH]
    x = attention(weights, "causal", x, heads=3, causal=True)
    x = attention(weights, "full", x, heads=2, causal=False)
    return functional.cross_entropy(dense(weights, "logits", x).flatten(0, 1), y.flatten())


def case() -> Case:
    weights = attention_weights("causal", 6) | attention_weights("full", 8) | dense_weights("logits", CHANNELS, 3)
    weights["positions/embeddings"] = torch.randn(7, CHANNELS) / 2
    return Case(torch.randn(ROWS, LENGTH, CHANNELS), torch.randint(3, (ROWS, LENGTH)), weights, loss)
