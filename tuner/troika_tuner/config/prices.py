"""What the cluster's memory and cores cost."""

from dataclasses import dataclass

MOST_PRICE = 1e12


@dataclass(frozen=True)
class Prices:
    per_gb_hour: float | None = None
    per_vcore_hour: float | None = None
    currency: str = ""

    @property
    def are_given(self) -> bool:
        return self.per_gb_hour is not None or self.per_vcore_hour is not None

    @property
    def vcore_weight(self) -> float:
        """For `weighted_cost`."""
        return self.per_vcore_hour / (self.per_vcore_hour + (self.per_gb_hour or 0.0)) if self.per_vcore_hour else 0.0

    def cost(self, gb_hours: float, vcore_hours: float = 0.0) -> float | None:
        """None where there are no prices."""
        if not self.are_given:
            return None
        return gb_hours * (self.per_gb_hour or 0.0) + vcore_hours * (self.per_vcore_hour or 0.0)

    def format(self, amount: float) -> str:
        """An amount that would round to nothing is not printed as zero."""
        figure = "under 0.01" if 0 < amount < 0.005 else f"{amount:,.2f}"
        return f"{figure} {self.currency}".rstrip()
