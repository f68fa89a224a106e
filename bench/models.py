"""Times models and single operators beside their peers, and checks every output: `python -m bench.models`.

The exit status is 1 if an output was wrong or a contender failed; the other results are still given.
"""

import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.contenders import Contender, package_contender, race
from bench.peers import PEERS, PeerProcess, Setting
from bench.product import Product, add_product_arguments
from bench.results import FLOAT_VERSION, MAIN_PEER, TUNED, UNTUNED, Outcome, print_summary, summarise
from bench.work import Kind, Work
from bench.works import GROUPS, WORKS, float_version, make_work


@contextlib.contextmanager
def noting_failure(name: str, outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        outcome.failures[name] = str(error) if isinstance(error, RuntimeError) else traceback.format_exc()


class Comparison:
    def __init__(
        self, arguments: argparse.Namespace, product: Product, peers: dict[str, PeerProcess]
    ) -> None:
        self._arguments, self._product, self._peers = arguments, product, peers
        self._peak = 0.0

    def _tuning_seconds(self, work: Work) -> float:
        return float(self._arguments.tune_operators if work.kind == Kind.OPERATOR else self._arguments.tune)

    def _ours(self, work: Work, outcome: Outcome, suffix: str = "") -> list[Contender]:
        # With caches of its own, so that the first compilation is cold.
        product = replace(self._product, home=self._product.home / work.name)
        product.home.mkdir()
        common: list[str | Path] = [work.model, "--input", work.inputs_file, "--target", product.target]
        common += ["--no-shipped-records", "--precision", product.precision]
        untuned, tuned = product.home / "untuned.twp", product.home / "tuned.twp"
        start = time.perf_counter()
        plan = product.report("compile", *common, "-o", untuned)
        details = {"device": plan["device"], "compile_s": time.perf_counter() - start}
        contenders = [package_contender(UNTUNED + suffix, product, untuned, work)]
        details["first_result_s"] = time.perf_counter() - start
        print(f"  {work.model.name}: cold compile {details['compile_s']:.1f} s,", end=" ")
        print(f"first result after {details['first_result_s']:.1f} s", flush=True)

        budget = self._tuning_seconds(work)
        with noting_failure(TUNED + suffix, outcome):
            common += ["--db", self._arguments.db or product.home / "records.db"]
            start, seconds = time.perf_counter(), 0.0
            if budget:
                tuning = details["tuning"] = product.report("tune", *common, "--budget", f"{budget}s")
                seconds = time.perf_counter() - start
                print(
                    f"  tuned for {seconds:.0f} s: {tuning['trials']} trials, {tuning['verdict']}", flush=True
                )
            if budget or self._arguments.db:
                product.call("compile", *common, "-o", tuned)
                contenders.append(package_contender(TUNED + suffix, product, tuned, work, seconds))
        if suffix:
            outcome.details["float_version"] = details
        else:
            outcome.details, outcome.flops = details, plan["flops"]
            with noting_failure("Measuring the peak", outcome):
                # A neighbour's load only ever lowers it.
                outcome.peak_gflops = self._peak = max(self._peak, product.peak_gflops(untuned))
        return contenders

    def _theirs(self, work: Work, outcome: Outcome) -> list[Contender]:
        contenders: list[Contender] = []
        for position, name in enumerate(name for name in self._peers if PEERS[name].takes(work)):
            folder = self._product.home / work.name / name
            folder.mkdir()
            seconds = self._arguments.tune_peers or self._tuning_seconds(work)
            product, device = self._product, outcome.details["device"]
            setting = Setting(product.threads, device, seconds, folder, product.has_vnni, product.precision)
            with noting_failure(name, outcome):
                entered = self._peers[name].contenders(work, setting)
                contenders += entered
                outcome.peers |= dict.fromkeys([MAIN_PEER, name] if position == 0 else [name], entered[0].row)
        return contenders

    def run(self, name: str) -> Outcome:
        outcome, folder = Outcome(), self._arguments.keep or self._product.home
        with noting_failure(name, outcome):
            work = make_work(name, folder)
            outcome.kind = work.kind
            contenders = self._ours(work, outcome)
            if work.kind == Kind.QUANTISED:
                with noting_failure("Its float version", outcome):
                    contenders += self._ours(float_version(work, folder), outcome, FLOAT_VERSION)
            contenders += self._theirs(work, outcome)
            outcome.rows = [contender.row for contender in contenders]
            outcome.failures |= race(contenders, self._arguments.rounds, self._arguments.seconds)
        return outcome


def duration(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"expected a time such as 30s or 2m, got {text!r}")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600}[match[2]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=[*GROUPS, *WORKS],
        metavar="WORK",
        help=f"of {', '.join(WORKS)}, or the groups {', '.join(GROUPS)} "
        "(default: float and quantised on the CPU, else networks and operators)",
    )
    add(
        "--peers",
        nargs="*",
        choices=PEERS,
        help="default: the device's; tvm, torch.compile and tinygrad only with a tuning time",
    )
    add("--precision", choices=["fp32", "fp16"], default="fp32", help="ours, and that of the torch peers")
    add("--rounds", type=int, default=5)
    add("--seconds", type=float, default=1, help="a contender's time in a round (default: 1)")
    add(
        "--tune",
        type=duration,
        default=0,
        metavar="TIME",
        help="also time each model after tuning it, as for 2m",
    )
    add("--tune-operators", type=duration, metavar="TIME", help="default: a quarter of --tune")
    add("--tune-peers", type=duration, metavar="TIME", help="for peers that tune (default: as --tune)")
    add("--db", type=Path, help="also time each work with these records, which --tune adds to")
    add(
        "--keep",
        type=Path,
        metavar="FOLDER",
        help="leave the models, inputs and expected outputs here, and use the exported ones that are",
    )
    add_product_arguments(parser)
    arguments = parser.parse_args()
    if arguments.rounds < 1 or not arguments.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    if arguments.tune_operators is None:
        arguments.tune_operators = arguments.tune / 4
    return arguments


def main() -> int:
    arguments = parse_arguments()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    for folder in (arguments.keep, *(file and file.parent for file in (arguments.db, arguments.json))):
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
    outcomes: dict[str, Outcome] = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        product = replace(Product.from_arguments(arguments, Path(scratch)), precision=arguments.precision)
        print(product.describe_hardware())
        hardware = product.hardware() | {"precision": product.precision}
        may_tune = arguments.tune or arguments.tune_peers
        usual = [
            name
            for name, peer in PEERS.items()
            if peer.on_cpu == product.on_cpu and (may_tune or not peer.tunes)
        ]
        peers = {
            name: stack.enter_context(contextlib.closing(PeerProcess(peer)))
            for name, peer in PEERS.items()
            if name in (usual if arguments.peers is None else arguments.peers)
        }
        comparison = Comparison(arguments, product, peers)
        chosen = arguments.models or (["float", "quantised"] if product.on_cpu else ["networks", "operators"])
        for name in dict.fromkeys(name for each in chosen for name in GROUPS.get(each, [each])):
            print(f"\n{name}", flush=True)
            outcomes[name] = comparison.run(name)
            outcomes[name].print()
            if arguments.json:
                models = {name: outcome.to_json() for name, outcome in outcomes.items()}
                results = {"hardware": hardware, "models": models, "summary": summarise(outcomes)}
                arguments.json.write_text(json.dumps(results, indent=1))
    print_summary(summarise(outcomes))
    return 0 if all(outcome.passed for outcome in outcomes.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
