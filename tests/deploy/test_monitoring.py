"""k8s/monitoring and docs/monitoring.md, against a real Prometheus and a real cluster."""

import http.client
import json
import math
import re
import socket
import ssl
import subprocess
import urllib.parse

import pytest
import yaml
from manifests import CHECKOUT, K8S
from servers import eventually

ALERTS = K8S / "monitoring/alerts.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((K8S / "monitoring/dashboard.json").read_text())["panels"]
MANUAL = (CHECKOUT / "docs/monitoring.md").read_text()


def metrics_in(text):
    """A histogram's three series count as one metric."""
    return {
        re.sub("_(bucket|sum|count)$", "", name) for name in re.findall(r"\bfarshore_\w+", text)
    }


def get(connection, path, **headers):
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def scrape(cluster, token):
    context = ssl.create_default_context(cafile=cluster.ca)
    connection = http.client.HTTPSConnection(cluster.status_address, context=context)
    return get(connection, "/metrics", **({"Authorization": f"Bearer {token}"} if token else {}))


class Prometheus:
    """Scrapes a cluster with the manual's own configuration."""

    def __init__(self, cluster):
        config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(ALERTS)]
        config["scrape_configs"][0]["static_configs"] = [{"targets": [cluster.status_address]}]
        (cluster.folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (cluster.folder / "metrics.token").write_text(cluster.tokens["admin"] + "\n")
        # It does not tell which port it got. Nobody else can take one that stays bound here.
        reserved = cluster.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        self._address = f"127.0.0.1:{reserved.getsockname()[1]}"
        flags = [f"--web.listen-address={self._address}", "--log.level=warn"]
        self._process = cluster.spawn("prometheus", *flags, cwd=cluster.folder)
        eventually(self._is_ready)

    def ask(self, name, **parameters):
        status, body = self._get(f"/api/v1/{name}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def values(self, query):
        """Waits for some, since after a scrape that was too slow there are none."""
        found = eventually(lambda: self.ask("query", query=query)["result"], query)
        return [float(each["value"][1]) for each in found]

    def _get(self, path):
        return get(http.client.HTTPConnection(self._address), path)

    def _is_ready(self):
        assert self._process.poll() is None
        try:
            return self._get("/-/ready")[0] == 200
        except ConnectionError:
            return False


@pytest.fixture(scope="module")
def prometheus(observed):
    server = Prometheus(observed)
    # A rate needs two samples.
    server.values("count_over_time(farshore_device_batches_total[10m]) > 2")
    return server


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_of_the_dashboard_returns_data(prometheus, panel):
    assert panel["targets"]
    for target in panel["targets"]:
        values = prometheus.values(target["expr"].replace("$__rate_interval", "10m"))
        assert all(map(math.isfinite, values)), target["expr"]


@pytest.mark.parametrize(
    "fact",
    [
        "farshore_leader == 1",
        'farshore_workers{state="ready"} == 2',
        "farshore_queued_tasks == 1",
        "farshore_device_batches_total > 0",
        "farshore_device_memory_used_bytes >= 4096",
        "farshore_device_memory_reserved_bytes == farshore_device_memory_bytes",
        "farshore_catalog_up == 1",
        "0 < histogram_quantile(0.5, farshore_device_batch_duration_seconds_bucket) < 10",
        "0 < farshore_device_batch_queue_duration_seconds_sum"
        " < farshore_device_batch_duration_seconds_sum",
        "farshore_open_queue_duration_seconds_count > 0",
        'farshore_jobs{tenant="ada", state="running"} == 1',
        'farshore_jobs{tenant="bob", state="succeeded"} == 1',
        'farshore_tasks_total{tenant="ada", outcome="failed"} == 1',
        'farshore_tenant_use{tenant="ada", resource="queued_tasks"} == 1',
        'farshore_tenant_quota{tenant="ada", resource="sessions"} == 8',
        "round((farshore_certificate_expiry_timestamp_seconds - time()) / 86400) == 365",
    ],
)
def test_the_metrics_say_what_the_cluster_does(prometheus, fact):
    assert prometheus.values(fact)


def test_each_trigger_of_keda_gives_one_number(prometheus):
    scaled = yaml.safe_load((K8S / "components/keda/scaled-object.yaml").read_text())
    for trigger in scaled["spec"]["triggers"]:
        [wanted] = prometheus.values(trigger["metadata"]["query"])
        assert wanted > 0


def test_only_an_admin_may_scrape(observed, prometheus):
    [refused] = prometheus.values("farshore_refused_calls_total")
    for token, status in ((None, 401), ("fs_" + "ab" * 32, 401), (observed.tokens["ada"], 403)):
        assert scrape(observed, token)[0] == status
    assert prometheus.values(f"farshore_refused_calls_total > {refused}")


def test_the_metrics_are_well_formed_and_in_the_manual(observed):
    status, text = scrape(observed, observed.tokens["admin"])
    assert status == 200
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert metrics_in(text) == metrics_in(MANUAL)
    assert metrics_in(ALERTS.read_text()) <= metrics_in(text)


def test_the_alerts_load_and_a_healthy_cluster_raises_none(prometheus):
    def rules():
        return [rule for group in prometheus.ask("rules")["groups"] for rule in group["rules"]]

    assert [rule["name"] for rule in rules()] == [rule["alert"] for rule in RULES]
    eventually(lambda: all(rule["health"] == "ok" for rule in rules()))
    # One task is stuck on purpose.
    expected = {"FarshoreWorkIsStuck"}
    eventually(lambda: {r["name"] for r in rules() if r["state"] != "inactive"} <= expected)


# An hour of each series, in promtool's notation.
HEALTHY = {
    "farshore_leader": "1+0x60",
    "farshore_catalog_up": "1+0x60",
    'farshore_workers{state="ready"}': "2+0x60",
    "farshore_workers_lost_total": "0+0x40 1+0x20",
    "farshore_device_busy_seconds_total": "0+30x60",
    "farshore_queued_opens": "0+0x60",
    "farshore_queued_tasks": "9+0x60",
    "farshore_blob_held_bytes": "50+0x60",
    "farshore_blob_capacity_bytes": "100+0x60",
    "farshore_certificate_expiry_timestamp_seconds": "9000000+0x60",
    'farshore_tenant_use{tenant="ada",resource="sessions"}': "7+0x60",
    'farshore_tenant_quota{tenant="ada",resource="sessions"}': "8+0x60",
}
TROUBLES = {
    "FarshoreHasNoLeader": {"farshore_leader": "0+0x60"},
    "FarshoreCatalogIsDown": {"farshore_catalog_up": "0+0x60"},
    "FarshoreHasNoWorkers": {'farshore_workers{state="ready"}': "0+0x60"},
    "FarshoreLosesWorkers": {"farshore_workers_lost_total": "0+0x40 3+0x20"},
    "FarshoreWorkIsStuck": {"farshore_device_busy_seconds_total": "7+0x60"},
    "FarshoreBlobStoreIsNearlyFull": {"farshore_blob_held_bytes": "95+0x60"},
    "FarshoreCertificateExpires": {"farshore_certificate_expiry_timestamp_seconds": "900000+0x60"},
    "FarshoreTenantIsAtQuota": {'farshore_tenant_use{tenant="ada",resource="sessions"}': "8+0x60"},
}


def test_each_alert_fires_for_its_own_trouble_alone(tmp_path):
    def case(changes, *alerts):
        return {
            "interval": "1m",
            "input_series": [{"series": s, "values": v} for s, v in (HEALTHY | changes).items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "1h",
                    "exp_samples": [{"labels": f'{{alertname="{a}"}}', "value": 1} for a in alerts],
                }
            ],
        }

    assert list(TROUBLES) == [rule["alert"] for rule in RULES]
    assert all(alert in MANUAL for alert in TROUBLES)
    cases = [case({}), *(case(changes, alert) for alert, changes in TROUBLES.items())]
    # An open without `wait` is refused, and never shows in a queue.
    nothing_queued = TROUBLES["FarshoreHasNoWorkers"] | {"farshore_queued_tasks": "0+0x60"}
    cases.append(case(nothing_queued, "FarshoreHasNoWorkers"))
    path = tmp_path / "cases.yaml"
    path.write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": cases}))
    subprocess.run(["promtool", "test", "rules", path], check=True)


def test_the_logs_are_json_with_ids_and_no_token(observed):
    logs = observed.logs()
    # The last line may be half written.
    lines = [json.loads(line) for log in logs for line in log.split("\n")[:-1]]
    assert all({"time", "severity", "message"} <= line.keys() for line in lines)
    for field, value in (("session", observed.session.id), ("job", observed.running_job.id)):
        assert any((line.get(field), line.get("tenant")) == (value, "ada") for line in lines)
    assert not re.search("fs_[0-9a-f]{16}", "".join(logs))


def test_the_command_and_the_client_give_one_trace(observed, tmp_path):
    (tmp_path / "token").write_text(observed.tokens["ada"])
    login = ["--address", observed.address, "--ca", observed.ca, "--token-file", tmp_path / "token"]
    path = tmp_path / "trace.json"
    subprocess.run(["farshore", "trace", observed.session.id, "-o", path, *login], check=True)
    events = json.loads(path.read_text())["traceEvents"]
    batch = next(event for event in events if event["ph"] == "X")
    assert batch in json.loads(observed.session.trace())["traceEvents"]
