"""A model's or a recipe's scores beside the controls that say whether to believe them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from trapnet.core.learning.report import Report, percent
from trapnet.core.learning.scores import Scores
from trapnet.core.learning.splits import Indices
from trapnet.core.wingbeat.corpus import Corpus, allowed_classes
from trapnet.core.wingbeat.model import Model
from trapnet.core.wingbeat.scoring import Predictions, Verdict, judge
from trapnet.core.wingbeat.training import Recipe, cross_predict, folds, leak_warnings

#: Five folds of the recipe and of the baseline, on the flights and on the quiet frames.
STEPS = 20
_BASELINE_FLIGHTS = 30_000


@dataclass(frozen=True)
class Evaluation:
    subject: str
    method: str
    verdict: Verdict
    #: The same on each recording's quietest frame. None when recordings are too short to have one.
    quiet_window: Scores | None
    warnings: list[str]
    #: A Welch PSD with extra trees, on the same folds. None for a finished model.
    baseline: Scores | None = None
    baseline_quiet_window: Scores | None = None

    @property
    def chance(self) -> float:
        return 1 / sum(each.count > 0 for each in self.verdict.taxon.per_class)

    def lines(self) -> list[tuple[str, Scores]]:
        """Each score that there is, by name."""
        named = {
            "taxon": self.verdict.taxon,
            "sex": self.verdict.sex,
            "taxon and sex": self.verdict.taxon_and_sex,
            "quiet-window control": self.quiet_window,
            "baseline": self.baseline,
            "baseline's quiet-window control": self.baseline_quiet_window,
        }
        return [(name, scores) for name, scores in named.items() if scores]

    def as_json(self) -> dict[str, Any]:
        controls = ("quiet_window", "baseline", "baseline_quiet_window")
        return {
            "subject": self.subject,
            "method": self.method,
            **self.verdict.as_json(),
            "chance": self.chance,
            **{name: getattr(self, name) and getattr(self, name).as_json() for name in controls},
            "warnings": self.warnings,
        }

    def report(self) -> Report:
        page = Report(f"Evaluation of {self.subject}")
        page.note(self.method)
        for warning in self.warnings:
            page.warning(warning)
        rows = [
            (name.capitalize(), str(scores.balanced_accuracy), scores.count) for name, scores in self.lines()
        ]
        page.table(["Score", "Balanced accuracy (95% interval)", "Flights"], rows)
        page.note(
            f"Chance is {self.chance:.1%} for the taxon. The quiet-window control uses each recording's quietest "
            "107 ms instead of its flight, and should be near chance."
            + " The baseline is a Welch PSD with extra trees, on the same folds."
            * bool(self.baseline)
        )
        page.heading("The answers that users see")
        page.table(
            ["Answer stops at", "Share of flights", "Right"],
            [(each.rank, percent(each.share), percent(each.right)) for each in self.verdict.ranks],
        )
        page.heading("The likeliest taxon, however unsure")
        page.scores(self.verdict.taxon)
        for title, scores in (("Sex", self.verdict.sex), ("Taxon and sex", self.verdict.taxon_and_sex)):
            if scores:
                page.heading(title)
                page.summary(scores)
                page.confusion(scores)
        return page


def evaluate_model(model: Model, corpus: Corpus) -> Evaluation:
    """Score a finished model on `corpus`."""
    rows = np.arange(len(corpus))
    control = corpus.control()
    quiet = None if control is None else judge(control, Predictions.of_model(model, control, rows)).taxon
    verdict = judge(corpus, Predictions.of_model(model, corpus, rows))
    method = (
        "The model answered for every flight. The scores hold only if it learnt from none of their groups."
    )
    warnings = [model.info.note] * bool(model.info.note) + _control_warnings(quiet)
    return Evaluation(f"the model {model.info.name}", method, verdict, quiet, warnings)


def evaluate_recipe(
    corpus: Corpus, method: Recipe = "best", advance: Callable[[int], None] = lambda _: None
) -> Evaluation:
    """Cross-validate a recipe, calibration and export included, with whole groups held out."""
    corpus.classes()  # Too few flights is a clearer message than too few groups.
    splits, one_group = folds(corpus)
    verdict = judge(corpus, cross_predict(corpus, splits, method, advance))
    baseline = _baseline(corpus, splits, advance)
    quiet = baseline_quiet = None
    if (control := corpus.control()) is not None:
        quiet = judge(control, cross_predict(control, splits, method, advance)).taxon
        baseline_quiet = _baseline(control, splits, advance)
    how = f"Cross-validated in {len(splits)} folds, with whole groups held out."
    warnings = leak_warnings(corpus, one_group) + _control_warnings(quiet)
    return Evaluation(f"the {method} recipe", how, verdict, quiet, warnings, baseline, baseline_quiet)


def _baseline(
    corpus: Corpus, splits: list[tuple[Indices, Indices]], advance: Callable[[int], None]
) -> Scores:
    psd = corpus.features["whole_psd_db"]
    classes = corpus.classes()
    allowed = allowed_classes(classes, corpus.taxon, corpus.sex)
    parts = []
    for learn, test in splits:
        rows = np.random.default_rng(0).permutation(learn[allowed[learn].sum(axis=1) == 1])[
            :_BASELINE_FLIGHTS
        ]
        forest = ExtraTreesClassifier(200, class_weight="balanced", random_state=0)
        forest.fit(psd[rows], allowed[rows].argmax(axis=1))
        probabilities = np.zeros((len(test), len(classes)), np.float32)
        probabilities[:, forest.classes_] = forest.predict_proba(psd[test])
        parts.append(
            Predictions.of_probabilities(classes, probabilities, np.zeros(len(test), np.uint8), test)
        )
        advance(1)
    return judge(corpus, Predictions.join(parts)).taxon


def _control_warnings(quiet: Scores | None) -> list[str]:
    if quiet is None:
        return ["There is no quiet-window control: it needs recordings of 214 ms or more."]
    if quiet.balanced_accuracy.low > 1 / sum(each.count > 0 for each in quiet.per_class) + 0.01:
        return [
            f"The quiet windows alone score {quiet.balanced_accuracy.value:.1%}, above chance. Either the "
            "background gives the label away or insects fly through them too; expect less at a new site."
        ]
    return []
