import json
from pathlib import Path

import numpy as np

import fecli as api


def write_soil_table():
    """Write data.csv, with semicolons and decimal commas. Return its lines without the column `noise`."""
    rng = np.random.default_rng(0)
    lines = ["id;noise;depth;soil;class"]
    for row in range(200):
        depth = rng.integers(100)
        soil = rng.choice(["clay", "loam"])
        lines.append(f"r{row:03};{rng.integers(9)};{depth},50;{soil};{'ab'[int(depth > 30 and soil == 'clay')]}")
    Path("data.csv").write_text("\n".join([*lines, ""]))
    return [";".join(fields[:1] + fields[2:]) for fields in (line.split(";") for line in lines)]


def test_extract_writes_selected_columns_verbatim_and_model_requires_only_those(fecli):
    expected_lines = write_soil_table()
    fecli("extract data.csv --fe select:components=2 -o selected.csv --save model.json --loadings ranks.csv")
    assert Path("selected.csv").read_text().splitlines() == expected_lines
    assert Path("ranks.csv").read_text().splitlines()[-1] == "noise,3,False"
    for input_path in ("data.csv", "selected.csv"):
        fecli("extract --model model.json -o output.csv", input_path)
        assert Path("output.csv").read_text().splitlines() == expected_lines
    assert "fitted to the target" in fecli("evaluate selected.csv", code=2).err
    for extension in ("arff", "parquet"):
        fecli(f"sample data.csv -o data.{extension}")
        fecli(f"extract data.{extension} --model model.json -o selected.{extension}")
        assert sorted(json.loads(fecli(f"info selected.{extension}").out)["features"]) == ["depth", "soil"]
    assert list(api.extract("data.csv", fe="select:components=2")) == ["id", "depth", "soil", "class"]


def test_evaluate_reports_selection_frequency_of_each_column(fecli):
    write_soil_table()
    command = "evaluate data.csv --fe select:components=2 --runs 3 --trials trials.csv"
    assert fecli(command).get_column("kept") == ["depth 100%, soil 100%"]
    assert "Selected columns" in fecli(command, "--resume --format table").out
