"""Holds the rules, indexed by anchor. They are loaded once per process."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from ddp_watch.analyzer.diagnosing import facts
from ddp_watch.analyzer.diagnosing.reruns import RELAUNCH_ANCHORS
from ddp_watch.analyzer.diagnosing.training_progress import NAN_ANCHORS, NOHUP
from ddp_watch.analyzer.parsing import exits
from ddp_watch.analyzer.reading.anchors import AnchorFinder, best_finder
from ddp_watch.signatures.loader import load_rules
from ddp_watch.signatures.records import Rule, RuleSet

# These keep the failures that no rule describes, and those whose own anchor a wrap or a colour code has split.
_FAILURE_ANCHORS = ("Traceback (most", "Error", "Exception", "NCCL WARN", "terminate called")
# The anchors of failures, exits and reruns that the analyzer reads by itself, with or without a rule.
SIGNS_OF_TROUBLE = frozenset(
    anchor.encode()
    for anchor in (*_FAILURE_ANCHORS, *exits.ANCHORS, exits.TORCHRUN_ROOT_CAUSE, *NAN_ANCHORS, NOHUP, *RELAUNCH_ANCHORS)
)


class Catalog:
    def __init__(self, rule_set: RuleSet, make_finder: Callable[[Sequence[bytes]], AnchorFinder] = best_finder) -> None:
        self.advice, self.site_advice = rule_set.advice, rule_set.site_advice
        self.rules = {rule.id: rule for rule in rule_set.rules}
        self.exit_rules = [rule for rule in rule_set.rules if rule.exit]
        self._by_anchor: dict[str, list[Rule]] = {}
        for rule in rule_set.rules:
            for anchor in rule.anchors:
                self._by_anchor.setdefault(anchor, []).append(rule)
        self.finder = make_finder([*SIGNS_OF_TROUBLE, *map(str.encode, (*self._by_anchor, *facts.ANCHORS))])

    def anchors_in(self, text: str) -> set[str]:
        return {anchor.decode() for anchor in self.finder.present(text.encode())}

    def rules_for(self, anchors: set[str]) -> list[Rule]:
        rules = {rule.id: rule for anchor in anchors for rule in self._by_anchor.get(anchor, ())}
        return [rules[rule_id] for rule_id in sorted(rules)]


@cache
def load_catalog(rule_folders: tuple[Path, ...] = ()) -> Catalog:
    return Catalog(load_rules(rule_folders))
