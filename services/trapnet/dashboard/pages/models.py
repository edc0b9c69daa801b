"""Models, their scores, and how a model on trial agrees with the answers that count."""

import asyncio
import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from trapnet.core.surveillance.taxa import split_label
from trapnet.dashboard.drop import FileDrop
from trapnet.dashboard.forms import Action, ask
from trapnet.dashboard.tables import Cell, figure_cell, table, taxon_cell
from trapnet.dashboard.visit import Panel, Visit, page
from trapnet.dashboard.widgets import box, button, card, facts, heading, nothing, notice, pill, prose, text
from trapnet.dashboard.wording import amount, day, taxon_name
from trapnet.v1.models_pb2 import AnswerPair, Model

_SCORES = {"balanced_accuracy": "Balanced accuracy", "macro_f1": "Macro F1"}
_TRIAL_DAYS = 90
_percent = "{:.0%}".format


@page("/models", "Models")
async def models(visit: Visit) -> None:
    async def show() -> None:
        found = (await visit.api.every("ListModels", "models"))[::-1]
        trials, lately = (
            [model.name for model in found if model.trial_for],
            {"since": str(visit.today - timedelta(_TRIAL_DAYS))},
        )
        answers = await asyncio.gather(*(visit.api.GetAgreement(name=name, filter=lately) for name in trials))
        agreement = dict(zip(trials, answers, strict=True))
        panel.body.clear()
        for model in sorted(found, key=lambda model: (not model.trial_for, not model.active_for)):
            kind = "Wingbeats" if model.kind == "wingbeat" else "Wing photos"
            remark = f"{kind} · registered on {day(model.registered_at.ToDatetime(visit.zone))}"
            with card(model.name, remark) as actions:
                if model.note:
                    notice(model.note, "warn")
                if model.name in agreement:
                    _agreement(agreement[model.name].pairs)
                _scores(model)
            with actions:
                _standing(visit, model, sum(each.kind == model.kind for each in found) > 1, panel.refresh)
        if not any(model.kind == "wing" for model in found):
            advice = "Until one is active, wing photos wait for a person. Train one with: trapnet wings train"
            nothing("biotech", "No wing model", advice).classes("card")

    async def register(_name: str, content: bytes) -> None:
        model = (await visit.api.send_file("RegisterModel", content)).model
        visit.say(f"{model.name} is registered. It gives no answers until it is tried or activated.")
        await panel.refresh()

    heading("Models", "Scores were measured on data held out of training. They may be lower on your traps.")
    panel = Panel(visit, show)
    if visit.administers:
        FileDrop("Drop a model file here to register it", visit.session, register)
    await panel.refresh()


def _standing(visit: Visit, model: Model, has_rivals: bool, refresh: Action) -> None:
    def offer(verb: str, consequence: str, call: str, **fields: str) -> None:
        def save() -> Any:
            return getattr(visit.api, call)(**fields)

        if visit.administers:
            button(verb, lambda: ask(visit, f"{verb}: {model.name}", consequence, verb, save, refresh))

    def where(sensor: str) -> str:
        return "" if sensor == "*" else f" for {sensor}"

    if model.simulated:
        pill("Trained on simulated data", "warn")
    for sensor in model.active_for:
        pill(f"Active{where(sensor)}", "good")
    for sensor in model.active_for if has_rivals or model.kind == "wing" else ():
        offer(
            f"Roll back{where(sensor)}",
            "The model before it answers from now on.",
            "RollBackModel",
            kind=model.kind,
            sensor_type=sensor.strip("*"),
        )
    for sensor in model.trial_for:
        pill(f"On trial{where(sensor)}")
        offer(
            f"End the trial{where(sensor)}",
            "Its stored answers are kept.",
            "SetTrial",
            sensor_type=sensor.strip("*"),
        )
    if "*" not in model.active_for:
        if model.kind == "wingbeat" and not model.trial_for:
            offer(
                "Start a trial",
                "It runs beside the active model, and its answers do not count.",
                "SetTrial",
                name=model.name,
            )
        offer(
            "Activate",
            "Its answers count from now on. Trends mark the change, which can look like one in the insects.",
            "ActivateModel",
            name=model.name,
        )


def _scores(model: Model) -> None:
    try:
        scores = json.loads(model.scores_json or "{}")
        shown = {
            label: "{value:.1%} ({low:.1%} to {high:.1%})".format(**scores[name])
            for name, label in _SCORES.items()
        }
        if scores.get("sex"):
            shown["Sex, balanced accuracy"] = f"{scores['sex']['balanced_accuracy']['value']:.1%}"
        shown["Tested on"] = f"{scores['count']:,} {'flights' if model.kind == 'wingbeat' else 'photos'}"
        rows = [
            [
                taxon_cell(each["name"]),
                figure_cell(each["count"], amount),
                figure_cell(each["recall"], _percent),
                figure_cell(each["precision"], _percent),
            ]
            for each in scores.get("per_class", [])
        ]
    except (LookupError, TypeError, ValueError):  # The file says what it likes, having come from anywhere.
        text("Its file holds no scores.", "quiet")
        rows = []
    else:
        facts(shown)
    if rows:
        table(
            ["Taxon", "Tested", "Recall", "Precision"],
            rows,
            numeric=["Tested", "Recall", "Precision"],
            page_rows=8,
        )
    else:
        with box("line"):
            text("It knows", "quiet")
            for taxon in dict.fromkeys(split_label(label)[0] for label in model.classes):
                prose(taxon, taxon, "pill")


def _agreement(pairs: Sequence[AnswerPair]) -> None:
    def share(some: Sequence[AnswerPair]) -> str:
        total = sum(pair.count for pair in some)
        agreed = sum(
            pair.count for pair in some if (pair.taxon, pair.sex) == (pair.model_taxon, pair.model_sex)
        )
        return f"{agreed / total:.1%} of {total:,} flights" if total else "No flights yet"

    with box("inset stack"):
        text(f"The trial, over the last {_TRIAL_DAYS} days", "strong")
        facts(
            {
                "Agrees with the active model": share([pair for pair in pairs if not pair.reviewed]),
                "Agrees with people's reviews": share([pair for pair in pairs if pair.reviewed]),
            }
        )
        rows = [
            [
                Cell(
                    lines=[("", taxon_name(pair.taxon), f", {pair.sex}" * bool(pair.sex))],
                    below="by review" * pair.reviewed,
                ),
                Cell(
                    lines=[("", taxon_name(pair.model_taxon), f", {pair.model_sex}" * bool(pair.model_sex))]
                ),
                figure_cell(pair.count, amount),
            ]
            for pair in pairs
            if (pair.taxon, pair.sex) != (pair.model_taxon, pair.model_sex)
        ]
        if rows:
            table(["Where the answer is", "It says", "Flights"], rows, numeric=["Flights"], page_rows=5)
