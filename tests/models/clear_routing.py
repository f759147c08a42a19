"""Tokens for which rounding does not change a router's choice.

Where two experts nearly tie, either choice is right and the logits differ widely. If transformers at our precision
took the other one, its error would be too large to bound anything; if lanefold did, a sound run would fail. So the
tokens are drawn again until every choice in f32 is clear. Only transformers is consulted.
"""

from collections.abc import Callable
from typing import Any

import torch
from tiny_checkpoints import TOKENS, VOCABULARY

Forward = Callable[[list[int]], torch.Tensor]

# The lead that a choice needs, as a multiple of the median error in such leads: about 7 standard deviations.
CLEARANCE = 10


class Choices(torch.overrides.TorchFunctionMode):
    """Notes each top-k of a run that has a row for each token: what it chose, and the lead over the next best."""

    def __init__(self, forward: Forward, tokens: list[int]) -> None:
        super().__init__()
        self.chosen: list[torch.Tensor] = []
        self.leads: list[torch.Tensor] = []
        with self:
            self.logits = forward(tokens)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in (torch.topk, torch.Tensor.topk) and args[0].dim() == 2:
            count = result.indices.shape[1]
            ranked = args[0].float().sort(descending=True).values
            if count < ranked.shape[1]:
                self.chosen.append(result.indices.sort().values)
                self.leads.append(ranked[:, count - 1] - ranked[:, count])
        return result


def clear_tokens(count: int, exact: Forward, rounded: list[Forward]) -> list[int]:
    tokens = torch.tensor(TOKENS[:count])
    run = Choices(exact, tokens.tolist())
    if not run.leads:
        return TOKENS[:count]
    rounded_leads = torch.stack([torch.stack(Choices(forward, tokens.tolist()).leads) for forward in rounded])
    errors = (rounded_leads - torch.stack(run.leads)).abs().median(dim=-1, keepdim=True).values.amax(dim=0)

    generator = torch.Generator().manual_seed(0)
    for _ in range(1000):
        unclear = (torch.stack(run.leads) < CLEARANCE * errors).any(dim=0)
        if not unclear.any():
            break
        tokens[unclear] = torch.randint(VOCABULARY, (int(unclear.sum()),), generator=generator)
        run = Choices(exact, tokens.tolist())
    assert not unclear.any()
    for forward in rounded:
        assert all(map(torch.equal, Choices(forward, tokens.tolist()).chosen, run.chosen))
    return list(tokens.tolist())
