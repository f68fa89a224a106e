"""Tensor expressions: operators of your own, with a kernel on every target.

A = te.placeholder((64, 32), name="A")
k = te.reduce_axis(32)
norm = te.compute((64,), lambda i: te.sqrt(te.sum(A[i, k] ** 2, k)), name="norm")
package = tilewright.compile(te.Operator("Norm", [A], norm).graph(), "opencl")
"""

from collections.abc import Callable

from numpy.typing import DTypeLike

from tilewright import _expressions
from tilewright._expressions import (
    Axes,
    Axis,
    Expr,
    Tensor,
    Value,
    compute,
    const,
    placeholder,
    reduce_axis,
    select,
)
from tilewright._operators import Amount, Loop, Operator, Schedule


def sum(value: Value, axis: Axes) -> Expr:
    """A sum of products of floats assumes finite operands, as the built-in matmul does."""
    return _expressions.Reduction("Sum", "sum", value, axis)


def prod(value: Value, axis: Axes) -> Expr:
    return _expressions.Reduction("Product", "prod", value, axis)


def max(value: Value, axis: Axes) -> Expr:
    return _expressions.Reduction("Max", "max", value, axis)


def min(value: Value, axis: Axes) -> Expr:
    return _expressions.Reduction("Min", "min", value, axis)


def maximum(a: Value, b: Value) -> Expr:
    return _expressions.binary("Max", a, b)


def minimum(a: Value, b: Value) -> Expr:
    return _expressions.binary("Min", a, b)


def clip(x: Value, low: Value, high: Value) -> Expr:
    return maximum(minimum(x, high), low)


def cast(x: Value, dtype: DTypeLike) -> Expr:
    """Floats become integers by truncation, saturating."""
    return _expressions.expression(x, dtype)


def _function(kind: str) -> Callable[[Value], Expr]:
    return lambda x: _expressions.unary(kind, x)


sign, floor, ceil, round = map(_function, ["Sign", "Floor", "Ceil", "Round"])
sqrt, exp, log, erf, sigmoid, softplus = map(_function, ["Sqrt", "Exp", "Log", "Erf", "Sigmoid", "Softplus"])
sin, cos, tan, asin, acos, atan = map(_function, ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan"])
sinh, cosh, tanh, asinh, acosh, atanh = map(_function, ["Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"])
isnan, isinf = map(_function, ["IsNan", "IsInf"])

__all__ = [
    "Amount", "Axis", "Expr", "Loop", "Operator", "Schedule", "Tensor", "acos", "acosh", "asin", "asinh",
    "atan", "atanh", "cast", "ceil", "clip", "compute", "const", "cos", "cosh", "erf", "exp", "floor",
    "isinf", "isnan", "log", "max", "maximum", "min", "minimum", "placeholder", "prod", "reduce_axis",
    "round", "select", "sigmoid", "sign", "sin", "sinh", "softplus", "sqrt", "sum", "tan", "tanh",
]  # fmt: skip
