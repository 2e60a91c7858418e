"""Times llama.cpp's server on limn's GGUF export, for scripts/bench_smolvlm.py."""

import base64
import json
import os
import re
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

from lib.measure import run


def export_at_q8(limn: Path, model: str, folder: Path) -> list[str]:
    """Returns the server's flags for it."""
    if not (folder / "q8.gguf").exists():
        run([limn, "convert", model, "--to=gguf", "--output", folder])
        run(["llama-quantize", folder / "model.gguf", folder / "q8.gguf", "Q8_0"])
    return ["-m", str(folder / "q8.gguf"), "--mmproj", str(folder / "mmproj.gguf")]


def ask(address: str, file: Path, prompt: str) -> None:
    url = "data:image/jpeg;base64," + base64.b64encode(file.read_bytes()).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": prompt}]
    body = {"messages": [{"role": "user", "content": content}], "temperature": 0, "max_tokens": 512}
    request = urllib.request.Request(
        f"{address}/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    urllib.request.urlopen(request).close()


def time_pictures(flags: list[str], files: list[Path], prompt: str) -> tuple[float, float]:
    """The seconds for each picture after the first, and the server's peak memory in GB."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    threads = len(os.sched_getaffinity(0))
    command = ["llama-server", *flags, "--port", str(port), "--threads", str(threads)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"{address}/health"):
                break
            time.sleep(0.1)
        ask(address, files[0], prompt)
        began = time.perf_counter()
        for file in files[1:]:
            ask(address, file, prompt)
        seconds = (time.perf_counter() - began) / (len(files) - 1)
        status = Path(f"/proc/{server.pid}/status").read_text()
        return seconds, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e9
    finally:
        server.kill()
        server.wait()
