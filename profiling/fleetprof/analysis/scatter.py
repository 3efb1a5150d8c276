"""How noisy the profiles of one group are, as their agreement with each other shows.

Counts are as noisy as Poisson's only where calls are briefer than the gap between samples. A timer
measures a longer call to within one sample, and then the variance can be a twentieth of that.
"""

from statistics import median

from fleetprof.analysis.tally import LARGE, FunctionCost, Tally


def scatter(suspect: Tally, peers: list[Tally], cost: FunctionCost) -> tuple[float, int]:
    """The variance as a share of Poisson's, and its degrees of freedom.

    The suspect's time in `cost` is what is on trial, and plays no part.
    """
    if cost.depth is not None:
        return 1.0, 0  # a caller's time overlaps that of the other functions
    peers = [peer for peer in peers if peer is not suspect]
    least = LARGE * median(peer.working for peer in peers)
    own = [other for other in suspect.seconds if other.depth is None and other != cost]
    others = [other for other in own if median(peer.of(other) for peer in peers) >= least]
    everyone = [suspect, *peers]
    rests = [[tally.of(other) for other in others] for tally in everyone]
    small = [t.working - t.of(cost) - sum(row) for t, row in zip(everyone, rests, strict=True)]
    if median(small) >= least:
        rests = [[*row, max(more, 0.0)] for row, more in zip(rests, small, strict=True)]
    shares = [[peer.of(cost), max(peer.working - peer.of(cost), 0.0)] for peer in peers]
    parts = _pearson(rests, everyone), _pearson(shares, peers)
    freedom = sum(count for _, count in parts)
    return sum(squares for squares, _ in parts) / max(freedom, 1), freedom


def _pearson(seconds: list[list[float]], tallies: list[Tally]) -> tuple[float, int]:
    """Chi-squared for rows that should be in proportion, and its degrees of freedom."""
    rows = [
        [spent / tally.resolution for spent in row]
        for row, tally in zip(seconds, tallies, strict=True)
        if any(row)
    ]
    columns = [sum(column) for column in zip(*rows, strict=True)]
    whole, squares = sum(columns), 0.0
    for row in rows:
        for count, column in zip(row, columns, strict=True):
            if expected := sum(row) * column / whole:
                squares += (count - expected) ** 2 / expected
    return squares, max(len(rows) - 1, 0) * (sum(map(bool, columns)) - 1)
