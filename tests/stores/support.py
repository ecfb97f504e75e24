from ringid import Node


async def refused_start(url, **settings):
    """Raises the error of a node's first attempt, which it would otherwise repeat until `timeout`."""
    node = Node(url, timeout=60, **settings)
    await node.start(wait=False)
    try:
        await node.next_runs(1, fail_fast=True)
    finally:
        await node.close()
