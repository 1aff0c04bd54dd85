"""Published and independently computed values, beside ours."""

import argparse
from pathlib import Path

from tests.support.published_selection import CD8, CELL, RATES, cd8_costs, median_cell, rates_of_published_cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--data-dir", type=Path, help="a folder with BioNetGMMFit's example cells")
    folder = parser.parse_args().data_dir
    rows = [("Median cell at t = 1.5", CELL, median_cell(), ".7g")]
    if folder:
        folder = folder / "snapshots" if (folder / "snapshots").is_dir() else folder
        costs = cd8_costs(folder)
        rows.append(("k1, k3, k6 from 5,000 published cells", RATES, rates_of_published_cells(folder), ".4f"))
        for name, (_, cost) in CD8.items():
            rows.append((f"CD8 cost of `{name}` at the reference rates", [cost], [costs[f"{name} fixed"]], ".4f"))
            rows.append((f"CD8 cost of `{name}` at our fit", [cost], [costs[name]], ".4f"))
    print("| Value | Reference | hpcmm |\n|---|---|---|")
    for title, *sides, style in rows:
        print(f"| {title} | " + " | ".join(", ".join(format(v, style) for v in side) for side in sides) + " |")
    if not folder:
        print("\nGive --data-dir for the values that need the published cells.")


if __name__ == "__main__":
    main()
