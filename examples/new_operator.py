"""Writes a matmul from scratch, schedules it, checks it and tunes it.

python -m examples.new_operator [--target cpu|opencl] [--size 256] [--budget 20s]
"""

import argparse

import tilewright
from tilewright import te


def matmul(rows: int, columns: int, depth: int) -> te.Operator:
    a = te.placeholder((rows, depth), name="A")
    b = te.placeholder((depth, columns), name="B")
    r = te.reduce_axis(depth, "k")
    c = te.compute((rows, columns), lambda i, j: te.sum(a[i, r] * b[r, j], r), name="C")
    op = te.Operator("OwnMatMul", [a, b], c)

    s = te.Schedule(op, "cpu")  # A task packs a panel of B, and sweeps it with tiles of registers.
    i, j, k = s.loops()
    i_task, i_tile, row = s.split(i, s.knob("tiles", [256, 64, 32, 16]), s.knob("rows", range(2, 13), 6))
    j_task, j_vector = s.split(j, 8 * s.knob("width", [1, 2, 3, 4, 6, 8], 2))
    k_outer, k_inner = s.split(k, s.knob("unroll", [1, 2, 4, 8], 4))
    s.reorder(i_task, j_task, i_tile, k_outer, k_inner, row, j_vector)
    s.bind("block", i_task, j_task)
    s.stage(b, at=j_task, vector=16)
    s.unroll(k_inner, row)
    s.vectorize(j_vector)
    op.register(s)

    s = te.Schedule(op, "opencl")  # A group stages both operands. Each thread sums a few tiles of 4 x 4.
    i, j, k = s.loops()
    i_group, i_tile, y, i4 = s.split(i, s.knob("tall", [1, 2, 4], 2), s.knob("ys", [4, 8, 16], 16), 4)
    j_group, j_tile, x, j4 = s.split(j, s.knob("wide", [1, 2, 4], 2), s.knob("xs", [8, 16, 32], 16), 4)
    k_outer, k_inner = s.split(k, s.knob("depth", [4, 8, 16, 32], 8))
    s.reorder(i_group, j_group, y, x, k_outer, k_inner, i_tile, j_tile, i4, j4)
    s.bind("block", i_group, j_group)
    s.bind("thread", y, x)
    s.stage(a, at=k_outer, memory="local", vector=4, order=(1, 0), padding=4)
    s.stage(b, at=k_outer, memory="local", vector=4)
    s.stage(a, at=i_tile, vector=4)
    s.prefetch(k_outer, s.knob("prefetch", [0, 1, 2], 2))
    s.unroll(k_inner, i_tile, j_tile, i4)
    s.vectorize(j4)
    op.register(s)
    return op


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--budget", default="20s")
    parser.add_argument("--db", help="tuning records; by default the user's")
    arguments = parser.parse_args()

    op = matmul(arguments.size, arguments.size, arguments.size)
    result = tilewright.tune(op.graph(), arguments.target, budget=arguments.budget, db=arguments.db)
    print(op.loops(arguments.target, db=arguments.db))
    print(f"{result.trials} trials: {result.before_ms:.3f} ms before, {result.after_ms:.3f} ms after")
    report = op.check(arguments.target, db=arguments.db)
    if not report:
        raise SystemExit("\n".join(report.problems))
    print(f"checked against the unscheduled algorithm: error {report.errors['C']:.1e}")


if __name__ == "__main__":
    main()
