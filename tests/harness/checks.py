"""Small assertions about IDs."""

from itertools import pairwise


def increasing(ids):
    return all(earlier < later for earlier, later in pairwise(ids))


def unix_ms(layout, id):
    return layout.decode(id).as_json()["unix_ms"]
