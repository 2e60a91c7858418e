import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def assert_events_match_report(limn):
    events = EventAccumulator(str(limn.folder / "model_id.tensorboard")).Reload()
    report = limn.read("model_id.json")
    histories = {"train/loss": report["loss_history"], "val/loss": report["val_loss_history"]}
    for step, metrics in report["val_lang_stats_history"].items():
        for name, value in metrics.items():
            histories.setdefault(f"val/{name}", {})[step] = value
    assert set(events.Tags()["scalars"]) == set(histories)
    for tag, history in histories.items():
        steps = sorted(map(int, history))
        assert [event.step for event in events.Scalars(tag)] == steps
        values = [history[str(step)] for step in steps]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(values)


def test_tensorboard_reads_the_reports_histories_across_resumes(limn):
    limn.prepare_shapes()
    limn.train("--max_iters=4", "--save_checkpoint_every=2", "--language_eval")
    assert_events_match_report(limn)

    # As if a run had been killed after some steps that it did not save.
    checkpoint = limn.folder / "model_id.last.safetensors"
    shutil.copy(checkpoint, limn.folder / "saved")
    limn.train("--resume", "--max_iters=9")
    shutil.move(limn.folder / "saved", checkpoint)
    limn.train("--resume", "--max_iters=7", "--learning_rate=0.001")
    assert_events_match_report(limn)

    limn.train("--max_iters=2")
    assert_events_match_report(limn)
    assert (limn.folder / "model_id.earlier1.tensorboard").is_dir()
