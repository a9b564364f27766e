import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from widemargin.cli.main import main


class Program:
    """Runs `widemargin` in this process. Arguments are separated by spaces."""

    def run(self, line, **options):
        return CliRunner().invoke(main, line.split(), prog_name="widemargin", catch_exceptions=False, **options)

    def __call__(self, line, **options):
        result = self.run(line, **options)
        assert result.exit_code == 0, result.stderr
        return result

    def json(self, line, **options):
        return json.loads(self(f"{line} --json", **options).stdout)

    def error(self, line, **options):
        """The one line of a refusal."""
        result = self.run(line, **options)
        assert result.exit_code != 0
        *_, last = result.stderr.splitlines()
        assert last.startswith("Error: ")
        assert not result.stdout
        return last


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Program()


@pytest.fixture
def shop(program):
    """Customers, whose `spend` follows from their city and numbers. `shop.csv` has it, and `churn.csv` its classes."""
    random, rows = np.random.default_rng(0), 120
    frame = pd.DataFrame(
        {
            "customer_id": random.permutation(9000)[:rows],
            "name": [f"person {row}" for row in range(rows)],
            "city": random.choice(["Oslo", "New York", "Lima"], rows),
            "income": random.normal(40_000, 9000, rows).round(2),
            "balance": random.normal(0, 3, rows).round(1),
        }
    )
    frame["spend"] = (frame.income / 100 + 20 * frame.balance + 150 * (frame.city == "Oslo")).round(2)
    frame.to_csv("shop.csv", index=False)
    frame.assign(churn=np.where(frame.spend > 450, "Yes", "No")).drop(columns="spend").to_csv("churn.csv", index=False)
    return frame
