"""Trains the networks of schedules/learned_costs.json on what `bench.costs.collect` has measured.

python -m bench.costs.train samples.jsonl

Needs torch. With --hold-out it leaves a fifth of the blocks out, and says how well it chooses for those.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

NETWORKS = Path(__file__).resolve().parents[2] / "schedules" / "learned_costs.json"
# The templates of a family have the same traits, and learn together.
FAMILIES = [("staged", "direct", "matrix"), ("attention",), ("matrix_attention",)]
WIDTHS = (64, 24)
# The second is the host's share of a launch. With it, the shortest one comes to Machine::launch.
CYCLES_PER_MICROSECOND, HOST_MICROSECONDS = 1980, 1.3


@dataclass
class Samples:
    inputs: Any
    # The logarithms of the measured cycles, and of the schedule's own estimate.
    measured: Any
    estimated: Any
    templates: Any
    # Configs of one workload have the same number.
    workloads: Any
    blocks: Any

    def where(self, chosen: Any) -> "Samples":
        return Samples(**{name: values[chosen] for name, values in vars(self).items()})


def own_microseconds(line: dict[str, Any]) -> list[float]:
    """Without the launches that the template's estimate leaves out."""
    times: list[float] = line["microseconds"]
    if line["schedule"].startswith("winograd"):
        times = times[:-1]
    return times[-2:] if line["config"].get("parts", 1) > 1 else times[-1:]


def read(lines: list[dict[str, Any]], family: tuple[str, ...]) -> Samples:
    own = [line for line in lines if line["traits"] and line["schedule"].rpartition(".")[2] in family]
    numbers: dict[tuple[int, str, str], int] = defaultdict(lambda: len(numbers))
    traits = torch.tensor([line["traits"] for line in own])
    times = torch.tensor([sum(each + HOST_MICROSECONDS for each in own_microseconds(line)) for line in own])
    return Samples(
        torch.log2(traits + 0.125),
        torch.log2(CYCLES_PER_MICROSECOND * times),
        torch.log2(traits[:, 0]),
        torch.tensor([family.index(line["schedule"].rpartition(".")[2]) for line in own]),
        torch.tensor([numbers[line["seed"], line["workload"], line["schedule"]] for line in own]),
        torch.tensor([line["seed"] for line in own]),
    )


def network(inputs: int, widths: tuple[int, ...]) -> Any:
    layers = []
    for before, after in zip((inputs, *widths), (*widths, 1), strict=True):
        layers += [torch.nn.Linear(before, after), torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


def fit(model: Any, inputs: Any, targets: Any, weights: Any, steps: int, decay: float) -> Any:
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    for batch in torch.multinomial(weights, 256 * steps, replacement=True).view(steps, -1):
        optimiser.zero_grad()
        torch.nn.functional.smooth_l1_loss(model(inputs[batch])[:, 0], targets[batch], beta=0.05).backward()
        optimiser.step()
        schedule.step()
    return model.requires_grad_(False)


def train(samples: Samples, count: int, teachers: int) -> list[Any]:
    """A network for each of the family's templates.

    A few large ones learn from the samples. Each small one learns from their mean, between the samples too.
    """
    mean, deviation = samples.inputs.mean(0), samples.inputs.std(0).clamp(min=0.3)
    scaled, gaps = (samples.inputs - mean) / deviation, samples.measured - samples.estimated

    def marked(inputs: Any, templates: Any) -> Any:
        return torch.cat([inputs, 2.0 * torch.nn.functional.one_hot(templates, count)], 1)

    # Only the order among the fast configs matters, so they weigh more.
    best = torch.zeros(int(samples.workloads.max()) + 1).scatter_reduce(
        0, samples.workloads, samples.measured, "amin", include_self=False
    )
    weights = 0.25 + torch.exp2(2 * (best[samples.workloads] - samples.measured))
    # So do the long kernels, which are few among the samples and much of a model's time.
    weights *= torch.exp2(0.6 * (best[samples.workloads] - best.min()).clamp(max=3))
    inputs, steps = marked(scaled, samples.templates), 2000 + len(gaps) // 3
    large = [
        fit(network(inputs.shape[1], (96, 96, 48)), inputs, gaps, weights, steps, 0.3)
        for _ in range(teachers)
    ]
    small = []
    for template in range(count):
        own = samples.templates == template
        points = scaled[own].repeat(12, 1)
        points[int(own.sum()) :] += 0.15 * torch.randn_like(points[int(own.sum()) :]) * scaled[own].std(0)
        answers = torch.stack(
            [each(marked(points, torch.full((len(points),), template)))[:, 0] for each in large]
        )
        # Where the large ones disagree, the default should not go.
        targets = answers.mean(0) + 0.5 * answers.std(0)
        model = fit(network(points.shape[1], WIDTHS), points, targets, weights[own].repeat(12), 20000, 0.01)
        model[0].weight /= deviation
        model[0].bias -= model[0].weight @ mean
        small.append(model)
    return small


def describe(model: Any, samples: Samples) -> str:
    def loss(guesses: Any) -> float:
        """What the config that is guessed fastest takes beyond the fastest, as a mean over workloads."""
        groups = [samples.workloads == number for number in samples.workloads.unique()]
        gaps = [
            samples.measured[g][guesses[g].argmin()] - samples.measured[g].min()
            for g in groups
            if g.sum() > 2
        ]
        return float(torch.exp2(torch.stack(gaps).mean())) - 1

    guesses = samples.estimated + model(samples.inputs)[:, 0]
    error = float(torch.exp2((guesses - samples.measured).abs().median())) - 1
    own, plain = loss(guesses), loss(samples.estimated)
    return f"median error {error:.1%}; its choice loses {own:.1%}, and the estimate's {plain:.1%}"


def as_json(model: Any) -> list[dict[str, list[float]]]:
    def rounded(values: Any) -> list[float]:
        return [float(f"{value:.4g}") for value in np.ravel(values.numpy())]

    return [{"weights": rounded(layer.weight.T), "biases": rounded(layer.bias)} for layer in model[::2]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--hold-out", action="store_true")
    parser.add_argument("--teachers", type=int, default=4)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    lines = [json.loads(line) for path in arguments.samples for line in path.read_text().splitlines()]
    networks = {}
    for family in FAMILIES:
        samples = read(lines, family)
        is_test = (samples.blocks % 5 == 0) & arguments.hold_out
        for template, model in enumerate(train(samples.where(~is_test), len(family), arguments.teachers)):
            own = samples.templates == template
            judged = samples.where(own & is_test if arguments.hold_out else own)
            print(f"{family[template]}: {int(own.sum())} samples; {describe(model, judged)}", flush=True)
            networks[family[template]] = as_json(model)
    if not arguments.hold_out:
        NETWORKS.write_text(json.dumps(networks, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
