"""Residency policy: given a budget, what to load and evict, and whose turn it is.

This is plain bookkeeping. It has no clock and touches no device; `plan` returns what to do.

A request works in turns. A turn leases all the blocks that it needs at once, and never waits for
its client, so nothing waits while it has a lease and no deadlock can form. Between turns a request
holds its blocks, which keeps them unless it has stalled or another request has waited too long.

A block's size is enough for one turn. For a batch it may borrow more, which it gives back when idle.

Whoever has had the least service goes first, so short requests pass long ones, though only so often.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Generic, TypeVar

STALL_SECONDS = 0.25  # a request that asks for no turn for this long has stalled
PATIENCE_SECONDS = 2.0  # the first in line waits this long before it may break any hold
ABANDONED_SECONDS = 10.0  # a stalled request's holds lapse after this long, or after keep-warm
BETWEEN_TURNS_SECONDS = 0.03  # a short request is still at work this long after a turn
LONG_SECONDS = 3.0  # of turns, after which a request is long; long requests are all equal
MOST_PASSES = 8  # a waiting turn lets this many later ones go before it


class Presence(Enum):
    ABSENT = auto()
    LOADING = auto()
    RESIDENT = auto()


class Account:
    """What the policy knows of one block of memory."""

    def __init__(self, size: int = 0) -> None:
        self.size = size  # bytes of the budget; may change only while the block is unused
        self.borrowed = 0  # bytes beyond its size
        self.presence = Presence.ABSENT
        self.last_used = 0.0
        self.loads = 0
        self.evictions = 0


B = TypeVar("B", bound=Account)


@dataclass(eq=False)
class Holder(Generic[B]):
    """One request."""

    last_active: float
    held: set[B] = field(default_factory=set)
    served: float = 0.0  # seconds of the turns that it has finished
    turns: int = 0  # that are waiting or granted

    @property
    def is_long(self) -> bool:
        return self.served >= LONG_SECONDS


@dataclass(eq=False)
class Turn(Generic[B]):
    holder: Holder[B]
    blocks: tuple[B, ...]
    choose: Callable[[], tuple[B, ...]] | None = None  # its blocks anew, if they depend on who else runs
    passes: int = 0  # later turns that were granted while it waited
    began: float = 0.0

    @property
    def rank(self) -> float:
        return -1 if self.passes >= MOST_PASSES else min(self.holder.served, LONG_SECONDS)


@dataclass
class Plan(Generic[B]):
    """To be carried out in this order."""

    evict: list[B] = field(default_factory=list)
    shrink: list[B] = field(default_factory=list)  # these give back what they borrowed
    load: list[B] = field(default_factory=list)
    grant: list[Turn[B]] = field(default_factory=list)
    refuse: list[Turn[B]] = field(default_factory=list)


class _Claim(IntEnum):
    """The strongest claim that another request has on a block."""

    NONE = auto()
    STALLED = auto()
    WAITING = auto()
    ACTIVE = auto()


class Policy(Generic[B]):
    def __init__(self, budget: float, keep_warm: float, parallel: int) -> None:
        self.budget = budget
        self.keep_warm = keep_warm
        self.parallel = parallel
        self.present: list[B] = []
        self.pinned: set[B] = set()  # never evicted, and their room is kept even before they load
        self.holders: list[Holder[B]] = []
        self.waiting: list[Turn[B]] = []
        self.granted: list[Turn[B]] = []
        self._leases: Counter[B] = Counter()  # the granted turns that have each block
        self._first_in_line: tuple[Turn[B], float] | None = None

    @property
    def used(self) -> int:
        return sum(block.size + block.borrowed for block in self.present)

    def room_for(self, blocks: Iterable[B]) -> float:
        """Bytes that these blocks could have if all else that can leave had left."""
        return self.budget - sum(block.size for block in self.pinned.difference(blocks))

    def is_leased(self, block: B) -> bool:
        return self._leases[block] > 0

    def is_held(self, block: B) -> bool:
        return any(block in holder.held for holder in self.holders)

    def is_unused(self, block: B) -> bool:
        turns = self.waiting + self.granted
        return block.presence is Presence.ABSENT and not any(block in turn.blocks for turn in turns)

    def has_short_work(self, now: float) -> bool:
        """Whether a short request is computing, or about to."""
        return any(not turn.holder.is_long for turn in self.granted) or any(
            not holder.is_long and now < holder.last_active + BETWEEN_TURNS_SECONDS for holder in self.holders
        )

    def join(self, blocks: Iterable[B], now: float) -> Holder[B]:
        """A new request. It holds its blocks from now, so that a queued request finds them there."""
        self.holders.append(Holder(now, set(blocks)))
        return self.holders[-1]

    def let_go(self, holder: Holder[B], blocks: Iterable[B]) -> None:
        holder.held.difference_update(blocks)

    def leave(self, holder: Holder[B]) -> None:
        self.holders.remove(holder)

    def ask(
        self, holder: Holder[B], blocks: tuple[B, ...], choose: Callable[[], tuple[B, ...]] | None = None
    ) -> Turn[B]:
        holder.held.update(blocks)
        holder.turns += 1
        self.waiting.append(Turn(holder, blocks, choose))
        return self.waiting[-1]

    def borrow(self, block: B, more: int) -> bool:
        """Enlarge a leased block by at most half of the free room. A negative amount is given back."""
        if more > 0 and 2 * more > self.budget - self.used:
            return False
        block.borrowed += more
        return True

    def end(self, turn: Turn[B], now: float) -> None:
        """End a turn, whether it was granted, refused or still waiting."""
        turn.holder.last_active = now
        turn.holder.turns -= 1
        if turn in self.waiting:
            self.waiting.remove(turn)
        elif turn in self.granted:
            self.granted.remove(turn)
            self._leases -= Counter(turn.blocks)
            turn.holder.served += now - turn.began
            for block in turn.blocks:
                block.last_used = now

    def loaded(self, block: B, now: float) -> None:
        block.presence = Presence.RESIDENT
        block.last_used = now
        block.loads += 1

    def load_failed(self, block: B) -> None:
        block.presence = Presence.ABSENT
        self.present.remove(block)

    def prefetch(self, blocks: Iterable[B]) -> Plan[B]:
        """Load ahead of need, in order, for as long as nothing has to make room or wait."""
        plan: Plan[B] = Plan()
        for block in blocks:
            if block.presence is Presence.ABSENT:
                if self.waiting or self.used + block.size > self.budget:
                    break
                self._load(block, plan)
        return plan

    def shrink_idle(self) -> Plan[B]:
        plan: Plan[B] = Plan()
        for block in self._idle_borrowers():
            self._shrink(block, plan)
        return plan

    def dismiss(self, blocks: Collection[B]) -> Plan[B]:
        """Unpin blocks that nobody holds, and evict them. One that is still loading expires as usual."""
        plan: Plan[B] = Plan()
        self.pinned.difference_update(blocks)
        for block in filter(self._can_leave, blocks):
            self._evict(block, plan)
        return plan

    def plan(self, now: float) -> Plan[B]:
        plan: Plan[B] = Plan()
        for turn in list(self.waiting):
            if sum(block.size for block in turn.blocks) > self.room_for(turn.blocks):
                self.waiting.remove(turn)
                plan.refuse.append(turn)
        while self._grant_one(now, plan):
            pass
        unused = [block for block in self.present if block.last_used + self.keep_warm <= now]
        for block in [block for block in unused if self._expiry(block) <= now]:
            self._shrink(block, plan) if block in self.pinned else self._evict(block, plan)
        return plan

    def next_deadline(self, now: float) -> float:
        """When `plan` could decide otherwise even though nothing happened."""
        times = [self._expiry(block) for block in self.present]
        if self.waiting and self._first_in_line:
            times.append(self._first_in_line[1] + PATIENCE_SECONDS)
            times += [holder.last_active + STALL_SECONDS for holder in self.holders]
        return min((time for time in times if time > now), default=math.inf)

    def _grant_one(self, now: float, plan: Plan[B]) -> bool:
        if not (self.waiting and (line := self._line())):
            return False
        for turn, breakable in self._candidates(line, now):
            if len(self.granted) >= self.parallel:
                break
            turn.blocks = turn.choose() if turn.choose else turn.blocks
            if (victims := self._victims(turn, breakable, now)) is not None:
                for block in victims:
                    self._evict(block, plan)
                for block in turn.blocks:
                    if block.presence is Presence.ABSENT:
                        self._load(block, plan)
                for block in self._idle_borrowers() if self.used > self.budget else ():
                    self._shrink(block, plan)
                turn.holder.held.update(turn.blocks)
                for earlier in self.waiting[: self.waiting.index(turn)]:
                    earlier.passes += 1
                turn.began = now
                self.waiting.remove(turn)
                self.granted.append(turn)
                self._leases.update(turn.blocks)
                plan.grant.append(turn)
                return True
        return False

    def _line(self) -> list[Turn[B]]:
        """The waiting turns, in order. Of three places or more, long requests leave one to short ones."""
        most = self.parallel if self.parallel < 3 else self.parallel - 1
        takes_long = len(self.granted) < most or sum(turn.holder.is_long for turn in self.granted) < most
        line = [turn for turn in self.waiting if takes_long or not turn.holder.is_long]
        return sorted(line, key=lambda turn: turn.rank)

    def _candidates(self, line: list[Turn[B]], now: float) -> Iterator[tuple[Turn[B], _Claim]]:
        """Turns to try, each with the strongest claim that it may override."""
        first = line[0]
        if self._first_in_line is None or self._first_in_line[0] is not first:
            self._first_in_line = (first, now)
        if now >= self._first_in_line[1] + PATIENCE_SECONDS:
            yield first, _Claim.ACTIVE
        else:
            # Whoever can use what is already here goes first, which saves a swap.
            yield from ((turn, _Claim.STALLED) for turn in line)
            yield first, _Claim.WAITING

    def _victims(self, turn: Turn[B], breakable: _Claim, now: float) -> list[B] | None:
        """The blocks to evict so that a turn fits, or None if it cannot fit now."""
        missing = sum(block.size for block in turn.blocks if block.presence is Presence.ABSENT)
        shortfall = self.used + missing - self.budget - sum(b.borrowed for b in self._idle_borrowers())
        if not missing or shortfall <= 0:
            return []
        movable = [block for block in self.present if block.size and self._can_leave(block)]
        claims = {
            block: self._claim(block, turn.holder, now) for block in movable if block not in turn.blocks
        }
        victims = []
        for block in sorted(claims, key=lambda b: (claims[b], b in turn.holder.held, b.last_used)):
            if claims[block] > breakable:
                break
            victims.append(block)
            if (shortfall := shortfall - block.size) <= 0:
                return victims
        return None

    def _claim(self, block: B, asker: Holder[B], now: float) -> _Claim:
        claim = _Claim.NONE
        for holder in self.holders:
            if holder is asker or block not in holder.held:
                continue
            if any(turn.holder is holder for turn in self.waiting):
                claim = max(claim, _Claim.WAITING)
            elif self._last_active(holder) + STALL_SECONDS <= now:
                claim = max(claim, _Claim.STALLED)
            else:
                return _Claim.ACTIVE
        return claim

    def _last_active(self, holder: Holder[B]) -> float:
        return math.inf if holder.turns else holder.last_active

    def _idle_borrowers(self) -> list[B]:
        return [block for block in self.present if block.borrowed and not self.is_leased(block)]

    def _can_leave(self, block: B) -> bool:
        return block.presence is Presence.RESIDENT and block not in self.pinned and not self.is_leased(block)

    def _expiry(self, block: B) -> float:
        """When it leaves; or, if it is pinned, when it shrinks."""
        if not (self._can_leave(block) or (block.borrowed and not self.is_leased(block))):
            return math.inf
        lapse = max(self.keep_warm, ABANDONED_SECONDS)
        holds = [self._last_active(holder) + lapse for holder in self.holders if block in holder.held]
        return max([block.last_used + self.keep_warm, *holds])

    def _load(self, block: B, plan: Plan[B]) -> None:
        block.presence = Presence.LOADING
        self.present.append(block)
        plan.load.append(block)

    def _shrink(self, block: B, plan: Plan[B]) -> None:
        block.borrowed = 0
        plan.shrink.append(block)

    def _evict(self, block: B, plan: Plan[B]) -> None:
        block.presence, block.borrowed = Presence.ABSENT, 0
        block.evictions += 1
        self.present.remove(block)
        plan.evict.append(block)
