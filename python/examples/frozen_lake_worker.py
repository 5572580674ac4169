"""Gymnasium's FrozenLake as a worker for `runahead replay --env worker`."""

import gymnasium

from runahead.gymnasium import episode
from runahead.worker import serve

lake = gymnasium.make("FrozenLake-v1", is_slippery=False)
serve(lambda task, setup: episode(lake, seed=setup["seed"]))
