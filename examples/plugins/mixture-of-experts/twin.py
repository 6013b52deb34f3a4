import torch
from torch import Tensor
from torch.nn import functional
from twins import ROWS, Case, Weights, dense, dense_weights

LENGTH = 3
CHANNELS = 5
BALANCE = 0.5


def mixture_weights(layer: str, experts: int, units: int) -> Weights:
    return {
        f"{layer}/router": torch.randn(CHANNELS, experts),
        f"{layer}/up": torch.randn(experts, CHANNELS, units) / 2,
        f"{layer}/down": torch.randn(experts, units, CHANNELS),
    }


def mixture(weights: Weights, layer: str, tokens: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Hands each expert only its own tokens. Returns the result and the load-balancing loss."""
    preference = (tokens @ weights[f"{layer}/router"]).softmax(-1)
    best = preference.argsort(dim=-1, descending=True, stable=True)[:, :k]
    experts = preference.shape[-1]
    result = torch.zeros_like(tokens)
    for expert in range(experts):
        own, _ = torch.where(best == expert)
        output = (tokens[own] @ weights[f"{layer}/up"][expert]).relu() @ weights[f"{layer}/down"][expert]
        result = result.index_add(0, own, preference[own, expert, None] * output)
    load = torch.bincount(best.flatten(), minlength=experts).double() / best.numel()
    return result, experts * (load * preference.mean(0)).sum()


def loss(weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    tokens, first = mixture(weights, "pairs", x.flatten(0, 1), k=2)
    tokens, second = mixture(weights, "switch", tokens, k=1)
    return functional.cross_entropy(dense(weights, "logits", tokens), y.flatten()) + BALANCE * (first + second)


def case() -> Case:
    weights = mixture_weights("pairs", 4, 3) | mixture_weights("switch", 3, 4) | dense_weights("logits", CHANNELS, 3)
    return Case(torch.randn(ROWS, LENGTH, CHANNELS), torch.randint(3, (ROWS, LENGTH)), weights, loss)
