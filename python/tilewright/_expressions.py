"""The algorithms of `tilewright.te`: scalar expressions, and the tensors that they define."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tilewright._core import InputError
from tilewright._core import te as core

Value: TypeAlias = "Expr | float | np.number | np.bool_"
Axes: TypeAlias = "Axis | Sequence[Axis]"


def _binary(kind: str, *, swapped: bool = False) -> Callable[[Expr, Value], Expr]:
    def method(self: Expr, other: Value) -> Expr:
        return binary(kind, other, self) if swapped else binary(kind, self, other)

    return method


class Expr:
    """One scalar. Python's operators work as on NumPy's arrays, and a number takes the dtype beside it."""

    # Keeps a NumPy scalar on the left from treating this as an array.
    __array_ufunc__ = None

    def __init__(self, node: core.Node, operands: Iterable[Expr] = ()) -> None:
        self._node = node
        self._axes: dict[int, Axis] = {key: axis for each in operands for key, axis in each._axes.items()}

    @property
    def dtype(self) -> str:
        return str(self._node.dtype)

    def astype(self, dtype: DTypeLike) -> Expr:
        """Floats become integers by truncation, saturating."""
        return self if np.dtype(dtype) == self.dtype else Expr(core.cast(self._node, dtype), [self])

    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("FloorDiv"), _binary("FloorDiv", swapped=True)
    __mod__, __rmod__ = _binary("Mod"), _binary("Mod", swapped=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", swapped=True)
    __and__, __rand__ = _binary("And"), _binary("And", swapped=True)
    __or__, __ror__ = _binary("Or"), _binary("Or", swapped=True)
    __xor__, __rxor__ = _binary("Xor"), _binary("Xor", swapped=True)
    __lshift__, __rlshift__ = _binary("ShiftLeft"), _binary("ShiftLeft", swapped=True)
    __rshift__, __rrshift__ = _binary("ShiftRight"), _binary("ShiftRight", swapped=True)
    __lt__, __gt__ = _binary("Less"), _binary("Less", swapped=True)
    __le__, __ge__ = _binary("LessEqual"), _binary("LessEqual", swapped=True)

    def __eq__(self, other: Value) -> Expr:  # type: ignore[override]
        return binary("Equal", self, other)

    def __ne__(self, other: Value) -> Expr:  # type: ignore[override]
        return ~(self == other)

    __hash__ = None  # type: ignore[assignment]

    def __neg__(self) -> Expr:
        return unary("Neg", self)

    def __abs__(self) -> Expr:
        return unary("Abs", self)

    def __invert__(self) -> Expr:
        return unary("Not", self)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "an expression has no value until it runs: use te.select, te.minimum or te.maximum to choose, "
            "and &, | and ~ in place of `and`, `or`, `not` and chained comparisons"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}>"


class Axis(Expr):
    """An int32 that counts from 0 up to its extent."""

    def __init__(self, name: str, extent: int, position: float = float("inf")) -> None:
        super().__init__(core.axis(name, operator.index(extent)))
        self._axes = {id(self): self}
        self._position = position


class Reduction(Expr):
    """As a whole formula it makes its stage reduce. Within a larger one it becomes a stage itself."""

    def __init__(self, kind: str, name: str, value: Value, axis: Axes) -> None:
        reduced = list(axis) if isinstance(axis, Sequence) else [axis]
        if not all(isinstance(each, Axis) for each in reduced):
            raise InputError(f"te.{name} runs over axes from te.reduce_axis, not {axis!r}")
        self._kind, self._name, self._body, self._reduced = kind, name, expression(value), reduced
        bound = {id(each) for each in reduced}
        self._axes = {key: each for key, each in self._body._axes.items() if key not in bound}

    def _stage(self, name: str, axes: Sequence[Axis]) -> core.Stage:
        return core.compute(name, _nodes(axes), self._body._node, _nodes(self._reduced), self._kind)

    @cached_property
    def _node(self) -> core.Node:  # type: ignore[override, unused-ignore]
        axes = sorted(self._axes.values(), key=lambda each: each._position)
        return core.read(self._stage(self._name, axes), _nodes(axes))


class Tensor:
    """A placeholder or a computed stage. `tensor[i, j]` is an element."""

    def __init__(self, stage: core.Stage) -> None:
        self._stage = stage
        self.name, self.shape, self.dtype = stage.name, tuple(stage.shape), stage.dtype

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Expr:
        indices = [expression(each) for each in (index if isinstance(index, tuple) else (index,))]
        return Expr(core.read(self._stage, _nodes(indices)), indices)

    def __iter__(self) -> NoReturn:
        raise InputError(f'"{self.name}" has no elements until it runs: index it with axes')

    def __repr__(self) -> str:
        return f"<Tensor {self.name!r} {self.dtype}{list(self.shape)}>"


def _nodes(expressions: Iterable[Expr]) -> list[core.Node]:
    return [each._node for each in expressions]


def const(value: float | np.number | np.bool_, dtype: DTypeLike) -> Expr:
    """A number of a given dtype."""
    if (
        np.dtype(dtype).kind in "iu"
        and not np.iinfo(np.dtype(dtype).name).min <= value <= np.iinfo(np.dtype(dtype).name).max
    ):
        raise InputError(f"{value} does not fit in {np.dtype(dtype)}")
    return Expr(core.constant(np.array(value, dtype)))


def _dtype_of(value: Value) -> np.dtype:
    if isinstance(value, Expr):
        return np.dtype(value.dtype)
    for kinds, dtype in (
        (bool | np.bool_, "bool"),
        (int | np.integer, "int32"),
        (float | np.floating, "float32"),
    ):
        if isinstance(value, kinds):
            return np.dtype(dtype)
    hint = ": index it" if isinstance(value, Tensor) else ""
    raise InputError(f"expected an expression or a number, got {value!r}{hint}")


def _common_dtype(values: Sequence[Value]) -> np.dtype:
    """Floats outrank integers, whatever their width. Within a family, numbers follow expressions."""
    for family in ("f", "iu", "b"):
        members = [value for value in values if _dtype_of(value).kind in family]
        if members:
            return np.result_type(
                *map(_dtype_of, [each for each in members if isinstance(each, Expr)] or members)
            )
    raise InputError("an operation needs an operand")


def expression(value: Value, dtype: DTypeLike | None = None) -> Expr:
    dtype = _dtype_of(value) if dtype is None else dtype
    return value.astype(dtype) if isinstance(value, Expr) else const(value, dtype)


def unary(kind: str, x: Value) -> Expr:
    takes_integers = kind in ("Neg", "Abs", "Sign", "Not")
    operand = expression(x, None if takes_integers else _common_dtype([x, 0.0]))
    return Expr(core.unary(kind, operand._node), [operand])


def binary(kind: str, a: Value, b: Value) -> Expr:
    dtype = _common_dtype([a, b, 0.0] if kind in ("Div", "Pow") else [a, b])
    left, right = expression(a, dtype), expression(b, dtype)
    return Expr(core.binary(kind, left._node, right._node), [left, right])


def select(condition: Value, if_true: Value, if_false: Value) -> Expr:
    """Only the value that is chosen has to read within bounds."""
    dtype = _common_dtype([if_true, if_false])
    operands = [expression(condition), expression(if_true, dtype), expression(if_false, dtype)]
    return Expr(core.select(_nodes(operands)), operands)


def _extents(shape: Sequence[int] | int) -> list[int]:
    return [operator.index(extent) for extent in (shape if isinstance(shape, Iterable) else [shape])]


def placeholder(shape: Sequence[int] | int, dtype: DTypeLike = "float32", *, name: str) -> Tensor:
    """An input of an operator."""
    return Tensor(core.placeholder(name, _extents(shape), dtype))


def reduce_axis(extent: int, name: str = "k") -> Axis:
    """An axis for `sum`, `max`, `min` or `prod` to run over."""
    return Axis(name, extent)


def compute(shape: Sequence[int] | int, formula: Callable[..., Value], *, name: str) -> Tensor:
    """The tensor whose element at (i, j, ...) is `formula(i, j, ...)`. Its axes get the parameters' names."""
    extents = _extents(shape)
    parameters = inspect.signature(formula).parameters.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    names += [f"i{position}" for position in range(len(names), len(extents))]
    try:
        axes = [Axis(names[position], extent, position) for position, extent in enumerate(extents)]
        body = formula(*axes)
        if not isinstance(body, Reduction):
            body = expression(body)
    except InputError as error:
        raise InputError(f'stage "{name}": {error}').with_traceback(error.__traceback__) from None
    if isinstance(body, Reduction):
        return Tensor(body._stage(name, axes))
    return Tensor(core.compute(name, _nodes(axes), body._node, [], "Sum"))
