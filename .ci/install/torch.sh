.venv/bin/python -m pip install --quiet torch==2.13.0
# Real trainers, for the tests of `advise`. They take the build of PyTorch that is already there.
.venv/bin/python -m pip install --quiet accelerate lightning transformers
# Compiled now, so that no test waits for it.
.venv/bin/python -W ignore -c "import torch.distributed.run, torch.profiler"
