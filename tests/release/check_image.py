"""Builds the real Dockerfile with buildah, runs it and drives it in Chromium. Needs root on Debian.

No engine or registry is needed: the base image is made by debootstrap. `make check-image` runs it.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from tests.browser.driver import ROOT, Dashboard, chromium, is_listening

PORT = 5006
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
ISOLATION = ("--isolation", "chroot")


class Buildah:
    def __init__(self, folder):
        self.command = ["buildah", "--storage-driver", "vfs", "--root", folder / "storage"]
        self.command += ["--runroot", folder / "run"]

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *arguments], check=True, stdout=subprocess.PIPE)
        return done.stdout.decode().strip()


def make_base(buildah, folder):
    root, packages = folder / "debian", "--include=python3,python3-venv"
    bootstrap = ["debootstrap", "--variant=minbase", packages, "bookworm", root]
    subprocess.run(bootstrap, check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(root / "var/cache/apt/archives")
    (root / CERTIFICATES[1:]).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(CERTIFICATES, root / CERTIFICATES[1:])  # pip then trusts what this machine does
    base = buildah("from", "scratch")
    buildah("add", base, root, "/")
    buildah("config", "--env", f"PIP_CERT={CERTIFICATES}", "--env", "PATH=/usr/sbin:/usr/bin", base)
    buildah("commit", "--rm", base, "decoded-base")


def check(buildah, data):
    image = json.loads(buildah("inspect", "--type", "image", "decoded"))["Docker"]["config"]
    container = buildah("from", "--pull-never", "decoded")
    buildah("config", "--volume", "/data-", container)  # else buildah mounts its own over ours
    root = Path(buildah("mount", container))
    inside = [*buildah.command, "run", *ISOLATION, "-v", f"{data}:/data", container, "--"]
    decoded, healthy = [*inside, *image["Entrypoint"]], [*inside, *image["Healthcheck"]["Test"][1:]]
    started = time.time()
    assert subprocess.check_output([*inside, "id", "-u"]).strip() == b"1000"
    subprocess.run([*decoded, "mock", "-o", "stars.fits", "--stars", "8000"], check=True)
    subprocess.run([*decoded, "precompute", "stars.fits", "-o", "store"], check=True)
    kernels = sorted(path.name for path in (root / "opt/decoded/kernels").rglob("*.nbc"))

    refused = subprocess.run([*decoded, *image["Cmd"]], capture_output=True, text=True)
    assert refused.returncode and "--public" in refused.stderr
    assert subprocess.run(healthy, capture_output=True).returncode

    password = secrets.token_urlsafe()
    (data / "users.json").write_text(json.dumps({"tester": password}))
    server = subprocess.Popen([*decoded, *image["Cmd"], "--basic-auth", "users.json"])
    try:
        starting = time.time()
        while not is_listening(PORT):
            assert server.poll() is None
            time.sleep(0.1)
        print(f"Listening after {time.time() - starting:.0f} s")
        subprocess.run(healthy, check=True)
        drive(password, pd.read_parquet(data / "store/stars.parquet"), data.parent)
        os.kill(int(subprocess.check_output(["pgrep", "-nf", "bin/decoded serve"])), signal.SIGTERM)
        assert server.wait(10) == 0
    finally:
        server.kill()
    assert sorted(path.name for path in (root / "tmp/kernels").rglob("*.nbc")) == kernels
    written = ["find", root, "-path", root / "tmp", "-prune", "-o", "-uid", "1000", "-type", "f"]
    assert not subprocess.check_output([*written, "-newermt", f"@{started:.0f}", "-print"])
    print("In the image:", subprocess.check_output(["du", "-sh", root / "opt/decoded"], text=True))


def drive(password, stars, folder):
    with chromium() as browser:
        page = Dashboard(browser).log_in(f"http://localhost:{PORT}/", "tester", password)
        page.toggle("Cut")
        page.drag(1, (-0.5, 0.0), (0.0, 0.3))
        page.show("Refit", "Patterns")
        page.press("Refit on the selection")
        page.page.get_by_role("button", name="R1", exact=True).wait_for()
        assert page.download("PDF", folder).read_bytes().startswith(b"%PDF")
        page.press("Clear selection")
        page.select("R > 9")
        page.expect_count((stars["R"] > 9).sum())
        assert page.problems == []


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        buildah, data = Buildah(folder), folder / "data"
        data.mkdir()
        os.chown(data, 1000, 1000)
        make_base(buildah, folder)
        options = ["--format", "docker", "--pull-never", "--build-arg", "BASE=decoded-base"]
        subprocess.run(
            [*buildah.command, "build", *ISOLATION, *options, "-t", "decoded", ROOT], check=True
        )
        check(buildah, data)
    print("The image works.")


if __name__ == "__main__":
    main()
