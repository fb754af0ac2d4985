"""Messages by mail and by webhook: once, whole, and whatever goes wrong in between."""

import signal
import socket
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import time_machine

from spatial_assets.demo import town
from spatial_assets.pipeline.planning import ledger_plan
from spatial_assets.reports.notifying import sending
from spatial_assets.reports.notifying.sending import notify
from tests.support.daemon import Daemon
from tests.support.inboxes import webhook
from tests.support.manual import assert_shows, example

STATIONS = town.stations()
WRONG = town.mislabelled(STATIONS, really=3857)


def tell(site):
    """What `run` does once its steps are taken."""
    project = site.project
    notify(project, ledger_plan(project))


def stop(site, *names, frame=WRONG):
    for name in names:
        site.deliver(name, frame)
    site.settle(status=None)


def publish(site, *names):
    for name in names:
        site.deliver(name, STATIONS)
    site.settle(status=None)


def test_mail_is_as_the_manual_shows(site, mail):
    site.settings["notify"] = mail.address()
    publish(site, "stations")
    site.deliver("stations", STATIONS.drop(columns="docks"))
    site.cli("run", status=1)
    ((subject, text),) = mail.take()
    assert_shows(example("notifications.md", "Subject:"), f"Subject: {subject}\n{text}")


def test_twenty_stops_are_one_message_that_fits_each_service(site, mail, hook):
    site.settings["notify"] = [mail.address(), hook.address]
    names = [f"layer_{number}" for number in range(20)]
    stop(site, *names)
    tell(site)
    tell(site)
    for inbox in (mail, hook):
        ((subject, text),) = inbox.take()
        assert subject == "site: 20 layers held up"
        assert all(f"{name}: rejected (out_of_domain)" in text for name in names)

    # Mattermost takes 4,000 characters.
    hook.server.replies["/hooks/" + hook.TOKEN] = hook.receive
    site.settings["notify"] = f"mmost://127.0.0.1:{hook.server.server_port}/{hook.TOKEN}"
    site.configure()
    tell(site)
    (post,) = hook.posts
    assert len(post["text"]) <= 4000
    assert all(f"{name}: rejected" in post["text"] for name in names)
    assert "spatial-assets evidence layer_" in post["text"]


def test_layers_own_address_hears_of_that_layer_and_of_its_freeze_alone(site, mail, hook):
    site.settings["notify"] = mail.address()
    site.deliver("stations", STATIONS)
    site.deliver("wards", town.wards())
    site.configure(joined={"join": {"left": "stations", "right": "wards"}, "notify": hook.address})
    site.settle()
    stop(site, "stations")
    tell(site)
    assert (len(mail.take()), hook.take()) == (1, [])

    site.cli("recall", "wards", "--why", "old borders")
    ((subject, text),) = hook.take()
    assert subject == "site: joined frozen"
    assert "old borders" in text
    assert "spatial-assets evidence wards" in text
    assert [subject for subject, _ in mail.take()] == ["site: wards recalled"]

    site.cli("accept", "wards")
    site.settle(status=1)
    tell(site)
    assert [subject for subject, _ in hook.take()] == ["site: joined no longer frozen"]


def test_only_a_new_cause_is_told_again_while_an_incident_is_open(site, mail):
    site.settings["notify"] = mail.address()
    publish(site, "stations")
    for frame, expected in [
        (WRONG, ["site: stations rejected (out_of_domain)"]),
        (WRONG[1:], []),
        (STATIONS.drop(columns="docks"), ["site: stations rejected (schema)"]),
    ]:
        stop(site, "stations", frame=frame)
        tell(site)
        assert [subject for subject, _ in mail.take()] == expected


def test_late_message_gives_no_advice_on_what_is_over(any_ledger_site, mail, hook):
    site = any_ledger_site
    site.settings["notify"] = [mail.address(), hook.address]
    mail.stop()
    stop(site, "stations")
    tell(site)
    publish(site, "stations")
    tell(site)
    (unsent,) = site.status()["unsent"]
    assert "1 event could not be sent to the mailto:// address in entry 1 of `notify`" in unsent

    mail.start()
    tell(site)
    ((subject, text),) = mail.take()
    assert (subject, len(hook.take())) == ("site: stations resolved", 2)
    assert "rejected (out_of_domain)" in text
    assert "spatial-assets evidence" not in text
    assert "unsent" not in site.status()


