"""The package shares a process well: with threads, signals, forks and PyTorch."""

import importlib.util
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import limn
import pytest
from conftest import python

# Sampling with no end in sight keeps the compiled code busy.
SLOW = {"sample_max": False, "temperature": 50, "max_length": 2000, "n_best": 64}


def test_threads_may_share_a_model_or_have_their_own(model, tuned, pictures):
    expected = [model.caption(path) for path in pictures]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(model.caption, pictures)) == expected
        own = pool.map(lambda path: limn.load(tuned, threads=1).caption(path), pictures)
        assert list(own) == expected


def test_python_runs_while_a_model_works(model, pictures):
    options = SLOW | {"max_length": 400}
    working = threading.Thread(target=model.caption, args=[pictures[0]], kwargs=options)
    interval = sys.getswitchinterval()
    # No thread now loses the GIL unless it gives it up.
    sys.setswitchinterval(1000)
    try:
        working.start()
        turns = 0
        while working.is_alive():
            working.join(0.0002)
            turns += 1
    finally:
        sys.setswitchinterval(interval)
    assert turns > 50


def test_ctrl_c_stops_the_work_and_the_model_goes_on(tuned, pictures):
    # Uninterrupted, this one call to the compiled code would take hours.
    script = f"""
import os, signal, sys, threading, limn
signal.signal(signal.SIGINT, signal.default_int_handler)
model = limn.load(sys.argv[1], threads=1)
before = model.caption(sys.argv[2])
threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    model.caption([sys.argv[2]] * 4000, batch_size=100, **{SLOW})
except KeyboardInterrupt:
    print(model.caption(sys.argv[2]) == before)
"""
    assert python(script, tuned, pictures[0], timeout=120).stdout == "True\n"


def test_it_handles_no_signal_and_prints_nothing(tuned, pictures):
    script = """
import sys, threading
def state():
    lines = open("/proc/self/status").readlines()
    return [line for line in lines if line.startswith(("SigCgt", "SigIgn", "SigBlk"))]
# The C library takes a signal for itself when the first thread starts.
threading.Thread(target=int).start()
before = state()
import limn
model = limn.load(sys.argv[1], gpuid=-1)
model.caption(sys.argv[2])
assert state() == before, (state(), before)
assert not {"numpy", "PIL", "torch"} & set(sys.modules)
"""
    done = python(script, tuned, pictures[0])
    assert done.stdout == done.stderr == ""


@pytest.mark.parametrize("call", ["model.caption(sys.argv[2])", "limn.load(sys.argv[1])"])
def test_python_may_exit_while_a_daemon_thread_works(tuned, pictures, call):
    script = f"""
import sys, threading, time, limn
model = limn.load(sys.argv[1])
def work():
    while True:
        {call}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    for _ in range(8):
        assert python(script, tuned, pictures[0], timeout=120).stderr == ""


def test_a_forked_process_is_told_to_load_its_own_model(tuned, pictures):
    script = """
import os, sys, limn
model = limn.load(sys.argv[1], threads=2)
expected = model.caption(sys.argv[2])
if os.fork() == 0:
    try:
        model.caption(sys.argv[2])
    except limn.Error as error:
        print(error, limn.load(sys.argv[1], threads=2).caption(sys.argv[2]) == expected, flush=True)
    os._exit(0)
os.wait()
"""
    printed = python(script, tuned, pictures[0], timeout=120).stdout
    assert printed.endswith("call limn.load in the new process True\n")


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize("order", ["torch, limn", "limn, torch"])
def test_it_works_beside_pytorch(model, tuned, pictures, order):
    script = f"""
import sys, {order}, numpy, PIL.Image, ssl
torch.set_num_threads(2)
layer, x = torch.nn.Conv2d(3, 8, 3), torch.rand(2, 3, 64, 64)
before = layer(x)
model = limn.load(sys.argv[1], threads=1)
picture = torch.tensor(numpy.array(PIL.Image.open(sys.argv[2]))).permute(2, 0, 1) / 255
print(model.caption(picture).logprob)
assert torch.equal(layer(x), before) and torch.get_num_threads() == 2
"""
    printed = python(script, tuned, pictures[0]).stdout
    assert float(printed) == model.caption(pictures[0]).logprob
