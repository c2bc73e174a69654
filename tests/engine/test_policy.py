"""The residency policy, driven through seeded histories with no device."""

import random

import pytest

from sayso_backend.engine.scheduler.policy import (
    LONG_SECONDS,
    MOST_PASSES,
    PATIENCE_SECONDS,
    Account,
    Policy,
    Presence,
)

TICK = 0.05


class Request:
    def __init__(self, world, groups, turns):
        self.groups, self.turns = groups, turns
        self.holder = world.policy.join(groups, world.now)
        self.turn = None
        self.asked = self.resume = world.now


class World:
    """Plays the engine and its clients, and keeps its own record of the device to check the policy by."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.policy = Policy(100, self.random.choice([0, 0.5, 30]), self.random.randint(1, 4))
        self.models = [[Account(self.random.randint(10, 60)) for _ in range(2)] for _ in range(3)]
        self.states = {
            group: [Account(size) for size in [self.random.randint(1, 20)] * 64]
            for model in self.models
            for group in model
        }
        self.pinned = Account(15)
        self.policy.pinned.add(self.pinned)
        self.device, self.uploading, self.running = set(), set(), set()
        self.requests = []
        self.now = self.longest_wait = 0.0
        self.turns_served = 0
        self.apply(self.policy.prefetch([self.pinned]))
        self.uploading.clear()
        self.policy.loaded(self.pinned, 0)

    def apply(self, plan):
        assert not plan.refuse
        for block in plan.evict:
            assert block not in self.uploading
            assert block is not self.pinned
            assert not any(block in turn.blocks for turn in self.running)
            self.device.remove(block)
        for block in plan.load:
            assert block not in self.device
            self.device.add(block)
            self.uploading.add(block)
        self.running.update(plan.grant)
        assert sum(block.size for block in self.device) == self.policy.used <= 100
        assert len(self.running) <= self.policy.parallel
        assert all(self.device.issuperset(turn.blocks) for turn in self.running)
        assert all((block.presence is Presence.LOADING) == (block in self.uploading) for block in self.device)

    def arrive(self, turns):
        groups = self.random.choice(self.models)
        self.requests.append(Request(self, groups, turns))
        self.apply(self.policy.prefetch(groups))

    def end_turn(self, request):
        if request.turn:
            self.policy.end(request.turn, self.now)
            self.running.discard(request.turn)
            request.turn = None

    def leave(self, request):
        self.end_turn(request)
        self.policy.leave(request.holder)
        self.requests.remove(request)

    def step(self, mishaps):
        self.now += TICK
        for block in [
            block for block in self.policy.present if block in self.uploading and self.random.random() < 0.6
        ]:
            self.uploading.remove(block)
            if self.random.random() >= mishaps:
                self.policy.loaded(block, self.now)
                continue
            self.policy.load_failed(block)
            self.device.remove(block)
            for request in [r for r in self.requests if r.turn in self.running and block in r.turn.blocks]:
                self.leave(request)
        for request in list(self.requests):
            self.advance(request, mishaps)
            self.apply(self.policy.plan(self.now))
        self.apply(self.policy.plan(self.now))

    def advance(self, request, mishaps):
        if not request.turns or self.random.random() < mishaps / 10:
            self.leave(request)
        elif request.turn is None and self.now >= request.resume:
            group = request.groups[request.turns % 2]
            taken = {block for other in self.requests if other.turn for block in other.turn.blocks}
            state = next(state for state in self.states[group] if state not in taken)
            request.turn, request.asked = self.policy.ask(request.holder, (group, state)), self.now
        elif request.turn in self.running:
            if not self.uploading.intersection(request.turn.blocks) and self.random.random() < 0.5:
                self.end_turn(request)
                request.turns -= 1
                self.turns_served += 1
                request.resume = self.now + (20 if self.random.random() < mishaps else 0)
        elif request.turn:
            self.longest_wait = max(self.longest_wait, self.now - request.asked)


@pytest.mark.parametrize("seed", range(20))
def test_histories(seed):
    world, most_requests = World(seed), 6
    world.arrive(turns=10**9)  # one that never lets go must starve nobody
    for _ in range(1200):
        if len(world.requests) < most_requests and world.random.random() < 0.1:
            world.arrive(world.random.randint(1, 12))
        world.step(mishaps=0.03 * (seed % 2))
    assert world.turns_served > 30
    assert world.longest_wait < most_requests * (PATIENCE_SECONDS + 1)

    for request in world.requests:
        request.turns = min(request.turns, 2)
    for _ in range(round(90 / TICK)):
        world.step(mishaps=0)
    assert (world.requests, world.device) == ([], {world.pinned})
    assert (world.policy.waiting, world.policy.granted, world.policy.holders) == ([], [], [])


@pytest.mark.parametrize("seed", range(12))
def test_short_requests_go_first_and_long_ones_are_not_starved(seed):
    """Five endless requests take turns of two seconds. Memory is plentiful, so only the order counts."""
    chance, parallel, block = random.Random(seed), 1 + seed % 4, Account(1)
    policy, flood = Policy(100, 30, parallel), seed >= 8
    books = [policy.join([block], 0) for _ in range(5)]
    for book in books:
        book.served = LONG_SECONDS * chance.uniform(1, 100)
    asked = {policy.ask(book, (block,)): 0 for book in books}
    ends, waits = {}, {"short": [], "long": []}
    for tick in range(4000):
        now = tick * TICK
        for turn in [turn for turn, end in ends.items() if end <= now]:
            del ends[turn]
            policy.end(turn, now)
            if turn.holder in books:
                asked[policy.ask(turn.holder, (block,))] = now
            else:
                policy.leave(turn.holder)
        shorts = len(policy.holders) - len(books)
        if shorts < 2 * parallel if flood else not shorts and chance.random() < 0.01:
            asked[policy.ask(policy.join([block], now), (block,))] = now
        for turn in policy.plan(now).grant:
            ends[turn] = now + (2 if turn.holder in books else TICK)
            waits["long" if turn.holder in books else "short"].append(now - asked.pop(turn))
        assert len(ends) <= parallel

    assert min(map(len, waits.values())) > 10
    assert (
        max(*waits["long"], *(now - since for since in asked.values())) < len(books) * 2.1 + MOST_PASSES * 0.1
    )
    if not flood:  # at once if a place is kept for it; otherwise when the next turn ends
        assert max(waits["short"]) <= (0 if parallel >= 3 else 2 + TICK)


def test_service_is_the_time_of_finished_turns():
    policy, block = Policy(10, 0, 1), Account(1)
    old, other, new = (policy.join([], 0) for _ in range(3))
    turn = policy.ask(old, (block,))
    policy.plan(5)
    policy.end(turn, 6)
    assert old.served == 1
    turns = [policy.ask(holder, (block,)) for holder in (old, other, new)]
    assert policy.plan(6).grant == [turns[1]]


def test_a_block_borrows_half_of_the_free_room_and_gives_it_back_to_a_turn_that_needs_it():
    policy, (a, b) = Policy(30, 100, 4), [Account(10), Account(15)]
    turn = policy.ask(policy.join([], 0), (a,))
    policy.plan(0)
    policy.loaded(a, 0)
    assert (policy.borrow(a, 11), policy.borrow(a, 10), policy.used) == (False, True, 20)
    other = policy.ask(policy.join([], 0), (b,))
    assert policy.plan(0).grant == []
    policy.end(turn, 1)
    plan = policy.plan(1)
    assert (plan.evict, plan.shrink, plan.grant, policy.used) == ([], [a], [other], 25)


def test_a_pinned_block_shrinks_when_another_would_leave():
    policy, block = Policy(30, 5, 4), Account(10)
    policy.pinned.add(block)
    turn = policy.ask(holder := policy.join([], 0), (block,))
    policy.plan(0)
    policy.loaded(block, 0)
    policy.borrow(block, 5)
    policy.end(turn, 1)
    policy.leave(holder)
    assert (policy.plan(5).shrink, policy.next_deadline(5)) == ([], 6)
    assert (policy.plan(6).shrink, policy.present, policy.used) == ([block], [block], 10)


def use(policy, holder, block, now):
    turn = policy.ask(holder, (block,))
    plan = policy.plan(now)
    assert plan.grant == [turn]
    for loading in plan.load:
        policy.loaded(loading, now)
    policy.end(turn, now)
    return plan


def test_the_least_recently_used_leaves_first():
    policy, (a, b, c, d) = Policy(30, 100, 4), [Account(10) for _ in range(4)]
    for now, block in enumerate([a, b, c, a]):
        holder = policy.join([], now)
        use(policy, holder, block, now)
        policy.leave(holder)
    assert use(policy, policy.join([], 5), d, 5).evict == [b]


def test_an_active_hold_is_kept_until_patience_runs_out():
    policy, a, b = Policy(10, 0, 4), Account(10), Account(10)
    talker, newcomer = policy.join([a], 0), policy.join([b], 0)
    use(policy, talker, a, 0)
    turn = policy.ask(newcomer, (b,))
    for tenth in range(round(10 * PATIENCE_SECONDS)):
        assert not use(policy, talker, a, tenth / 10).evict
    assert policy.next_deadline(PATIENCE_SECONDS - 0.1) == PATIENCE_SECONDS
    plan = policy.plan(PATIENCE_SECONDS)
    assert (plan.evict, plan.grant) == ([a], [turn])


def test_an_abandoned_hold_lapses():
    policy, a = Policy(10, 0, 4), Account(10)
    use(policy, policy.join([a], 0), a, 0)
    assert not policy.plan(9).evict
    assert policy.plan(policy.next_deadline(9)).evict == [a]


def test_a_turn_that_can_never_fit_is_refused():
    policy = Policy(10, 0, 4)
    turn = policy.ask(policy.join([], 0), (Account(11),))
    assert policy.plan(0).refuse == [turn]
