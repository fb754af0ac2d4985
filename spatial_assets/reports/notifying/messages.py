"""One message for all the notices that an address has yet to hear of.

What still needs a person is described as it stands when the message is sent, so that a late message
gives no advice that is out of date.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from textwrap import shorten

from spatial_assets.pipeline.project import Project
from spatial_assets.reports.advice import NextStep
from spatial_assets.reports.concerns import Concern, Concerns, Urgency, heading_of
from spatial_assets.reports.links import Links
from spatial_assets.resources.ledger.records import GATE
from spatial_assets.resources.ledger.tables import Incident, Notice, Topic
from spatial_assets.resources.messaging import Message
from spatial_assets.wording import counted, listed, plain

# No message is longer than this, even where the service would take it.
MOST_CHARACTERS = 30_000
MOST_NAMES = 30


@dataclass(frozen=True)
class _Paragraph:
    """What a message says of one event, or of the same event in several layers."""

    layers: Sequence[str]
    heading: str
    finding: str
    details: Sequence[str]
    urgency: Urgency | None
    """None for something that is over."""

    @property
    def headline(self) -> str:
        return f"{listed(self.layers, MOST_NAMES)}: {self.heading}"

    def text(self, most: int = MOST_CHARACTERS) -> str:
        """Return the paragraph within `most` characters. No command is ever cut short."""
        details = [*map(plain, self.details)]
        while details and sum(len(line) + 1 for line in details) > most * 2 / 3:
            details.pop()
        room = most - sum(len(line) + 1 for line in details)
        opening = plain(f"{self.headline}. {self.finding}")
        if len(opening) > room:
            opening = shorten(opening, max(room, 1), placeholder="…")
        return "\n".join([opening, *details])


def message_of(project: Project, concerns: Concerns, notices: Sequence[Notice]) -> Message:
    """Return the message that tells of these notices, the gravest first."""
    standing = [concerns.of_notice(notice) for notice in notices if not notice.ended_at]
    paragraphs = [*_begun(project, [concern for concern in standing if concern])]
    paragraphs += _ended(project, concerns, [each for each in notices if each.ended_at])
    paragraphs.sort(key=lambda each: [*Urgency, None].index(each.urgency))

    gravest = paragraphs[0].urgency
    body = partial(_body, paragraphs, _footer(project))
    title = f"{project.title}: {_summary(paragraphs)}"
    if gravest is None:
        return Message(title, body, "success")
    return Message(title, body, "failure" if gravest is Urgency.UNSAFE else "warning")


def drill_message(project: Project, finding: str) -> Message:
    """Return the test message of a drill, with the finding on its made-up delivery."""
    details = ["No real layer was touched, and there is nothing to do."]
    told = f"A real rejection would come with a finding such as this: {finding}"
    paragraph = _Paragraph(["drill"], "this is only a test", told, details, None)
    body = partial(_body, [paragraph], _footer(project))
    return Message(f"{project.title}: this is a drill", body, "info")


def _begun(project: Project, concerns: list[Concern]) -> Iterator[_Paragraph]:
    """Yield a paragraph for each concern. Layers that the same recall has frozen share one."""
    named_by_recalls = {name for each in concerns if each.incident for name in each.frozen}
    freezes: dict[str, list[Concern]] = {}
    for concern in concerns:
        if concern.incident or not concern.frozen:
            yield _of_concern(project, concern, [concern.layer])
        elif concern.layer not in named_by_recalls:
            freezes.setdefault(concern.finding, []).append(concern)
    for alike in freezes.values():
        yield _of_concern(project, alike[0], [concern.layer for concern in alike])


def _of_concern(project: Project, concern: Concern, layers: list[str]) -> _Paragraph:
    details = [concern.use, *concern.remarks]
    details += [line for step in concern.steps for line in _lines_of(project, step)]
    return _Paragraph(layers, concern.heading, concern.finding, details, concern.urgency)


def _lines_of(project: Project, step: NextStep) -> Iterator[str]:
    yield f"{step.title}: {step.typed(project.config_option)}"
    if launchpad := Links(project).launchpad(step):
        yield f"  or in the browser: {launchpad}"


def _ended(project: Project, concerns: Concerns, notices: list[Notice]) -> Iterator[_Paragraph]:
    """Yield a paragraph for each notice that has ended. Layers unfrozen together share one."""
    shared: dict[tuple[str, str], list[str]] = {}
    histories: dict[tuple[str, str], list[str]] = {}
    for notice in notices:
        layer = notice.layer
        if layer not in project.config.layers:
            finding = "It has left layers.yaml, so nothing more will be told of it."
            shared.setdefault(("removed", finding), []).append(layer)
        elif remaining := concerns.of_layer(layer):
            # To call such a layer resolved would have the reader stop worrying about it.
            now, heading = remaining[0], f"still needs attention ({remaining[0].heading})"
            finding = f"An earlier trouble is over. {_history_of(project, notice)[0]}"
            yield _Paragraph([layer], heading, finding, [now.use], now.urgency)
        elif notice.topic == Topic.FROZEN:
            finding = (
                f"What is published may be used again. It was frozen for this: {notice.finding}"
            )
            if concerns.has_been_replaced(layer, notice.began_at):
                finding += " It has been rebuilt, so replace any copy that you have made."
            shared.setdefault(("no longer frozen", finding), []).append(layer)
        else:
            heading = "no longer overdue" if notice.topic == Topic.OVERDUE else "resolved"
            lines = histories.setdefault((layer, heading), [])
            if doubt := concerns.successor_to_check(layer, notice.incident_id):
                lines[:0] = _lines_of(project, doubt)
            lines += _history_of(project, notice)

    for (layer, heading), lines in histories.items():
        yield _Paragraph([layer], heading, concerns.all_clear(layer), lines, None)
    for (heading, finding), layers in shared.items():
        yield _Paragraph([*dict.fromkeys(layers)], heading, finding, [], None)


def _history_of(project: Project, notice: Notice) -> list[str]:
    """Return lines on a notice that has ended: what it was, any last decision, and how it ended."""
    assert notice.ended_at is not None
    period = f"From {project.when(notice.began_at)} to {project.when(notice.ended_at)}"
    if notice.topic != Topic.INCIDENT:
        return [f"{period} it was {notice.topic}."]

    with project.ledger.read() as records:
        incident = records.whole(Incident, notice.incident_id)
        decisions = [each for each in records.timeline(incident)[1:] if each.who != GATE]
    return [
        f"{period}: {heading_of(incident)}. {incident.summary}",
        *(f"{each.who}: {each.what}" for each in decisions[-1:]),
        f"Incident {incident.id} is closed, since {notice.outcome}.",
    ]


def _summary(paragraphs: list[_Paragraph]) -> str:
    """Return a message's subject. It has layers' names and our own words, and no one else's."""
    if len(paragraphs) == 1:
        return f"{listed(paragraphs[0].layers, 3)} {paragraphs[0].heading}"
    words = {
        Urgency.UNSAFE: "unsafe to use",
        Urgency.WAITING: "held up",
        Urgency.OVERDUE: "overdue",
        None: "resolved",
    }
    parts = []
    for urgency, word in words.items():
        if layers := sorted(
            {n for each in paragraphs if each.urgency is urgency for n in each.layers}
        ):
            parts.append(
                f"{layers[0] if len(layers) == 1 else counted(len(layers), 'layer')} {word}"
            )
    return ", ".join(parts)


def _footer(project: Project) -> str:
    if report := Links(project).report:
        return f"The whole report: {report}"
    return f"For more, run `spatial-assets status` in {plain(str(project.root))}"


def _body(paragraphs: list[_Paragraph], footer: str, most: int) -> str:
    """Return as many paragraphs as fit in `most` characters, and the headlines of the rest."""
    room = min(most, MOST_CHARACTERS) - len(footer)
    texts = [each.text() for each in paragraphs]
    if sum(len(text) + 2 for text in texts) <= room:
        return "\n\n".join([*texts, footer])

    for_names = room // 4 if len(paragraphs) > 1 else 0
    shown = [paragraphs[0].text(room - for_names - 4)]
    for text in texts[1:]:
        if sum(len(each) + 2 for each in (*shown, text)) > room - for_names - 2:
            break
        shown.append(text)

    if rest := paragraphs[len(shown) :]:
        names = f"And {len(rest):,} more. " + "; ".join(each.headline for each in rest)
        left = room - sum(len(each) + 2 for each in shown) - 2
        shown.append(shorten(names, max(left, 20), placeholder=" …"))
    return "\n\n".join([*shown, footer])
