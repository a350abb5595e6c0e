"""A signal in bounded memory that keeps every peak and every dip."""

import math

Point = tuple[float, float]
"""A time and a value. NaN breaks the line."""


class Curve:
    """Each interval keeps its lowest and highest points. Intervals double when there are too many."""

    def __init__(self, most: int, interval: float = 0.005) -> None:
        self._most, self._interval = most, interval
        self._cells: list[list[Point]] = []  # the lowest, the highest, then perhaps a break
        self._until = -math.inf

    def add(self, time: float, value: float) -> None:
        if time >= self._until:
            self.thin(self._most - 1)
        if time >= self._until:
            self._cells.append([(time, value)] * 2)
            self._until = (time // self._interval + 1) * self._interval
            return
        cell = self._cells[-1]
        if value != value:
            cell[2:] = cell[2:] or [(time, value)]
        elif cell[0][1] != cell[0][1]:
            cell[:] = (time, value), (time, value), cell[0]
        elif value < cell[0][1]:
            cell[0] = time, value
        elif value > cell[1][1]:
            cell[1] = time, value

    def thin(self, most: int) -> None:
        """Down to `most` intervals, which is at least 2."""
        while len(self._cells) > most:
            coarse = Curve(len(self._cells) + 2, 2 * self._interval)
            for point in self.points():
                coarse.add(*point)
            self._cells, self._interval, self._until = coarse._cells, coarse._interval, coarse._until

    def points(self) -> list[Point]:
        return [point for cell in self._cells for point in sorted(set(cell), key=lambda point: point[0])]
