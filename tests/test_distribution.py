"""How ringid reaches a machine: a wheel, a git URL, an image, the compose file and Kubernetes."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from functools import partial
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
import yaml

from tests.harness import kubernetes, posix
from tests.harness.cluster import read_services
from tests.harness.processes import ROOT, Process, accepts, clean_env, free_port, program, wait_until
from tests.harness.servers import RINGID


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def tracked_files():
    listed = run(program("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return {name for name in listed.stdout.split("\0") if (ROOT / name).is_file()}


def build(tmp_path):
    """An sdist and the wheel made from it. setuptools reuses what it finds, so it gets a clean copy."""
    for name in tracked_files():
        (copy := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy)
    run(sys.executable, "-m", "build", "--outdir", tmp_path, tmp_path / "source")
    return next(tmp_path.glob("*.tar.gz")), next(tmp_path.glob("*.whl"))


def ring_of_a_working_install(folder, package, **variables):
    install = [sys.executable, "-m", "pip", "--quiet", "install", "--no-deps", "--no-compile"]
    run(*install, "--target", folder, package, env=clean_env(**variables))
    # -S skips the .pth file of the editable install, so the dependencies are found and the checkout is not.
    env = clean_env(PYTHONPATH=f"{folder}:{sysconfig.get_path('purelib')}", XDG_DATA_HOME=str(folder))
    ringid = partial(run, sys.executable, "-S", folder / "bin" / "ringid", cwd=folder.parent, env=env)
    assert len(set(map(int, ringid("next", "-n", "3").stdout.split()))) == 3
    return re.search(r"\((\w+) ring\)", ringid("--version").stdout)[1]


def test_the_wheel_and_the_sdist_hold_every_file_and_work_with_and_without_a_compiler(tmp_path):
    program("cc")
    sdist, wheel = build(tmp_path)
    with tarfile.open(sdist) as source, zipfile.ZipFile(wheel) as built:
        in_sdist = {member.name.partition("/")[2] for member in source if member.isfile()}
        in_wheel = set(built.namelist())
    expected = of_the_package(tracked_files())
    assert "ringid/py.typed" in expected
    assert of_the_package(in_sdist) == expected
    assert of_the_package(in_wheel) == {*expected, f"ringid/core/ring_c{EXTENSION_SUFFIXES[0]}"}
    assert ring_of_a_working_install(tmp_path / "from the wheel", wheel) == "c"
    assert ring_of_a_working_install(tmp_path / "with no compiler", sdist, CC="false") == "python"


def of_the_package(names):
    return {name for name in names if name.startswith("ringid/")}


def test_an_install_from_a_git_url_has_the_compiled_ring(tmp_path):
    program("git"), program("cc")
    assert ring_of_a_working_install(tmp_path / "installed", f"git+{ROOT.as_uri()}") == "c"


def build_image(root, env):
    """The Dockerfile's steps, with `root` for /. Yields each command that it ran."""
    for step, text in re.findall(
        r"(?m)^(COPY|RUN) (?!--from|useradd)(.*)", (ROOT / "Dockerfile").read_text("utf-8")
    ):
        text = re.sub(r"/(src|wheels)\b", lambda path: f"{root}{path[0]}", text)
        if step == "COPY":
            *sources, target = text.split()
            for name in tracked_files():
                if (top := name.partition("/")[0]) in sources:
                    copy = Path(target, name.removeprefix(f"{top}/"))
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(ROOT / name, copy)
        else:
            run("sh", "-c", text, cwd=root, env=env)
            yield text


@pytest.mark.timeout(600)
def test_the_images_commands_give_the_compiled_ring_or_fail(tmp_path):
    program("cc")
    run(sys.executable, "-m", "venv", tmp_path / "python")
    env = clean_env(PATH=f"{tmp_path}/python/bin:{os.defpath}", PIP_NO_COMPILE="0", PYTHONPATH="")
    *_, last_step = build_image(tmp_path, env)

    entry, words = map(
        json.loads, re.findall(r"(?m)^(?:ENTRYPOINT|CMD) (.*)", (ROOT / "Dockerfile").read_text("utf-8"))
    )
    command = [tmp_path / "python/bin" / entry[0], *words, "--url", "memory://"]
    ports = {"0.0.0.0:7070": free_port(), "0.0.0.0:8080": free_port()}
    command = [f"127.0.0.1:{ports[word]}" if word in ports else word for word in command]
    with Process(command, tmp_path / "log", env=env, cwd=tmp_path) as server:
        wait_until(lambda: server.popen.poll() is not None or all(map(accepts, ports.values())))
        assert server.stop() == 0, server.output()

    next(tmp_path.glob("python/lib/*/site-packages/ringid/core/ring_c.*.so")).unlink()
    assert subprocess.run(["sh", "-c", last_step], cwd=tmp_path, env=env).returncode == 1


def test_the_pods_of_the_kubernetes_base_start_wait_for_init_and_serve(tmp_path):
    """`scripts/platforms kubernetes` does the same with what kubectl makes of each variant."""

    def read(*path):
        return yaml.safe_load(kubernetes.FOLDER.joinpath(*path).read_text())

    objects = [
        read(part, name)
        for part in ("base", "init")
        for name in read(part, "kustomization.yaml")["resources"]
    ]
    (settings,) = read("settings", "kustomization.yaml")["configMapGenerator"]
    data = dict(literal.split("=", 1) for literal in settings["literals"])
    objects.append({"kind": "ConfigMap", "metadata": {"name": settings["name"]}, "data": data})
    assert len(kubernetes.roll_out(objects, tmp_path, replicas=1)) == 1


def test_compose_publishes_on_loopback_only_and_redis_keeps_its_data():
    services = read_services()
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert len(ports) == 9
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert "--appendonly yes" in (command := " ".join(services["redis"]["command"]))
    assert "noeviction" in command


@posix.only
def test_the_compose_commands_run_as_processes_and_clean_up():
    env = clean_env(RINGID_DEV_PYTHON=sys.executable, RINGID_TOKEN="9f2c61d07be84a35c1d9e6f0")
    done = run(ROOT / "scripts" / "cluster", "--quick", "--", *RINGID, "next", "-n", "5", env=env)
    assert len(set(done.stdout.split())) == 5
    ports = re.findall(r"127\.0\.0\.1:(\d+)", done.stderr)
    assert len(ports) == 10
    assert not any(accepts(int(port)) for port in ports)
