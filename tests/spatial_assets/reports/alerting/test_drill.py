from tests.spatial_assets.reports.alerting.scraping import let_pass, points, scrape

DRIFT = "spatial_assets_crs_drift_open"


def real(scraped):
    """All but the drill's series, and the ages, which move."""
    return [
        sample
        for sample in scraped.samples
        if sample.labels["layer"] != "_drill" and not sample.name.endswith("_age_seconds")
    ]


def test_drill_touches_no_layer_counter_or_command(site):
    site.deliver("drill", points())
    site.settle()

    def seen():
        return (
            site.status(),
            site.history("drill"),
            site.published(),
            real(scrape(site)),
            site.ledger_rows()["crs_validation_log"],
        )

    before = seen()
    assert "EPSG:3857" in site.cli("drill")
    assert scrape(site).nonzero(DRIFT, "layer", "observed_srid") == {("_drill", "3857"): 1}
    site.cli("status")
    assert site.cli("run").strip() == "1 layer up to date."
    assert seen() == before


def test_drill_ends_with_nothing_left_running(any_ledger_site):
    site = any_ledger_site
    site.deliver("stations", points())
    site.cli("drill", "--for", "30m")
    let_pass(site, minutes=20)
    assert scrape(site).series(DRIFT)
    let_pass(site, minutes=10)
    assert [s for s in scrape(site).samples if s.labels["layer"] == "_drill"] == []


def test_drill_cannot_be_left_on_for_days(site):
    site.deliver("stations", points())
    assert "an hour at most" in site.cli("drill", "--for", "3d", status=2)
    assert scrape(site).series(DRIFT) == []
