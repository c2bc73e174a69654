"""Several requests on one engine, each with a hold of its own."""

import asyncio

import numpy as np

from tests.support.engines import run

TOLERANCE = 1e-3  # of a logit, in F32


def serve(model, work, **options):
    """The result of `await work(start, engine)`, where `start(request)` runs `request(hold)` as a task."""

    async def host(first):
        async def admitted(request):
            with first.engine.admit(model.groups) as hold:
                return await request(hold)

        async with asyncio.timeout(120):
            return await work(lambda request: asyncio.create_task(admitted(request)), first.engine)

    return run(model, host, **options)


def together(model, requests, **options):
    async def work(start, engine):
        return await asyncio.gather(*map(start, requests), return_exceptions=True)

    return serve(model, work, **options)


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0)


def assert_same_logits(ours, alone):
    """On the same forced tokens. The choice must agree wherever it is not close."""
    ours, alone = np.array(ours), np.array(alone)
    assert ours.shape == alone.shape
    assert np.abs(alone[0] - alone[-1]).max() > 100 * TOLERANCE
    assert np.abs(ours - alone).max() < TOLERANCE
    second, best = np.sort(alone)[:, -2:].T
    assert (ours.argmax(1) == alone.argmax(1))[best - second > TOLERANCE].all()
