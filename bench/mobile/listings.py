"""Counts the instructions of a kernel's hottest loop in Mesa's listings for Mali and Adreno."""

import re
from dataclasses import dataclass

# The multiplications that each kind of instruction does.
PRODUCTS = {r"FMA\.f32|mad\.f|mul\.f": 1, r"FMA\.v2f16": 2, r"IDP|dp4acc": 4}


@dataclass(frozen=True)
class Facts:
    """What a compiler made of one kernel. A count that it does not print is 0."""

    failure: str = ""
    spills: bool = False
    instructions: int = 0
    products: int = 0
    # Of 32 bits.
    registers: int = 0
    threads: int = 0


@dataclass(frozen=True)
class Listing:
    instructions: list[str]
    # Each jump, as the positions of its target and of itself.
    jumps: list[tuple[int, int]]

    def hottest(self) -> list[str]:
        """The innermost loop with the most products, or else the whole kernel."""
        loops = [(first, last) for first, last in self.jumps if first <= last]
        inner = [a for a in loops if not any(b != a and a[0] <= b[0] and b[1] <= a[1] for b in loops)]
        best = max((self.instructions[first : last + 1] for first, last in inner), key=products, default=[])
        return best if products(best) else self.instructions


def matches(pattern: str, instructions: list[str]) -> int:
    return sum(bool(re.match(pattern, each)) for each in instructions)


def products(instructions: list[str]) -> int:
    return sum(matches(pattern, instructions) * count for pattern, count in PRODUCTS.items())


def resolved(instructions: list[str], labels: dict[str, int], jumps: list[tuple[str, int]]) -> Listing:
    return Listing(instructions, [(labels[label], at) for label, at in jumps if label in labels])


def adreno_listing(text: str) -> Listing:
    instructions: list[str] = []
    labels, jumps = {}, []
    for line in text.split("Native code")[-1].replace("MESA: info: ", "").splitlines()[1:]:
        if label := re.match(r"(l\d+):", line):
            labels[label[1]] = len(instructions)
        elif line.startswith("; CL"):
            break
        elif line and line[0] not in "@;" and not line.startswith("SIMD"):
            if jump := re.search(r"#(l\d+)", line):
                jumps.append((jump[1], len(instructions)))
            repeat = re.search(r"\(rpt(\d)\)", line)
            instructions += [re.sub(r"^(\(\w+\) ?)+", "", line)] * (int(repeat[1]) + 1 if repeat else 1)
    return resolved(instructions, labels, jumps)


def bifrost_listing(text: str) -> Listing:
    instructions: list[str] = []
    labels, jumps = {}, []
    for line in text[text.rindex("\nclause_0:") :].splitlines():
        if label := re.match(r"(clause_\d+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"    [*+](.*)", line):
            if jump := re.search(r"(?:JUMP|BRANCH).*(clause_\d+)", line):
                jumps.append((jump[1], len(instructions)))
            instructions.append(instruction[1])
    return resolved(instructions, labels, jumps)


def valhall_listing(text: str) -> Listing:
    instructions: list[str] = []
    jumps = []
    body = text[: text.rindex("MESA_SHADER_KERNEL shader:")]
    for line in body[body.rindex("\n}") + 1 :].splitlines()[1:]:
        if line.startswith("   "):
            if jump := re.search(r"BRANCHZ.*offset:(-\d+)", line):
                jumps.append((len(instructions) + 1 + int(jump[1]), len(instructions)))
            instructions.append(line.strip() or "?")
    return Listing(instructions, jumps)


def last_number(pattern: str, text: str) -> int:
    return int(re.findall(pattern, text)[-1])


def read_facts(text: str, most_threads: int) -> Facts:
    """Mesa builds several variants of a kernel. The last is the one for ordinary launches."""
    if "@failed" in text or "@kernel" not in text:
        return Facts(failure=text[-400:])
    return read_last_listing(text, most_threads)


def read_mali_listings(text: str, most_threads: int) -> list[Facts]:
    """Every variant of every kernel in a program."""
    listings = re.findall(
        r"^shader: MESA_SHADER_KERNEL.*?^MESA_SHADER_KERNEL shader:.*?$", text, re.DOTALL | re.MULTILINE
    )
    return [read_last_listing(listing, most_threads) for listing in listings]


def read_last_listing(text: str, most_threads: int) -> Facts:
    if "Native code" in text:
        listing = adreno_listing(text)
        spills, registers = matches("stp", listing.instructions), 4 * last_number(r"(\d+) full", text)
        threads = most_threads * last_number(r"(\d+) max_waves", text) // 16
    elif "registers used" in text:
        listing = bifrost_listing(text) if "\nclause_0:" in text else valhall_listing(text)
        spills, registers = last_number(r"(\d+):\d+ spills", text), last_number(r"(\d+) registers used", text)
        threads = most_threads // (1 if registers <= 32 else 2)
    else:
        # For Midgard it prints no statistics, but a spill shows as private memory.
        return Facts(spills=last_number(r"private=(\d+)", text) > 0)
    hottest = listing.hottest()
    return Facts(
        "", spills > 0, len(hottest) - matches("nop|NOP", hottest), products(hottest), registers, threads
    )
