"""Each mistake in an algorithm or a schedule is an InputError that names the stage and the cause."""

import functools

import pytest

import tilewright as tw
from tilewright import te

A = te.placeholder((2048, 2048), name="A")
ROWS = te.placeholder(8, "int32", name="rows")
K = te.reduce_axis(2048)
DOUBLED = te.compute(A.shape, lambda i, j: 2 * A[i, j], name="doubled")
C = te.compute(A.shape, lambda i, j: te.sum(DOUBLED[i, K] * A[K, j], K), name="C")


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (
            lambda i: A[i - 1, 0],
            'reads "A" out of bounds: axis 0 has 2048 elements, but the index is -1 where i = 0',
        ),
        (
            lambda i: te.sum(A[0, i + K], K),
            "axis 1 has 2048 elements, but the index is 2048 where i = 1, k = 2047",
        ),
        (lambda i: te.select(i > 0, A[i - 2, 0], 0), "the index is -1 where i = 1"),
        (lambda i: te.select(i > 0, 0, A[i - 1, 0]), "the index is -1 where i = 0"),
        (lambda i: te.select((i > 0) | (i < 4), A[i - 1, 0], 0), "the index is -1 where i = 0"),
        (lambda i: A[i * 2**30 * 2 // 2**30, 0], "the index is -2 where i = 1"),
        (lambda i: A[ROWS[i], 0], r"depends on the data, so it may be out of bounds: clip it to \[0, 2047\]"),
        (lambda i: A[te.maximum(ROWS[i], 0), 0], "depends on the data"),
        (lambda i: A[i], "takes 2 indices, not 1"),
        (lambda i: A[i / 2, 0], "float32, not an integer"),
        (lambda i: A[i, :], "expected an expression or a number"),
        (lambda i: A[i, K], 'the axis "k", which is neither its own nor reduced'),
        (lambda i: te.sum(A[i, 0], i), 'loops over the axis "i" twice'),
        (lambda i: te.sum(A[i, 0], K + 1), "runs over axes"),
        (lambda i: A[i, 0] if i > 0 else 0, "use te.select"),
        (lambda i: A[i, 0] & 1, "And: expected integers"),
        (lambda i: i + 2**40, "does not fit in int32"),
        (lambda i: sum(A[i, j] for j in range(2000)), "nested past the limit"),
    ],
)
def test_a_wrong_algorithm(formula, cause):
    with pytest.raises(tw.InputError, match=f'stage "out": .*{cause}'):
        te.compute(8, formula, name="out")


@pytest.mark.parametrize(
    "formula",
    [
        lambda i: A[te.clip(ROWS[i], 0, 2047), ROWS[i] % 2048],
        lambda i: A[i - i // 2 * 2, te.cast(i * 0.5, "int32")],
        lambda i: te.sum(te.select(i >= K, A[i - K, 0], 0), K),
        lambda i: functools.reduce(lambda x, _: x * x + x, range(60), A[i, 0] * 0),
    ],
)
def test_what_only_looks_wrong_compiles(formula):
    op = te.Operator("Fine", [A, ROWS], te.compute(8, formula, name="out"))
    assert "__kernel" in op.source("opencl")


def test_an_operator_lists_its_placeholders():
    with pytest.raises(tw.InputError, match='operator "Op": it reads "A", which is not among its inputs'):
        te.Operator("Op", [ROWS], C)


def staged_at_the_top(s, i, j, k):
    s.bind("block", i)
    s.stage(A, i, "local")


def prefetch_inside_a_loop(s, i, j, k):
    outer, _ = s.split(k, 4)
    s.stage(A, outer, "local")
    s.prefetch(outer)


@pytest.mark.parametrize(
    ("target", "directives", "cause"),
    [
        (
            "opencl",
            lambda s, i, j, k: s.bind("thread", k),
            '"k" reduces, so it cannot be bound to threads.*race',
        ),
        ("cpu", lambda s, i, j, k: s.bind("block", s.split(k, 4)[0]), '"k.outer" reduces'),
        ("cpu", lambda s, i, j, k: s.vectorize(k), "cannot be vectorised"),
        ("cpu", lambda s, i, j, k: s.vectorize(j), '"j" is not innermost'),
        ("cpu", lambda s, i, j, k: s.bind("thread", i), "the CPU has no work-groups"),
        ("cpu", lambda s, i, j, k: s.stage(A, i, "local"), "the CPU has no local memory"),
        ("cpu", lambda s, i, j, k: s.split(i, 0), "factor must be from 1"),
        ("cpu", lambda s, i, j, k: s.split(i, s.knob("tile", [4, 0])), "factor must be from 1"),
        ("cpu", lambda s, i, j, k: (s.split(i, 2), s.unroll(i)), '"i" is gone'),
        ("cpu", lambda s, i, j, k: (s.unroll(i), s.split(i, 2)), "already unrolled"),
        ("cpu", lambda s, i, j, k: s.reorder(i, j, i), '"i" is named twice'),
        ("cpu", lambda s, i, j, k: s.fuse(j, i), "is not just inside"),
        ("cpu", lambda s, i, j, k: s.fuse(j, k), "only one of"),
        ("cpu", lambda s, i, j, k: s.reorder(i, s.loops(DOUBLED)[0]), 'mixed with those of "doubled"'),
        ("cpu", lambda s, i, j, k: s.compute_inline(C), "a reduction cannot be inlined"),
        ("cpu", lambda s, i, j, k: s.stage(C, i), 'does not read "C"'),
        ("cpu", lambda s, i, j, k: s.stage(A, i, order=(0, 0)), "its 2 axes once each"),
        ("cpu", lambda s, i, j, k: s.unroll(i, j, k), r"unrolls \d+ steps, and the limit is 1024"),
        ("cpu", lambda s, i, j, k: s.reorder(k, i, j), "totals and private copies take 16777216 bytes"),
        (
            "opencl",
            lambda s, i, j, k: s.bind("thread", i, j),
            "work-group has 4194304 threads, and the device allows",
        ),
        ("opencl", staged_at_the_top, r"needs 16777\d+ bytes of local memory, and the device has"),
        ("opencl", prefetch_inside_a_loop, 'cannot prefetch, as "i" is outside it'),
    ],
)
def test_an_illegal_schedule(target, directives, cause):
    op = te.Operator("Op", [A], C)
    s = te.Schedule(op, target)

    def use():
        directives(s, *s.loops())
        op.register(s)
        tw.compile(op.graph(), target)

    with pytest.raises(tw.InputError, match=f'stage "C": .*{cause}'):
        use()


def test_a_config_keeps_to_the_knobs():
    op = te.Operator("Op", [A], C)
    s = te.Schedule(op, "cpu")
    s.split(s.loops()[0], s.knob("tile", [2, 4]))
    op.register(s)
    with pytest.raises(tw.InputError, match='"tile" must be one of 2, 4, not 3'):
        op.graph({"tile": 3})
    with pytest.raises(tw.InputError, match='no schedule has a knob "tiles"'):
        op.graph({"tiles": 2})
