"""Visits every state that a model can reach, the nearest first, so that a failure has a shortest story."""

from typing import NamedTuple

from tests.harness.model.model import Broken, Shared, check, used_until


class Result(NamedTuple):
    states: int
    failure: str | None = None
    story: tuple[str, ...] = ()


def search(model):
    queue = [model.first_state()]
    parents = {queue[0]: None}
    try:
        for state in queue:
            check(state)
            for _, after in model.steps(state):
                if after not in parents:
                    parents[after] = state
                    queue.append(after)
    except Broken as broken:
        return Result(len(parents), str(broken), _story(model, parents, state))
    finally:
        Shared.of.cache_clear()
        used_until.cache_clear()
    return Result(len(parents))


def _story(model, parents, state):
    story = []
    while parent := parents[state]:
        story.append(next(" ".join(words) for words, after in model.steps(parent) if after == state))
        state = parent
    return tuple(reversed(story))
