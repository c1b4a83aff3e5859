"""Card fraud, from a CSV file with text and blanks to a saved model that another process serves.

A missed fraud costs its amount, so every payment has its own costs.

    python fraud.py            make up payments, train, compare decisions and start a server
    python fraud.py MODEL      serve: a payment as JSON on each line in, a decision on each line out
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

import csmat
from csmat.metrics import sample_costs, total_cost

FEE = 5  # for blocking a payment, rightly or not


def costs_of(payments):
    """{true: {predicted: price}} becomes one matrix per payment, which splits along with them."""
    amounts = payments["amount"].to_numpy()
    return sample_costs({"fraud": {"legit": amounts, "fraud": FEE}, "legit": {"fraud": FEE}})


def write_payments(path, n=20_000):
    """Frauds favour new cards online, the night abroad, a few shops and hidden devices."""
    rng = np.random.default_rng(0)
    shops, hours, days = (
        rng.integers(200, size=n),
        rng.integers(24, size=n),
        rng.geometric(0.004, n),
    )
    channels = rng.choice(["chip", "online", "phone"], n, p=[0.55, 0.4, 0.05])
    abroad, hidden = rng.random((2, n)) < 0.15
    risk = 4 * ((channels == "online") & (days < 40)) + 4 * (abroad & (hours < 6))
    risk += 3 * (shops < 10) + 2 * hidden
    columns = {
        "amount": rng.lognormal(3.5, 1.2, n).round(2),
        "shop": [f"shop {number}" for number in shops],
        "channel": channels,
        "device": np.where(hidden, None, rng.choice(["laptop", "mobile", "till"], n)),
        "abroad": abroad,
        "hour": hours,
        "card_age": np.where(rng.random(n) < 0.05, np.nan, days),
        "outcome": np.where(risk + rng.logistic(size=n) > 6, "fraud", "legit"),
    }
    pd.DataFrame(columns).to_csv(path, index=False)


def train(csv, saved):
    payments = pd.read_csv(csv)
    y = payments.pop("outcome")
    X, X_test, y, y_test, _, costs_test = train_test_split(
        payments, y, costs_of(payments), test_size=0.5, stratify=y, random_state=0
    )

    # The table goes in as it is. The model learns probabilities, and needs costs only to decide.
    model = csmat.MatrixClassifierCV().fit(X, y)
    csmat.save(model, saved)

    average = costs_of(X_test.assign(amount=X["amount"].mean()))
    decisions = {
        "Block nothing": np.full(len(y_test), "legit"),
        "Block what is more likely fraud than not": model.predict(X_test),
        "Decide by the average amount": model.predict(X_test, sample_cost=average),
        "Decide by each payment's amount": model.predict(X_test, sample_cost=costs_test),
    }
    print(f"{f'{len(y_test):,} test payments':42}{'cost':>7}{'blocked':>9}")
    for name, predicted in decisions.items():
        total = total_cost(y_test, predicted, sample_cost=costs_test)
        print(f"{name:42}{total:7.0f}{np.sum(predicted == 'fraud'):9}")


def serve(saved):
    model = csmat.load(saved)
    for line in sys.stdin:
        payment = pd.DataFrame([json.loads(line)])
        risk = model.predict_proba(payment)[0, list(model.classes_).index("fraud")]
        (verdict,) = model.predict(payment, sample_cost=costs_of(payment))
        action = "block" if verdict == "fraud" else "allow"
        print(f"{payment['amount'][0]:8.2f} at a risk of {risk:.1%}: {action}", flush=True)


def demonstrate(folder):
    write_payments(folder / "payments.csv")
    train(folder / "payments.csv", folder / "fraud.csmat")

    print("\nAnother process decides on a shop that is new, with the device unknown:", flush=True)
    payment = {"shop": "pop-up", "channel": "online", "device": None}
    payment |= {"abroad": False, "hour": 14, "card_age": 300}
    lines = "\n".join(json.dumps({"amount": amount, **payment}) for amount in (12.5, 2400))
    server = [sys.executable, __file__, folder / "fraud.csmat"]
    subprocess.run(server, input=lines, text=True, check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        serve(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as folder:
            demonstrate(Path(folder))
