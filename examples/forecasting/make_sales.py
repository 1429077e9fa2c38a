"""Writes made-up daily sales of three shops: a weekly rhythm, a rise after a promotion, and noise."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, days, shops = np.random.default_rng(0), pd.date_range("2024-01-01", periods=240), []
for shop, level in {"north": 900, "south": 1200, "west": 1500}.items():
    promotion = rng.random(len(days)) < 0.15
    sales = level + 200 * np.sin(2 * np.pi * days.day_of_week / 7) + 300 * np.roll(promotion, 1)
    sales = (sales + rng.normal(0, 30, len(days))).round()
    shops.append(pd.DataFrame({"shop": shop, "day": days, "promotion": promotion, "sales": sales}))
pd.concat(shops).to_csv(Path(__file__).with_name("sales.csv"), index=False)