def test_run_that_is_killed_while_it_sends_has_published_and_is_told_by_the_next(site, hook):
    site.settings["notify"] = hook.address
    site.deliver("good", STATIONS)
    site.deliver("bad", town.mislabelled(town.wards(), really=3857))
    hook.server.replies[f"/{hook.TOKEN}"] = lambda _: run.kill()
    with site.start("run") as run:
        assert run.wait() == -signal.SIGKILL
    assert site.states() == {"good": "ok", "bad": "rejected"}
    assert "is yet to be sent" in site.cli("status", status=1)

    hook.server.replies[f"/{hook.TOKEN}"] = hook.receive
    site.cli("run", status=1)
    assert [title for title, _ in hook.take()] == ["site: bad rejected (out_of_domain)"]


def test_server_that_never_answers_is_given_up_on_and_holds_up_no_other(site, mail, monkeypatch):
    monkeypatch.setattr(sending, "TIMEOUT_S", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site.settings["notify"] = [f"json://127.0.0.1:{silent.getsockname()[1]}", mail.address()]
        stop(site, "stations")
        tell(site)
    assert len(mail.take()) == 1
    assert "did not answer within 1 s" in site.cli("status", status=1)


@pytest.mark.parametrize("status", [302, 500])
def test_webhook_that_does_not_take_the_message_gets_it_later(site, hook, status):
    site.settings["notify"], hook.status = hook.address, status
    hook.server.replies["/elsewhere"] = lambda request: request.reply(200)
    stop(site, "stations")
    tell(site)
    assert site.status()["unsent"]
    hook.status = 200
    tell(site)
    assert len(hook.take()) == 1


def test_missing_secret_stops_no_run_and_its_message_waits(site, hook, monkeypatch):
    site.settings["notify"] = "${HOOK_URL}"
    site.deliver("good", STATIONS)
    stop(site, "bad", frame=town.mislabelled(town.wards(), really=3857))
    assert "the environment has no HOOK_URL" in site.cli("run", status=1)
    assert site.states()["good"] == "ok"

    monkeypatch.setenv("HOOK_URL", hook.address + "\n")
    tell(site)
    assert len(hook.take()) == 1
    monkeypatch.delenv("HOOK_URL")
    assert "unsent" not in site.status()


def test_unknown_recipient_does_not_make_the_others_hear_twice(site, mail):
    site.settings["notify"] = mail.address("duty@example.org,left@example.org")
    mail.unknown.add("left@example.org")
    stop(site, "stations")
    tell(site)
    tell(site)
    assert len(mail.take()) == 1
    (problem,) = site.status()["unsent"]
    assert "reached only some recipients" in problem
    assert "left@" not in problem


def test_addresses_are_in_no_output_and_no_stored_file(site, hook):
    password, hook.status = "s3cr3t-pa55word", 500
    mailbox = f"mailto://robot:{password}@localhost:1?from=a@example.org&to=duty@example.org"
    site.settings["notify"] = [mailbox, hook.address, f"nosuch://{password}"]
    site.deliver("stations", WRONG, notify=f"{hook.address}?x=1")
    shown = site.cli("run", status=1) + site.cli("status", status=1) + site.cli("drill", status=2)
    shown += site.cli("report") + site.cli("report", "--json") + repr(site.project.config)
    assert "Apprise cannot read the address" in shown

    files = [f for f in site.root.rglob("*") if f.is_file() and f != site.config]
    everything = shown.encode() + b"".join(file.read_bytes() for file in files)
    assert [secret for secret in (password, hook.TOKEN) if secret.encode() in everything] == []
    assert "duty@" not in shown


def test_publishers_text_mentions_nobody_and_adds_no_header(site, mail, hook):
    site.settings["notify"] = [mail.address(), hook.address]
    name = "<!channel> @here <at>a</at> [b](c)\r\nBcc: x@example.org"
    site.deliver("stations", STATIONS.assign(**{name: 1}), suffix=".parquet")
    site.settle()
    stop(site, "stations", frame=STATIONS)
    tell(site)

    (received,) = mail.mails
    assert (received["Bcc"], received.get_content_type()) == (None, "text/plain")
    ((_, text),), ((_, chat),) = mail.take(), hook.take()
    assert "<!channel> @here" in text
    assert not any(line.startswith("Bcc") for line in text.splitlines())
    assert "channel" in chat
    assert [mark for mark in ("<", ">", "@", "](") if mark in chat] == []


def test_drill_sends_a_test_to_every_address(site, mail, hook):
    site.settings["notify"] = mail.address()
    site.deliver("stations", STATIONS, notify=[hook.address, mail.address()])
    assert site.cli("drill").count("Sent a test message") == 2
    assert [title for title, _ in mail.take() + hook.take()] == ["site: this is a drill"] * 2


def test_sensor_gathers_the_stops_of_a_run_and_paces_its_retries(site):
    with webhook() as hook, time_machine.travel(datetime.now(UTC)) as clock:
        site.settings["notify"] = hook.address
        site.deliver("first", WRONG)
        site.deliver("second", town.mislabelled(town.wards(), really=3857))
        site.cli("run", "first", "--quiet", status=1)
        hook.take()
        with site.dagster() as instance:
            daemon = Daemon(site, instance)
            site.deliver("first", STATIONS)
            job = daemon.job([daemon.repository.asset_graph.toposorted_asset_keys[0]])
            run = instance.create_run_for_job(job, asset_selection=job.asset_selection)
            starting = dg.DagsterEvent(dg.DagsterEventType.RUN_STARTING.value, run.job_name)
            instance.report_dagster_event(starting, run.run_id)
            for name in ("first", "second"):
                site.step(name)
                daemon.tick("drift")
            assert hook.take() == []

            instance.report_run_canceled(run)
            hook.status = 503
            daemon.tick("drift")
            hook.status = 200
            daemon.tick("drift")
            assert hook.take() == []
            clock.shift(timedelta(seconds=31))
            daemon.tick("drift")
            daemon.tick("drift")
        assert [title for title, _ in hook.take()] == ["site: second held up, first resolved"]


def test_address_that_is_none_is_refused_without_being_shown(site):
    site.settings["notify"] = ["duty@example.org"]
    site.deliver("stations", STATIONS)
    refusal = site.cli("run", status=2)
    assert "notify.0: give an Apprise address" in refusal
    assert "duty@" not in refusal


def test_quiet_run_prints_a_stop_once_and_nothing_else(site):
    site.deliver("stations", STATIONS)
    assert site.cli("run", "--quiet") == ""
    stop(site, "stations")
    site.cli("run", status=1)  # a colleague's run must not swallow the news
    assert site.cli("run", "--quiet", status=1).startswith("stations: rejected (out_of_domain).")
    assert site.cli("run", "--quiet", status=1) == ""


def test_colleague_without_the_secret_does_not_put_the_sensor_off(site, hook, monkeypatch):
    site.settings["notify"] = "${HOOK_URL}"
    site.deliver("stations", STATIONS)
    site.cli("run")
    assert "the environment has no HOOK_URL" in site.cli("recall", "stations")
    monkeypatch.setenv("HOOK_URL", hook.address)
    with site.dagster() as instance:
        Daemon(site, instance).tick("drift")
    assert [title for title, _ in hook.take()] == ["site: stations recalled"]


def test_layer_that_is_still_in_trouble_is_never_called_resolved(site, hook):
    site.settings["notify"] = hook.address
    site.configure(stations={"source": "incoming/stations.gpkg"})
    site.settle(status=2)
    tell(site)
    stop(site, "stations")
    tell(site)
    _, (title, text) = hook.take()
    assert title == "site: stations held up"
    assert "resolved" not in text


def test_removed_layer_has_a_last_word_and_is_told_of_again_if_it_returns(site, hook):
    site.settings["notify"] = hook.address
    site.deliver("wards", town.wards())
    stop(site, "stations")
    tell(site)
    stations = site.layers.pop("stations")
    for layers in ({}, {}, {"stations": stations}):
        site.configure(**layers)
        tell(site)
    rejected = "site: stations rejected (out_of_domain)"
    assert [title for title, _ in hook.take()] == [rejected, "site: stations removed", rejected]


def test_recall_of_an_older_version_doubts_the_published_version(site, hook):
    site.settings["notify"] = hook.address
    publish(site, "stations")
    first = site.versions()["stations"]
    site.deliver("stations", town.stations(125))
    site.settle()
    second = site.versions()["stations"]
    site.cli("recall", "stations", "--version", first)
    site.cli("run")
    doubt = f"same fault. If so: spatial-assets recall stations --version {second}"
    assert [doubt in text for _, text in hook.take()] == [True, True]  # recalled, and resolved

    site.cli("recall", "stations", "--version", second)
    site.deliver("stations", town.stations(110))
    site.cli("run", status=None)
    assert not any("same fault" in text for _, text in hook.take())


def test_overdue_layer_with_an_error_is_not_blamed_on_its_publisher(site):
    site.deliver("stations", STATIONS, expected_every="1d")
    site.settle()
    (site.root / "incoming" / "stations.gpkg").unlink()
    with time_machine.travel(datetime.now(UTC) + timedelta(days=2)):
        said = site.settle(status=2)
    assert "mend the layer's error" in said
    assert "raise `expected_every`" not in said
