"""A training program that can go on from a checkpoint: python train.py RATE MOMENTUM"""

import json
import os
import sys
import time
from pathlib import Path

EPOCHS = 10


def epoch(state, rate, momentum):
    """Gradient descent on (weight − 3)², in place of real training."""
    speed = momentum * state["speed"] - 2 * rate * (state["weight"] - 3)
    return {"weight": state["weight"] + speed, "speed": speed}


def train(folder, done, rate, momentum):
    """Each checkpoint is saved before its step is reported, so the one after step `done` is always whole."""
    state = json.loads((folder / f"{done}.json").read_text()) if done else {"weight": 0.0, "speed": 0.0}
    for step in range(done + 1, EPOCHS + 1):
        time.sleep(0.25)
        state = epoch(state, rate, momentum)
        (folder / f"{step}.json").write_text(json.dumps(state))
        yield {"step": step, "loss": (state["weight"] - 3) ** 2 + 0.1 / step}


if __name__ == "__main__":
    folder, done = Path(os.environ["NEXTBEST_FOLDER"]), int(os.environ["NEXTBEST_STEP"])
    for report in train(folder, done, *map(float, sys.argv[1:])):
        print(json.dumps(report))
