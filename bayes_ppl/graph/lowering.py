"""Turning a ``pymc.dims`` model into its plain twin, so that nothing else has to read named-axis graphs."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.dims.distributions import transforms as dims_transforms
from pymc.dims.distributions.censored import DimCensoredRV
from pymc.distributions import transforms
from pymc.logprob.transforms import Transform
from pytensor.compile import ViewOp, optdb
from pytensor.graph import FunctionGraph
from pytensor.graph.basic import Apply
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.type_other import NoneTypeT
from pytensor.xtensor.basic import xtensor_from_tensor
from pytensor.xtensor.random.type import XRandomGeneratorType
from pytensor.xtensor.random.type import as_rng as as_named_rng
from pytensor.xtensor.rewriting.utils import lower_aligned
from pytensor.xtensor.type import XTensorConstant, XTensorType

from bayes_ppl.graph.evaluation import StaticEvaluator
from bayes_ppl.graph.nodes import Variable, is_random, op_of, upstream
from bayes_ppl.graph.pymc_internals import default_transform, interval_ends

_SAME_TRANSFORMS = {
    dims_transforms.LogTransform: transforms.log,
    dims_transforms.LogOddsTransform: transforms.logodds,
    dims_transforms.CircularTransform: transforms.circular,
}


def plain_twin(model: pm.Model) -> pm.Model:
    """An ordinary model with the same names, dims, transforms and ``pm.Data``.

    Raises ``NotImplementedError`` if there is none, as for a ``CustomDist`` written with named axes.
    """
    values = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    starts = [x for x in model.rvs_to_initial_values.values() if isinstance(x, Variable)]
    originals = [*model.named_vars.values(), *values, *starts, *model.dim_lengths.values()]
    plain = dict(zip(originals, _lower(originals, model.basic_RVs), strict=True))

    twin = pm.Model(model=None, check_bounds=model.check_bounds)
    twin.coords.update(model.coords)
    twin.dim_lengths.update({dim: plain[length] for dim, length in model.dim_lengths.items()})
    for kind in ("free_RVs", "observed_RVs", "deterministics", "potentials", "data_vars"):
        getattr(twin, kind).extend(plain[x] for x in getattr(model, kind))
    for name, x in model.named_vars.items():
        plain[x].name = name
        twin.add_named_variable(plain[x], model.named_vars_to_dims.get(name))
    for rv in model.free_RVs:
        transform = _plain_transform(model.rvs_to_transforms[rv], rv, plain[rv])
        twin.create_value_var(plain[rv], transform=transform, default_transform=None)
        start = model.rvs_to_initial_values.get(rv)
        twin.rvs_to_initial_values[plain[rv]] = plain[start] if isinstance(start, Variable) else start
    for rv, value in zip(model.observed_RVs, values, strict=True):
        twin.create_value_var(plain[rv], transform=None, default_transform=None, value_var=plain[value])
    return twin


def _lower(outputs: Sequence[Variable], rvs: Sequence[Variable]) -> list[Variable]:
    """Copies of the outputs without named axes. Each of the ``rvs`` comes straight from its distribution."""
    leaves = {x: _plain_leaf(x) for x in upstream(outputs) if x.owner is None}
    tensors = [x.values if isinstance(x.type, XTensorType) else x for x in outputs]
    graph = FunctionGraph(outputs=tensors, copy_inputs=False, copy_orphans=False)
    for old, new in leaves.items():
        if new is not old:
            graph.replace(old, new, import_missing=True)
    for node in graph.toposort():
        if isinstance(node.op, ViewOp) and isinstance((x := node.inputs[0]).type, XTensorType):
            graph.replace(node.outputs[0], xtensor_from_tensor(node.op(x.values), x.dims))
    lowering = optdb.query("+lower_xtensor")
    lowering.rewrite(graph)
    for node in graph.toposort():
        if isinstance(node.op, DimCensoredRV):
            graph.replace(node.outputs[0], _censored(node), import_missing=True)
            lowering.rewrite(graph)
    for position in map(outputs.index, rvs):
        shuffled = graph.outputs[position]
        source, order = _before_transposes(shuffled)
        if source is not shuffled:
            rv = _with_axes_in_order(source, order)
            graph.replace(shuffled, rv, import_missing=True)
            if source in graph.variables:
                graph.replace(source, rv.dimshuffle(*map(int, np.argsort(order))))
        if not is_random(graph.outputs[position]):
            raise NotImplementedError(f"{outputs[position].name!r} has no plain distribution.")
    for x in upstream(graph.outputs):
        if isinstance(x.type, XTensorType):
            raise NotImplementedError(f"{op_of(x)} has no plain form.")
    return graph.outputs


def _plain_leaf(x: Variable) -> Variable:
    """A constant, ``pm.Data`` or generator, as a named-axis view of a plain one."""
    if isinstance(x.type, XRandomGeneratorType):
        return as_named_rng(pytensor.shared(x.get_value()))
    if isinstance(x, XTensorConstant):
        return xtensor_from_tensor(pt.constant(x.data, x.name), x.dims)
    if isinstance(x.type, XTensorType):
        data = pytensor.shared(x.get_value(borrow=True), x.name, borrow=True, shape=x.type.shape)
        return xtensor_from_tensor(data, x.dims)
    return x


def _censored(node: Apply) -> Variable:
    """PyTensor would inline this as a clip, which is no distribution."""
    dims = node.outputs[0].dims
    named, *bounds = node.inputs[:3]
    source, order = _before_transposes(named.owner.inputs[0])
    base = _with_axes_in_order(source, [order[named.dims.index(dim)] for dim in dims])
    censored = pm.Censored.rv_op(base, *(lower_aligned(bound, dims) for bound in bounds))
    return xtensor_from_tensor(censored, dims)


def _before_transposes(x: Variable) -> tuple[Variable, list[int]]:
    """What ``x`` is a transpose of, and the axis of that behind each of its own."""
    order = list(range(x.ndim))
    while isinstance(op := op_of(x), DimShuffle) and not (op.augment or op.drop):
        x, order = x.owner.inputs[0], [op.new_order[axis] for axis in order]
    return x, order


def _with_axes_in_order(rv: Variable, order: Sequence[int]) -> Variable:
    """The distribution whose draws are those of ``rv``, transposed."""
    if list(order) == list(range(rv.ndim)):
        return rv
    if not is_random(rv):
        raise NotImplementedError("Only a distribution can be transposed.")
    op = rv.owner.op
    batch = rv.ndim - op.ndim_supp
    if list(order[batch:]) != list(range(batch, rv.ndim)):
        raise NotImplementedError("The core dims of a distribution must come last.")
    parameters = []
    for parameter, core in zip(op.dist_params(rv.owner), op.ndims_params, strict=True):
        padded = pt.atleast_Nd(parameter, n=batch + core)
        parameters.append(padded.dimshuffle(*order[:batch], *range(batch, batch + core)))
    size = op.size_param(rv.owner)
    size = None if isinstance(size.type, NoneTypeT) else [size[axis] for axis in order[:batch]]
    return (op if isinstance(op, RandomVariable) else op.rv_op)(*parameters, size=size)


def _plain_transform(transform: Transform | None, rv: Variable, plain: Variable) -> Transform | None:
    match transform:
        case dims_transforms.SimplexTransform(core_dim=dim) if dim == rv.dims[-1]:
            return transforms.simplex
        case dims_transforms.ZeroSumTransform(dims=dims):
            return transforms.ZeroSumTransform([rv.dims.index(dim) - rv.ndim for dim in dims])
        case dims_transforms.IntervalTransform(lower=lower, upper=upper):
            return _interval(_lower([lower_aligned(end, rv.dims) for end in (lower, upper)], []), plain)
        case transforms.ChainedTransform(transform_list=parts) if isinstance(rv.type, XTensorType):
            return transforms.ChainedTransform([_plain_transform(part, rv, plain) for part in parts])
        case dims_transforms.DimTransform() if type(transform) not in _SAME_TRANSFORMS:
            raise NotImplementedError(f"The transform of {rv.name!r} has no plain form.")
    return _SAME_TRANSFORMS.get(type(transform), transform)


def _interval(ends: Sequence[Variable], rv: Variable) -> Transform:
    """The distribution's own interval transform if it has these ends, since closed forms look for that."""
    graph, default = StaticEvaluator(), default_transform(rv)
    values = list(map(graph.value, ends))

    def is_same(own: Variable | None, value: np.ndarray) -> bool:
        if own is None:
            return bool(np.isinf(value).all())
        return not graph.sources(own) and bool(np.all(graph.value(own) == value))

    if (own_ends := interval_ends(default, rv)) and all(map(is_same, own_ends, values)):
        return default
    bounds = tuple(None if np.isinf(value).all() else pt.constant(value) for value in values)
    return transforms.Interval(bounds_fn=partial(_fixed_ends, bounds))


def _fixed_ends(bounds: tuple[Variable | None, ...], *_inputs: Variable) -> tuple[Variable | None, ...]:
    return bounds
