"""What a run says: a line as each step ends, and at last the skips and the failures."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.runner.results import Result, fault_of_skip
from tests.runner.steps import Step

MAX_FAILURES_SHOWN = 10  # Of each step.


@dataclass
class Ended:
    step: Step
    status: int
    seconds: float
    results: list[Result] = field(default_factory=list)

    def having(self, outcome: str) -> list[Result]:
        return [result for result in self.results if result.outcome == outcome]

    def failures(self, in_ci: bool) -> list[str]:
        """For each, the command that runs it again."""
        lines = [result.again for result in self.having("failed")]
        if not lines and self.status != 0:
            lines.append(self.step.line)
        elif self.step.read and not self.results:
            lines.append(f"{self.step.line}  # ran no test")
        for skip in self.having("skipped") if in_ci else []:
            if fault := fault_of_skip(skip.reason):
                lines.append(f"{skip.again}  # skipped ({skip.reason}), but {fault}")
        return list(dict.fromkeys(lines))

    def line(self, in_ci: bool) -> str:
        counts = Counter(result.outcome for result in self.results)
        tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
        verdict = "FAILED" if self.failures(in_ci) else "ok"
        return f"{verdict:6} {self.step.name:16} {self.seconds:4.0f} s  {tally}".rstrip()


def skip_lines(ended: list[Ended]) -> list[str]:
    """One line for each file or program. The steps' logs name every test."""
    places: dict[str, Counter[str]] = defaultdict(Counter)
    for one in ended:
        for skip in one.having("skipped"):
            places[skip.reason][skip.name.partition(":")[0]] += 1
    lines = []
    for reason, counts in sorted(places.items()):
        fault = fault_of_skip(reason)
        lines.append(
            f"Skipped ({reason})" + (f", which fails CI, since {fault}:" if fault else ":")
        )
        lines += [f"  {count} in {place}" for place, count in sorted(counts.items())]
    return lines


def failure_lines(ended: list[Ended], in_ci: bool) -> list[str]:
    lines = []
    for one in ended:
        if failures := one.failures(in_ci):
            lines.append(f"{one.step.name} failed; its log is {one.step.log}. To run it again:")
            lines += [f"  {again}" for again in failures[:MAX_FAILURES_SHOWN]]
            if len(failures) > MAX_FAILURES_SHOWN:
                lines.append(f"  and {len(failures) - MAX_FAILURES_SHOWN} more")
    return lines
