"""The options of `run`, and the order of its work."""

from contextlib import nullcontext

import click

from spatial_assets.cli.shared.group import Exit, cli, open_project
from spatial_assets.cli.shared.progress_display import progress_bar


@cli.command()
@click.argument("layers", nargs=-1, metavar="[LAYER]...")
@click.option(
    "-q", "--quiet", is_flag=True, help="Print only what is new and needs a person, as for cron."
)
def run(layers: tuple[str, ...], quiet: bool) -> Exit:
    """Bring all layers up to date, or the named layers and their inputs. Needs no daemon."""
    from spatial_assets.cli.run.summary import RunSummary
    from spatial_assets.cli.status.report import Status
    from spatial_assets.orchestration.runner import Runner
    from spatial_assets.reports.notifying.sending import notify

    project = open_project()
    runner, summary = Runner(project), RunSummary(project)
    click.get_current_context().call_on_close(runner.close)
    scope = runner.scope(layers)
    with nullcontext() if quiet else progress_bar("Starting", on_begin=summary.tell_publications):
        runner.run(scope)

    status = Status(project, runner.plan({}))
    notify(project, status.plan)
    if quiet:
        summary.tell_only_news(runner, status, scope)
    else:
        summary.tell_all(runner, status, scope)
    return Exit.UNUSABLE if runner.errors else status.exit_status(scope)
