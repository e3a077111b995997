"""The modules that torch lacks, and thin subclasses of those that must take a padding mask.

The subclasses keep torch's parameter names. A mask is `[batch, time]`, true at real tokens.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Reshape(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], *self.shape)

    def extra_repr(self) -> str:
        return f"shape={self.shape}"


class DropPath(nn.Module):
    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return x
        return x * F.dropout(x.new_ones(x.shape[0], *[1] * (x.dim() - 1)), self.p)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class PositionalEmbedding(nn.Module):
    weight: Tensor

    def __init__(self, embedding_dim: int, mode: str, max_length: int) -> None:
        super().__init__()
        if mode == "learned":
            self.weight = nn.Parameter(torch.randn(max_length, embedding_dim) * 0.02)
            return
        features = torch.arange(embedding_dim)
        angles = torch.arange(max_length)[:, None] * torch.exp(
            features // 2 * (-2 * math.log(1e4) / embedding_dim)
        )
        self.register_buffer(
            "weight", torch.where(features % 2 == 0, angles.sin(), angles.cos()), persistent=False
        )

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return x + self.weight[: x.shape[1]]
        return x + F.embedding((mask.cumsum(1) - 1).clamp(min=0), self.weight)


class ClassToken(nn.Module):
    def __init__(self, embedding_dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, embedding_dim))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.weight.expand(x.shape[0], -1, -1), x], dim=1)


class _Recurrent(nn.RNNBase):
    def __init__(self, output: str = "sequence", **arguments: Any) -> None:
        super().__init__(batch_first=True, **arguments)
        self.output = output

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            states = super().forward(x)[0]
            return self._final(states, states[:, -1]) if self.output == "last" else states
        # Real tokens move to the front, where no padding comes before them.
        order = (torch.arange(x.shape[1], device=x.device) + (~mask).long() * x.shape[1]).argsort(1)
        lengths = mask.sum(1)
        longest = (
            max(1, int(lengths.max())) if not (x.is_meta or torch.compiler.is_compiling()) else x.shape[1]
        )
        steps = x.gather(1, order[:, :longest, None].expand(-1, -1, x.shape[2]))
        if self.bidirectional and torch.compiler.is_compiling():
            states = self._both_ways(steps, lengths)
        elif self.bidirectional and not x.is_meta:
            packed = nn.utils.rnn.pack_padded_sequence(
                steps, lengths.clamp(min=1).cpu(), True, enforce_sorted=False
            )
            states = nn.utils.rnn.pad_packed_sequence(super().forward(packed)[0], batch_first=True)[0]
        else:
            states = super().forward(steps)[0]
        if self.output == "last":
            last = states[torch.arange(x.shape[0], device=x.device), (lengths - 1).clamp(min=0)]
            return self._final(states, last) * (lengths > 0)[:, None]
        position = (mask.cumsum(1) - 1).clamp(min=0)
        return states.gather(1, position[:, :, None].expand(-1, -1, states.shape[2])) * mask[:, :, None]

    def _both_ways(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Packed sequences cannot be traced, so each row's real steps are reversed in their place."""
        places = torch.arange(x.shape[1], device=x.device)
        flip = torch.where(places < lengths[:, None], lengths[:, None] - 1 - places, places)[:, :, None]
        sizes = (self.proj_size or self.hidden_size, self.hidden_size)
        zeros = [x.new_zeros(1, x.shape[0], size) for size in sizes]

        def run(x: Tensor, weights: Any) -> Tensor:
            state = zeros if self.mode == "LSTM" else zeros[0]
            return getattr(torch, self.mode.lower())(
                x, state, weights, self.bias, 1, 0, self.training, False, True
            )[0]

        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            forwards, backwards = self.all_weights[2 * layer : 2 * layer + 2]
            back = run(x.gather(1, flip.expand_as(x)), backwards)
            x = torch.cat([run(x, forwards), back.gather(1, flip.expand_as(back))], dim=2)
        return x

    def _final(self, states: Tensor, last: Tensor) -> Tensor:
        """The backward direction ends at the first step."""
        half = last.shape[1] // 2
        return torch.cat([last[:, :half], states[:, 0, half:]], dim=1) if self.bidirectional else last


class RNN(_Recurrent, nn.RNN):  # type: ignore[misc]
    pass


class GRU(_Recurrent, nn.GRU):  # type: ignore[misc]
    pass


class LSTM(_Recurrent, nn.LSTM):  # type: ignore[misc]
    pass


def _attend(
    module: nn.MultiheadAttention,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
) -> Tensor:
    """What `module` computes, on the fused kernel and without its detour through time-first tensors."""
    weight, bias = module.in_proj_weight, module.in_proj_bias
    if query is key and key is value:
        parts = F.linear(query, weight, bias).chunk(3, dim=-1)
    else:
        weights = (
            (module.q_proj_weight, module.k_proj_weight, module.v_proj_weight)
            if weight is None
            else weight.chunk(3)
        )
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        parts = tuple(F.linear(*each) for each in zip((query, key, value), weights, biases, strict=True))
    q, k, v = (part.unflatten(-1, (module.num_heads, -1)).transpose(1, 2) for part in parts)
    allowed = None if mask is None else mask[:, None, None, :]
    if allowed is not None and causal:
        allowed = allowed & torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril()
    dropout = module.dropout if module.training else 0.0
    mixed = F.scaled_dot_product_attention(q, k, v, allowed, dropout, is_causal=causal and allowed is None)
    return module.out_proj(mixed.transpose(1, 2).flatten(2))


class MultiheadAttention(nn.MultiheadAttention):
    def __init__(self, causal: bool = False, **arguments: Any) -> None:
        super().__init__(batch_first=True, **arguments)
        self.causal = causal

    def forward(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        return _attend(self, query, key, value, mask, self.causal)


def _residual(x: Tensor, norm: nn.Module, norm_first: bool, branch: Callable[[Tensor], Tensor]) -> Tensor:
    return x + branch(norm(x)) if norm_first else norm(x + branch(x))


class TransformerEncoderLayer(nn.TransformerEncoderLayer):
    def __init__(self, causal: bool = False, **arguments: Any) -> None:
        super().__init__(batch_first=True, **arguments)
        self.causal = causal

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:  # type: ignore[override]
        def attention(y: Tensor) -> Tensor:
            return self.dropout1(_attend(self.self_attn, y, y, y, mask, self.causal))

        x = _residual(x, self.norm1, self.norm_first, attention)
        return _residual(x, self.norm2, self.norm_first, self._ff_block)


class TransformerDecoderLayer(nn.TransformerDecoderLayer):
    def __init__(self, causal: bool = False, **arguments: Any) -> None:
        super().__init__(batch_first=True, **arguments)
        self.causal = causal

    def forward(  # type: ignore[override]
        self, x: Tensor, memory: Tensor, mask: Tensor | None = None, memory_mask: Tensor | None = None
    ) -> Tensor:
        def attention(y: Tensor) -> Tensor:
            return self.dropout1(_attend(self.self_attn, y, y, y, mask, self.causal))

        def recall(y: Tensor) -> Tensor:
            return self.dropout2(_attend(self.multihead_attn, y, memory, memory, memory_mask, causal=False))

        x = _residual(x, self.norm1, self.norm_first, attention)
        x = _residual(x, self.norm2, self.norm_first, recall)
        return _residual(x, self.norm3, self.norm_first, self._ff_block)
