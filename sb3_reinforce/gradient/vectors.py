"""A direction in a policy's weights, as one vector or as a tensor for each parameter."""

import torch as th
from torch import nn
from torch.nn.utils import parameters_to_vector

type ByParameter = dict[nn.Parameter, th.Tensor]


def as_vector(policy: nn.Module, tensors: ByParameter) -> th.Tensor:
    """Over all of the policy's parameters, with 0 for those that ``tensors`` lacks."""
    pieces = (tensors[each].contiguous() if each in tensors else each.new_zeros(each.numel()) for each in policy.parameters())
    return parameters_to_vector(pieces)


def by_parameter(policy: nn.Module, vector: th.Tensor) -> ByParameter:
    """The pieces of the parameters that have a gradient."""
    parameters = list(policy.parameters())
    pieces = vector.split([each.numel() for each in parameters])
    return {each: piece.view_as(each) for each, piece in zip(parameters, pieces, strict=True) if each.grad is not None}
