"""Distance over a sphere, between points given as latitude and longitude."""

import math
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.kernels.vectors import Row, Vector
from nearkin.metrics.protocol import Metric

EARTH_KILOMETRES = 6371.0088  # the mean radius


class Haversine(Metric):
    """Radians in, and radians out. `power` turns an angle to radians, and `scale` is the radius."""

    measures_from_origin = True
    suits_tables = False
    added_columns = 1
    advice = "Give radians, as from np.radians, or use the metric 'great_circle' for degrees."

    @classmethod
    def create(cls, columns: int) -> Metric:
        if columns != 2:
            raise InputError(
                f"Distance over a sphere needs 2 columns, latitude and longitude, not {columns}."
            )
        return cls(power=1.0)

    def check(self, vectors: Any, name: str) -> None:
        quarter = math.pi / 2 / self.power
        for column, (angle, most) in enumerate([("latitude", quarter), ("longitude", 4 * quarter)]):
            # The allowance is for a pole that was rounded to float32.
            beyond = np.abs(vectors[:, column], dtype=np.float64) > most * (1 + 1e-7)
            if beyond.any():
                row = int(beyond.argmax())
                raise InputError(
                    f"The {angle} {vectors[row, column]:g} in row {row} of the {name} is "
                    f"impossible: it must be within ±{most:.4g}. {self.advice}"
                )

    def prepare(self, query: Vector) -> float:
        return math.cos(query[0] * self.power)

    def distance(self, query: Vector, prepared: float, row: Row, scratch: Vector) -> float:
        north = math.sin((query[0] - row[0]) * self.power / 2)
        east = math.sin((query[1] - row[1]) * self.power / 2)
        squared = north * north + prepared * math.cos(row[0] * self.power) * east * east
        return 2 * math.asin(math.sqrt(min(max(squared, 0.0), 1.0))) * self.scale

    def embed(self, vector: Vector, scratch: Vector, is_query: bool) -> float:
        latitude, longitude = vector[0] * self.power, vector[1] * self.power
        vector[0] = math.cos(latitude) * math.cos(longitude)
        vector[1] = math.cos(latitude) * math.sin(longitude)
        vector[2] = math.sin(latitude)
        return 1.0

    def radius(self, distance: float, size: float) -> float:
        return 2 * math.sin(min(distance / self.scale, math.pi) / 2)

    def least_radius(self, size: float) -> float:
        return 4.0


class GreatCircle(Haversine):
    """Degrees in, and kilometres on the Earth out."""

    advice = "The latitude comes first, and both are in degrees."

    @classmethod
    def create(cls, columns: int) -> Metric:
        return super().create(columns)._replace(power=math.pi / 180, scale=EARTH_KILOMETRES)
