"""A step on packed sequences, beside the same model on padded ones."""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.field import Field
from benchmark.timing import Contestant, Race
from torch_geometric_gcl import models
from torch_geometric_gcl.data.interactions import EDGE_TYPE
from torch_geometric_gcl.loader import SequenceLoader
from torch_geometric_gcl.nn import SequenceEncoder
from torch_geometric_gcl.training.step import make_optimizer, train_step


def _forward(encoder: SequenceEncoder, item: Tensor, ptr: Tensor) -> Tensor:
    place = torch.arange(encoder.max_length)
    real = place >= encoder.max_length - ptr.diff().unsqueeze(1)
    tokens = item.new_zeros(real.shape).masked_scatter(real, item)
    visible = real[:, None, None] & (place <= place[:, None]) | (
        place == place[:, None]
    )
    rate = encoder.dropout * encoder.training
    x = F.dropout(encoder.norm(encoder.token(tokens) + encoder.position(place)), rate)
    for block in encoder.blocks:
        heads = (
            layer(x).unflatten(2, (block.num_heads, -1)).transpose(1, 2)
            for layer in (block.query, block.key, block.value)
        )
        mixed = F.scaled_dot_product_attention(*heads, visible, rate)
        mixed = block.out(mixed.transpose(1, 2).flatten(2))
        x = block.norms[0](x + F.dropout(mixed, rate))
        x = block.norms[1](x + F.dropout(block.down(F.gelu(block.up(x))), rate))
    return x[real]


def padded(model: models.SASRec) -> models.SASRec:
    """A copy that pads on the left and takes PyTorch's own attention. It keeps our
    views and fused losses, so that the padding is the only difference."""
    model = copy.deepcopy(model)
    model.encoder.forward = partial(_forward, model.encoder)
    return model


def iclrec(field: Field) -> Iterator[Race]:
    data = copy.copy(field.data)
    data[EDGE_TYPE].time = torch.arange(field.pairs.size(1))
    data = models.ICLRec.task.make_split(data).train
    batches = list(islice(SequenceLoader(data, field.batch_size), 16))
    ours = models.ICLRec(data)
    ours.on_epoch_start(1)

    def step(model: models.Model) -> Contestant:
        optimizer, endless = make_optimizer(model), cycle(batches)
        return lambda: train_step(model, optimizer, next(endless))

    yield Race('ICLRec step', step(ours), {'padded to 50': step(padded(ours))})
