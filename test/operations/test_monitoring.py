import json
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import requests

PROGRAMS = Path(os.environ["WRIT_TEST_TOOLS"]) / "usr/bin"
DEPLOY = Path(__file__).parents[2] / "deploy/monitoring"


def test_each_alert_fires_for_its_trouble_and_for_nothing_else():
    subprocess.run([PROGRAMS / "promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml")], check=True)


def use(server):
    sandbox = server.writ("sandbox", "create")
    server.writ("exec", sandbox, "--write", "/work", "--", "curl", "-s", "https://denied.test/", check=False)
    headers = {"Authorization": f"Bearer {server.key}"}
    token = requests.post(f"{server.url}/v1/sandboxes/{sandbox}/ports/80/tokens", headers=headers).json()["token"]
    server.writ("exec", sandbox, "--", "sh", "-c", "python3 -m http.server 80 >/dev/null 2>&1 &")
    visit = {"Host": f"80-{sandbox}.localhost", "Writ-Port-Token": token}
    until(lambda: requests.get(server.url, headers=visit).ok)
    server.writ("sandbox", "pause", sandbox)
    server.writ("step", "open", server.writ("sandbox", "create"), "--write", "/work")
    server.writ("quota", "set", "other", "--rate", "1")
    other = {"Authorization": "Bearer " + server.writ("key", "create", "k", "--tenant", "other")}
    until(lambda: requests.get(f"{server.url}/v1/me", headers=other).status_code == 429)


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_prometheus_scrapes_all_that_the_dashboard_and_the_alerts_ask_for(serve, tmp_path):
    server = serve()
    key = server.writ("key", "create", "prometheus", "--role", "metrics")
    use(server)
    scraped = requests.get(f"{server.url}/metrics", headers={"Authorization": f"Bearer {key}"}).text
    subprocess.run([PROGRAMS / "promtool", "check", "metrics"], input=scraped, text=True, check=True)

    job = {"job_name": "writ", "authorization": {"credentials": key}, "static_configs": [{"targets": [server.url.removeprefix("http://")]}]}
    config = {"global": {"scrape_interval": "1s"}, "rule_files": [str(DEPLOY / "alerts.yml")], "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]
    prometheus = subprocess.Popen([PROGRAMS / "prometheus", *flags], cwd=tmp_path)

    def query(expression):
        try:
            answer = requests.get(f"http://{address}/api/v1/query", params={"query": expression})
        except requests.ConnectionError:
            return []
        assert answer.status_code in (200, 503), answer.text
        return answer.json()["data"]["result"] if answer.ok else []

    try:
        until(lambda: query("count_over_time(writ_database_up[1m]) > 1"))
        dashboard = (DEPLOY / "dashboard.json").read_text()
        names = set(re.findall(r"writ_\w+", dashboard + (DEPLOY / "alerts.yml").read_text()))
        # Only a cluster has pods.
        assert {name for name in names if not query(name)} == {"writ_pool_pods"}
        for panel in json.loads(dashboard)["panels"]:
            expressions = [target["expr"].replace("$tenant", ".*").replace("$__rate_interval", "1m") for target in panel["targets"]]
            assert any([query(expression) for expression in expressions]) or panel["title"] == "Waiting for approval", panel["title"]
    finally:
        prometheus.terminate()
        prometheus.wait(60)
