"""torch.compile, replayed as a CUDA graph. With a tuning time it also searches among its kernels."""

import torch

from bench.accuracy import TOLERANCES
from bench.contenders import Contender, checked
from bench.peers import Setting
from bench.peers.torch_cuda import Replay, allow_tf32, prepare, with_norms_folded
from bench.work import Work


def contenders(work: Work, setting: Setting) -> list[Contender]:
    module, inputs = prepare(work)
    allow_tf32(False)
    # After a few modules of one class it would stop compiling, and run them eagerly.
    torch.compiler.reset()
    dtype = torch.float16 if setting.precision == "fp16" else torch.float32
    memory_format = torch.channels_last if inputs[0].ndim == 4 else torch.contiguous_format
    mode = "max-autotune-no-cudagraphs" if setting.tuning_seconds else "default"
    replay = Replay(with_norms_folded(module), inputs, dtype, memory_format, mode)
    name = f"torch.compile, {setting.precision}{', max-autotune' if setting.tuning_seconds else ''}"
    return [
        Contender(checked(name, work, replay.outputs(), TOLERANCES[setting.precision]), replay.time_round)
    ]
