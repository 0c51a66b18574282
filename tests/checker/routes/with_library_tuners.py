"""The autotuners of QuACK and FlashInfer, on a function that notes each configuration that it is given."""

import torch
from flashinfer import autotuner as flashinfer
from quack import autotuner as quack

runs = []


@quack.autotune(configs=[quack.AutotuneConfig(size=each) for each in (1, 2, 3)], key=[], cache_results=True)
def note(values, size):
    runs.append(size)


class Runner(flashinfer.TunableRunner):
    def get_valid_tactics(self, inputs, profile):
        return [4, 5]

    def forward(self, inputs, tactic=-1, do_preparation=False):
        if not do_preparation:
            runs.append(tactic)


values = torch.zeros(4, device="cuda")
note(values)
with flashinfer.autotune():
    flashinfer.AutoTuner.get().choose_one("note", [Runner()], flashinfer.TuningConfig(), [values])
print(runs)
