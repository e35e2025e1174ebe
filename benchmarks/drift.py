"""Drift by column on real tables, with the default settings and without Spark.

A model is fitted on half of each table. Each night is 1,000 rows of the other half.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import DATA, chosen_sections, show
from nmfspark.data.table import ScannedTable, pack_with_stats
from nmfspark.methods.registry import DEFAULT_METHOD, make_method
from nmfspark.model.column_drift import TableDrift
from nmfspark.model.drift import Profile, drift_sums
from nmfspark.model.explanations.fitting import explained, with_distributions
from nmfspark.model.fitting import fit_model
from nmfspark.model.scoring import score_rows
from nmfspark.model.settings import FitSettings
from nmfspark.sklearn.inputs import for_fit
from nmfspark.workflows.gate import objections

NIGHT_ROWS = 1_000
_MAX_ROWS = 30_000
_FEW_CELLS = 0.02  # a break that alters fewer of a column's cells is counted apart
TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "credit cards": lambda: pd.read_csv(DATA / "credit-cards.csv").select_dtypes("number"),
    "telco": lambda: pd.read_csv(DATA / "telco-churn.csv", na_values=" ").iloc[:, 1:-1],
    "news": lambda: pd.read_parquet(DATA / "online-news.parquet").select_dtypes("number"),
    "network": lambda: pd.read_parquet(DATA / "network-connections.parquet").drop(columns="attack"),
    "covtype": lambda: pd.read_parquet(DATA / "covtype.parquet").iloc[:, :54],
}


class Nights:
    """What `train` and `transform` compute, in this process."""

    def __init__(self, table: pd.DataFrame) -> None:
        table = table.sample(min(len(table), _MAX_ROWS), random_state=0).dropna(axis=1, how="all")
        self.numbers = list(table.select_dtypes("number"))
        self.texts = [name for name in table if name not in self.numbers]
        table = table.astype(dict.fromkeys(self.numbers, float) | dict.fromkeys(self.texts, object))
        self.training, self.later = table.iloc[::2], table.iloc[1::2]
        settings = FitSettings(make_method(DEFAULT_METHOD, {}), None, "auto")
        batch, layout = for_fit(self.training, self.texts, settings)
        scanned = ScannedTable.in_memory(layout, [pack_with_stats(layout.read(batch))])
        self.model = explained(fit_model(scanned, settings)[0], scanned)
        sums, counts = self._sums(self.training)
        self.profile = Profile.from_sums(self.model, len(self.training), sums, counts)
        self.error = float(np.sqrt(sums["squared_error"] / sums["observed"]))
        self.model = with_distributions(self.model, scanned)

    def night(self, seed: int) -> pd.DataFrame:
        return self.later.sample(NIGHT_ROWS, random_state=seed).reset_index(drop=True)

    def drift(self, night: pd.DataFrame) -> TableDrift:
        return TableDrift.of(self.model, len(night), *self._sums(night), self.profile, self.error)

    def is_refused(self, night: pd.DataFrame) -> bool:
        drift, rows = self.drift(night), {"rows_before": len(night), "rows_after": len(night)}
        return bool(objections(drift.profile, self.profile, drift=drift.overall, **rows))

    def breaks(self) -> Iterator[tuple[str, str, Callable[[pd.Series], object]]]:
        """Each way of breaking each column."""
        for name in self.numbers:
            deviation = self.training[name].std()
            yield "null", name, lambda _: np.nan
            yield "zero", name, lambda _: 0.0
            yield "÷ 100", name, lambda cells: cells / 100
            yield "shifted by a deviation", name, lambda cells, by=deviation: cells + by
        for name in self.texts:
            yield "null", name, lambda _: None
            yield "new categories", name, lambda cells: cells.mask(cells.index % 4 == 0, "new")

    def _sums(self, table: pd.DataFrame) -> tuple[dict, Counter]:
        rows = self.model.layout.read(pa.RecordBatch.from_pandas(table))
        scored = score_rows(self.model, rows, errors=True, sums=True, explain=True)
        scores = {"embedding": scored.embedding, "error": scored.errors}
        scores["top_factor"] = scored.top_factors
        return scored.sums | drift_sums(self.model, rows, scores), rows.quality_counts


@cache
def _nights(name: str) -> Nights:
    return Nights(TABLES[name]())


def _altered(before: pd.Series, after: pd.Series) -> float:
    return float(np.mean((before != after) & before.notna()))


def broken() -> None:
    """How often the one broken column is named first, with an alarm. Each column takes its turn"""
    slight = []
    for table in TABLES:
        nights, found = _nights(table), {}
        for seed, (how, name, change) in enumerate(nights.breaks()):
            clean = nights.night(seed)
            night = clean.assign(**{name: change(clean[name])})
            worst, altered = nights.drift(night).columns[0], _altered(clean[name], night[name])
            if altered >= _FEW_CELLS:
                found.setdefault(how, {})[name] = worst.name == name and worst.alarm
            elif altered:
                slight.append(worst.name == name)
        for how, named in found.items():
            missed = "".join(f"; not {name}" for name in named if not named[name])
            show(f"{table}, {how}", np.mean([*named.values()]), f"of {len(named)}{missed}", 1)
    show(
        f"ranked first, where under {_FEW_CELLS:.0%} of cells change",
        np.mean(slight),
        f"of {len(slight)}",
    )


def clean() -> None:
    """Alarms and refusals in 50 clean nights"""
    for table in TABLES:
        nights = _nights(table)
        drifts = [nights.drift(nights.night(seed)) for seed in range(50)]
        every = [each for drift in drifts for each in (*drift.columns, *drift.segments)]
        refused = sum(nights.is_refused(nights.night(seed)) for seed in range(50))
        detail = f"largest distance {max(each.distance for each in every):.3f}"
        show(table, sum(each.alarm for each in every) + refused, detail, at_most=0)


def gate() -> None:
    """The gate, with each column in turn: × 100 is refused, and one cell × 1,000,000 passes"""
    for table in TABLES:
        nights, refused, passed = _nights(table), [], []
        for seed, name in enumerate(nights.numbers):
            night = nights.night(seed)
            scaled = 100 * night[name]
            if _altered(night[name], scaled) >= _FEW_CELLS:
                refused.append(nights.is_refused(night.assign(**{name: scaled})))
            night.loc[0, name] = 1e6 * (night[name].abs().max() or 1)
            passed.append(not nights.is_refused(night))
        show(f"{table}, other units refused", np.mean(refused), f"of {len(refused)}", 1)
        show(f"{table}, one wild row passes", np.mean(passed), f"of {len(passed)}", 1)


if __name__ == "__main__":
    for section in chosen_sections(__doc__, [broken, clean, gate]):
        print(section.__doc__, flush=True)
        section()
