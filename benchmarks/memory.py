"""A process's memory, as Linux reports it."""

import re
from pathlib import Path


def gigabytes(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e9


def peak_gigabytes(pid):
    return gigabytes(pid, "VmHWM")
