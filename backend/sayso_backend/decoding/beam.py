"""Beam search. Each hypothesis is a fork, which shares the rows of all that it has in common with others."""

from dataclasses import dataclass, replace

from sayso_backend.capabilities import DraftCounts
from sayso_backend.decoding.speculation import Written
from sayso_backend.decoding.text import Rules, TextDecoder
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.engine.scheduler.tasks import together


@dataclass(frozen=True)
class _Hypothesis:
    sequence: BatchSequence
    written: Written
    total: float  # log-probability


async def beam_search(
    decoder: TextDecoder, sequence: BatchSequence, last: int, rules: Rules, size: int
) -> Written:
    """As `TextDecoder.write`. Of the first `size` texts to end, the likeliest for its length wins."""
    beam = [_Hypothesis(sequence.fork(), Written([], [], False, DraftCounts()), 0.0)]
    finished: list[_Hypothesis] = []
    while beam and len(finished) < size and len(beam[0].written.tokens) < rules.limit:
        shortlists = await together(
            decoder.candidates(each.sequence, [last, *each.written.tokens][-1], each.written.tokens, rules)
            for each in beam
        )
        candidates = [
            (each, *choice) for each, choices in zip(beam, shortlists, strict=True) for choice in choices
        ]
        parents, beam = beam, []
        for parent, token, logprob in sorted(candidates, key=lambda each: -each[0].total - each[2]):
            before, total = parent.written, parent.total + logprob
            if token in rules.ends:
                finished.append(
                    _Hypothesis(sequence, replace(before, ended=True, end_logprob=logprob), total)
                )
                continue
            written = replace(before, tokens=[*before.tokens, token], logprobs=[*before.logprobs, logprob])
            beam.append(_Hypothesis(parent.sequence.fork(), written, total))
            if len(beam) == size:
                break
        for parent in parents:
            parent.sequence.close()
        if beam and rules.gives_up(beam[0].written.tokens):
            break
    for each in beam:
        each.sequence.close()
    return max(finished or beam, key=lambda each: each.total / max(1, len(each.written.tokens))).written
