"""Models past a limit, and small ones that ask for much. bench/limits.py times the refusals."""

import pytest

from bench.limits import PAST_A_LIMIT, cost_of, nested_branches, parsed


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_model_past_a_limit_is_refused_within_a_gigabyte(name):
    make, message = PAST_A_LIMIT[name]
    cost = cost_of(make(), "reference", capped=True)
    assert (cost.status, message in cost.message) == (2, True), cost.message


def test_subgraphs_may_nest_up_to_the_limit():
    assert cost_of(nested_branches(32), "reference").status == 0


@pytest.mark.parametrize(
    "body",
    [
        "s = Constant<value_ints=[4000, 4000]>()  a = ConstantOfShape(s)  y = MatMul(a, a)",
        "s = Constant<value_ints=[200000000]>()  a = ConstantOfShape<value=bool[1]{1}>(s)  y = Not(a)",
        "a = Constant<value=float[1,1,1,1]{1}>()"
        "y = MaxPool<kernel_shape=[40000, 40000], pads=[0, 0, 39999, 39999]>(a)",
    ],
)
def test_loading_leaves_heavy_work_on_constants_undone(body):
    cost = cost_of(parsed(f"() => (y) {{ {body} }}"), "reference", capped=True)
    assert cost.status == 0, cost.message
