"""Stands in for a cluster: runs the pods of deploy/kubernetes as processes on loopback, and probes them."""

import secrets
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial

import httpx
import redis

from ringid import SyncClient, decode
from tests.harness.processes import ROOT, Process, clean_env, free_port, wait_until
from tests.harness.servers import RedisServer

FOLDER = ROOT / "deploy" / "kubernetes"
ON_A_HOST = (
    "import runpy, socket, sys; name = sys.argv.pop(1); socket.gethostname = lambda: name;"
    "runpy.run_module('ringid', run_name='__main__')"
)


class Pod:
    """A workload's container, with its store, its secrets and its ports moved to where they can be here."""

    def __init__(self, workload, host, config_map, store, folder):
        spec = workload["spec"]["template"]["spec"]
        (self.container,), (volume,) = spec["containers"], spec["volumes"]
        (mount,) = self.container["volumeMounts"]
        assert mount["name"] == volume["name"]
        assert self.container["envFrom"] == [{"configMapRef": {"name": config_map["metadata"]["name"]}}]
        places = {
            "redis://redis:6379": store.url,
            mount["mountPath"]: folder / volume["secret"]["secretName"],
        }
        self.ports = {}
        for port in self.container.get("ports", []):
            self.ports[port["name"]] = free_port()
            places[f"0.0.0.0:{port['containerPort']}"] = f"127.0.0.1:{self.ports[port['name']]}"

        def moved(text):
            for there, here in places.items():
                text = text.replace(there, str(here))
            assert "0.0.0.0" not in text and "redis:6379" not in text, text
            return text

        self.command = [sys.executable, "-c", ON_A_HOST, host, *map(moved, self.container["args"])]
        self.env = clean_env(**{name: moved(value) for name, value in config_map["data"].items()})

    def passes(self, probe):
        asked = self.container[probe]["httpGet"]
        with suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{self.ports[asked['port']]}{asked['path']}"
            return httpx.get(url, trust_env=False).is_success


def roll_out(objects, folder, replicas=None):
    """Start the servers, run the job, take IDs at each port of the Service, and return the worker IDs."""
    by_kind = {each["kind"]: each for each in objects}
    workload, service = by_kind.get("StatefulSet") or by_kind["Deployment"], by_kind["Service"]["spec"]
    labels = workload["spec"]["template"]["metadata"]["labels"]
    assert service["selector"] == by_kind["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
    (folder / "ringid").mkdir(parents=True)
    (folder / "ringid/tokens").write_text(token := secrets.token_hex(24))
    (folder / "ringid/store-password").write_text(password := secrets.token_hex(24))
    with ExitStack() as stack:
        store = stack.enter_context(RedisServer(folder, "--requirepass", password))
        make = partial(Pod, config_map=by_kind["ConfigMap"], store=store, folder=folder)
        pods = [make(workload, f"ringid-{n}") for n in range(replicas or workload["spec"]["replicas"])]
        servers = [
            stack.enter_context(Process(pod.command, folder / f"{n}.log", env=pod.env))
            for n, pod in enumerate(pods)
        ]
        for pod in pods:
            wait_until(partial(pod.passes, "startupProbe"), "a pod to start")
            assert pod.passes("livenessProbe") and not pod.passes("readinessProbe")
        job = make(by_kind["Job"], "ringid-init")
        subprocess.run([*job.command, "--assume-new"], env=job.env, check=True, capture_output=True)
        ids = []
        for pod in pods:
            wait_until(partial(pod.passes, "readinessProbe"), "a pod to be ready")
            ports = {port["name"]: pod.ports[port["targetPort"]] for port in service["ports"]}
            with SyncClient(f"tcp://127.0.0.1:{ports['tcp']}", token=token, timeout=60) as client:
                ids.append(client.next_id())
            with redis.Redis("127.0.0.1", ports["resp"], password=token) as client:
                ids.append(int(client.execute_command("NEXTID")))
            get = partial(httpx.get, f"http://127.0.0.1:{ports['http']}/v1/id", trust_env=False, timeout=60)
            assert get().status_code == 401
            ids.append(int(get(headers={"Authorization": f"Bearer {token}"}).json()["id"]))
        assert len(set(ids)) == 3 * len(pods)
        assert [server.stop() for server in servers] == [0] * len(pods)
    return [decode(id).worker for id in ids[::3]]
