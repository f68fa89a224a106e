"""The operators and schedules of `tilewright.te`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from tilewright._core import CheckReport, Graph, InputError, Term, check
from tilewright._core import te as core
from tilewright._expressions import Tensor

Loop: TypeAlias = core.Loop
Amount: TypeAlias = core.Amount
Config: TypeAlias = Mapping[str, int] | None


def _amount(size: int | Amount) -> Amount:
    return size if isinstance(size, core.Amount) else Amount(operator.index(size))


def _stage(tensor: Tensor) -> core.Stage:
    if not isinstance(tensor, Tensor):
        raise InputError(f"expected a tensor from te.placeholder or te.compute, got {tensor!r}")
    return tensor._stage


class Operator:
    """An algorithm with its schedules. Call it on a GraphBuilder's terms to make it a node."""

    def __init__(self, name: str, inputs: Sequence[Tensor], output: Tensor) -> None:
        self._operator = core.Operator(name, [_stage(each) for each in inputs], _stage(output))
        self.name, self.inputs, self.output = name, tuple(inputs), output

    def __getitem__(self, name: str) -> Tensor:
        """The stage of this name."""
        return Tensor(self._operator.stage(name))

    def __call__(self, *terms: Term) -> Term:
        return self._operator.apply(terms)

    def register(self, schedule: Schedule) -> None:
        """Gives the operator the schedule as it is now. Graphs that were made before do not change."""
        schedule._schedule.add_to(self._operator)

    def graph(self, config: Config = None) -> Graph:
        """This operator alone, to compile or tune. `config` fixes knobs."""
        return self._operator.pinned(config or {}).graph()

    def loops(self, target: str, config: Config = None, **options: Any) -> str:
        """The loops that `compile` gives it with these options."""
        return str(core.loops(self._operator.pinned(config or {}), target, **options))

    def source(self, target: str, config: Config = None, **options: Any) -> str:
        """Its OpenCL C, or for the CPU the statements from which native code is generated."""
        return str(core.source(self._operator.pinned(config or {}), target, **options))

    def check(self, target: str, config: Config = None, **options: Any) -> CheckReport:
        """Compares its kernels with the unscheduled algorithm. Takes the options of `tilewright.check`."""
        return check(self.graph(config), target, **options)


class Schedule:
    """How an operator's loops run on one target. A size is a number, a knob, or a product of them."""

    def __init__(self, op: Operator, target: str, name: str = "own") -> None:
        """`target` is cpu, opencl, intel_gen9, mali or adreno. One for opencl also serves the other three."""
        self._schedule = core.Schedule(op._operator, target, name)
        self._output = op.output

    def knob(self, name: str, values: Iterable[int], default: int | None = None) -> Amount:
        """Something to tune. Untuned it is `default`, or else the first value."""
        return self._schedule.knob(name, list(values), default)

    def loops(self, stage: Tensor | None = None) -> list[Loop]:
        """A stage's loops, by default the output's, outermost first: at first its axes and reduce axes."""
        return list(self._schedule.loops(_stage(self._output if stage is None else stage)))

    def split(self, loop: Loop, *factors: int | Amount) -> list[Loop]:
        """Gives an outer loop, and one inside it for each factor. The factors need not divide the extent."""
        sizes = [_amount(factor) for factor in factors]
        loops = []
        for position, size in enumerate(sizes):
            block = size
            for inner in sizes[position + 1 :]:
                block = block * inner
            outer, loop = self._schedule.split(loop, block)
            loops.append(outer)
        return [*loops, loop]

    def fuse(self, outermost: Loop, *loops: Loop) -> Loop:
        """Joins loops, each of which is just inside the one before."""
        for loop in loops:
            outermost = self._schedule.fuse(outermost, loop)
        return outermost

    def reorder(self, *loops: Loop) -> None:
        """Puts the loops in this order, outermost first, in the places that they hold among the others."""
        self._schedule.reorder(loops)

    def vectorize(self, loop: Loop) -> None:
        """The loop must end up innermost."""
        self._schedule.vectorize(loop)

    def unroll(self, *loops: Loop) -> None:
        for loop in loops:
            self._schedule.unroll(loop)

    def bind(self, to: Literal["block", "thread"], *loops: Loop) -> None:
        """Blocks are work-groups on OpenCL, and tasks on the CPU. Threads are those of a work-group."""
        if to not in ("block", "thread"):
            raise InputError(f'loops are bound to "block" or "thread", not {to!r}')
        for loop in loops:
            self._schedule.bind(loop, to == "block")

    def stage(
        self,
        tensor: Tensor,
        at: Loop,
        memory: Literal["private", "local"] = "private",
        *,
        vector: int | Amount = 1,
        order: Sequence[int] = (),
        padding: int | Amount = 0,
    ) -> None:
        """In each step of `at`, first copies the part of `tensor` that the step reads.

        The threads of a group fill local memory together. The copy moves up to `vector` lanes at once, keeps
        the tensor's axes in `order`, and leaves `padding` elements after each innermost run.
        """
        if memory not in ("private", "local"):
            raise InputError(f'a copy is in "private" or "local" memory, not {memory!r}')
        self._schedule.stage(_stage(tensor), at, memory == "local", _amount(vector), order, _amount(padding))

    def prefetch(self, loop: Loop, copies: int | Amount = 1) -> None:
        """Loads the next step's local copies during this step: 0 not, 1 to registers, 2 double-buffered."""
        self._schedule.prefetch(loop, _amount(copies))

    def compute_inline(self, stage: Tensor) -> None:
        """Computes an elementwise stage wherever it is read."""
        self._schedule.compute_inline(_stage(stage))

    def compute_root(self, stage: Tensor) -> None:
        """Stores a stage whole, from a kernel of its own."""
        self._schedule.compute_root(_stage(stage))
