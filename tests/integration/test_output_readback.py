"""Every kind of file that fecli writes is read back by a parser that did not write it.

The tests are parametrized by fecli's lists of formats and codecs, so a new one fails until it has a reader here.
"""

import bz2
import csv
import gzip
import hashlib
import io
import json
import lzma
import re
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import arff
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from scipy.io.arff import loadarff

import fecli as api
from fecli.io.compression import COMPRESSION_CODECS
from fecli.io.output_stream import DATA_FORMATS, PLOT_FORMATS, RESULT_FORMATS
from fecli.pipeline.serialization import MODEL_FORMAT_NAME
from tests.helpers import make_blobs

LABELS = ["+ve, é", 'say "no"']
NOTES = ["a,b", 'quote " here', "it's 100%", "tab\there", "line\nfeed", "carriage\rreturn", "back\\slash", "{日本}"]
NUMERIC_COLUMNS = ["x0", "x1", "x2"]
RECOMMEND_OPTIONS = "--fe plain --classifier nb --sampler stratified --jobs 1"


def parse_json(content):
    """Parse standard JSON, which has no NaN or Infinity."""
    return json.loads(content, parse_constant=lambda constant: pytest.fail(f"{constant} is not standard JSON"))


def parse_csv(content, delimiter=","):
    """Return one dictionary per row, with None for empty fields. Every row must have the header's length."""
    names, *rows = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=delimiter, strict=True)
    return [{name: field or None for name, field in zip(names, row, strict=True)} for row in rows]


def parse_arff(content):
    document = arff.loads(content.decode())
    names = [name for name, _ in document["attributes"]]
    return [dict(zip(names, row, strict=True)) for row in document["data"]]


def decompress_zip(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        (name,) = archive.namelist()
        return archive.read(name)


class HtmlCellParser(HTMLParser):
    """Collects the text of table cells, and checks that every element is closed in order."""

    def __init__(self):
        super().__init__()
        self.open_tags = []
        self.cells = []

    def handle_starttag(self, tag, attributes):
        if tag not in ("meta", "br", "img", "hr", "link"):
            self.open_tags.append(tag)
        if tag in ("td", "th"):
            self.cells.append("")

    def handle_endtag(self, tag):
        assert self.open_tags.pop() == tag

    def handle_data(self, text):
        if {"td", "th"} & set(self.open_tags):
            self.cells[-1] += text


def parse_html_cells(content):
    parser = HtmlCellParser()
    parser.feed(content.decode())
    assert not parser.open_tags
    return parser.cells


def parse_markdown_cells(content):
    tables = MarkdownIt().enable("table").render(content.decode())
    return parse_html_cells(tables.encode())


def parse_latex_cells(content):
    """Return the cells of all tabular environments, whose rows must have the declared number of columns."""
    cells = []
    for alignments, body in re.findall(r"(?s)\\begin\{tabular\}\{(\w+)\}(.*?)\\end\{tabular\}", content.decode()):
        for line in re.findall(r"(?m)^(.*)\\\\$", body):
            row = re.split(r"(?<!\\)&", line)
            assert len(row) == len(alignments)
            cells += row
    return cells


def get_png_size(content):
    with Image.open(io.BytesIO(content), formats=["PNG"]) as image:
        image.load()
        return image.size


def get_svg_size(content):
    root = ElementTree.fromstring(content)
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    return tuple(map(float, root.get("viewBox").split()[2:]))


def get_pdf_size(content):
    """Return the page size, after checking that the trailer points to the cross-reference table."""
    assert content.startswith(b"%PDF-")
    assert content.startswith(b"xref", int(re.search(rb"startxref\s+(\d+)\s+%%EOF\s*$", content)[1]))
    return tuple(map(float, re.search(rb"/MediaBox\s*\[\s*0\s+0\s+(\S+)\s+(\S+)\s*\]", content).groups()))


DATA_READERS = {
    "csv": parse_csv,
    "tsv": lambda content: parse_csv(content, "\t"),
    "arff": parse_arff,
    "parquet": lambda content: pl.read_parquet(content).to_dicts(),
    "json": parse_json,
    "jsonl": lambda content: list(map(parse_json, content.splitlines())),
}
DECOMPRESSORS = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda content: pa.CompressedInputStream(pa.BufferReader(content), "zstd").read(),
    ".zip": decompress_zip,
}
REPORT_READERS = {
    "table": lambda content: content.decode().split(),
    "markdown": parse_markdown_cells,
    "html": parse_html_cells,
    "latex": parse_latex_cells,
}
PLOT_READERS = {"png": get_png_size, "svg": get_svg_size, "pdf": get_pdf_size}


def read_records(name, format_name):
    return DATA_READERS[format_name](Path(name).read_bytes())


def assert_columns_equal(records, expected):
    """Assert that `records` has exactly the values of the frame `expected` in that frame's columns."""
    actual = pd.DataFrame(records)[expected.columns].astype(expected.dtypes)
    pd.testing.assert_frame_equal(actual, expected.reset_index(drop=True), check_exact=True)


@pytest.fixture
def frame(fecli):
    """Write data.csv, with text that needs quoting and a missing number, and return its content."""
    X, y = make_blobs((24, 24), columns=len(NUMERIC_COLUMNS), separation=9)
    frame = pd.DataFrame(X, columns=NUMERIC_COLUMNS)
    frame["note"] = [f"{NOTES[row % len(NOTES)]} {row}" for row in range(len(y))]
    frame["class"] = np.array(LABELS)[y]
    frame.loc[5, "x1"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.mark.parametrize("format_name", DATA_FORMATS)
def test_sample_and_rest_have_all_input_rows(fecli, frame, format_name):
    fecli(f"sample data.csv --size 50% -o sample.{format_name} --rest rest.{format_name}")
    records = read_records(f"sample.{format_name}", format_name) + read_records(f"rest.{format_name}", format_name)
    assert_columns_equal(sorted(records, key=lambda record: record["note"]), frame.sort_values("note"))


@pytest.mark.parametrize("format_name", DATA_FORMATS)
def test_extracted_features_have_full_precision(fecli, frame, format_name):
    fecli(f"extract data.csv --fe pca:components=2 -o features.{format_name}")
    expected = api.extract("data.csv", fe="pca:components=2")[["pca_1", "pca_2"]].join(frame[["note", "class"]])
    assert_columns_equal(read_records(f"features.{format_name}", format_name), expected)


@pytest.mark.parametrize("format_name", DATA_FORMATS)
def test_predictions_join_with_input_rows(fecli, frame, format_name):
    fecli(f"classify data.csv --folds 2 --probabilities --jobs 1 -o predictions.{format_name}")
    records = read_records(f"predictions.{format_name}", format_name)
    assert_columns_equal(records, frame[["note"]].assign(actual=frame["class"], predicted=frame["class"]))
    totals = [sum(float(value) for name, value in record.items() if name.startswith("p_")) for record in records]
    np.testing.assert_allclose(totals, 1)


@pytest.mark.parametrize("format_name", DATA_FORMATS)
def test_recommended_table_has_input_rows(fecli, frame, format_name):
    fecli(f"recommend data.csv {RECOMMEND_OPTIONS} -o reduced.{format_name}")
    records = read_records(f"reduced.{format_name}", format_name)
    assert_columns_equal(records, frame[frame["note"].isin([record["note"] for record in records])])


@pytest.mark.parametrize("suffix", COMPRESSION_CODECS)
@pytest.mark.parametrize("format_name", DATA_FORMATS)
def test_compressed_sample_has_input_rows(fecli, frame, format_name, suffix):
    fecli(f"sample data.csv -o sample.{format_name}{suffix}")
    content = DECOMPRESSORS[suffix](Path(f"sample.{format_name}{suffix}").read_bytes())
    assert_columns_equal(DATA_READERS[format_name](content), frame)


@pytest.mark.usefixtures("frame")
@pytest.mark.parametrize("command", ["extract", "classify", f"recommend {RECOMMEND_OPTIONS}"])
def test_compressed_output_equals_uncompressed_output(fecli, command):
    fecli(command, "data.csv -o output.csv")
    for suffix in COMPRESSION_CODECS:
        fecli(command, f"data.csv -o output.csv{suffix}")
        assert DECOMPRESSORS[suffix](Path(f"output.csv{suffix}").read_bytes()) == Path("output.csv").read_bytes()


def test_scipy_reads_arff_without_string_columns(fecli, frame):
    expected = frame[NUMERIC_COLUMNS]
    expected.assign(label=["a", "b"] * 24).to_csv("numbers.csv", index=False)
    fecli("sample numbers.csv -o sample.arff")
    assert_columns_equal(loadarff("sample.arff")[0], expected)


@pytest.mark.usefixtures("frame")
@pytest.mark.parametrize("format_name", RESULT_FORMATS)
def test_result_has_score_in_every_format(fecli, format_name):
    command = "evaluate data.csv --runs 2 --label-noise 40% --jobs 1 --format"
    (expected,) = parse_json(fecli(command, "json").out)
    fecli(command, format_name, "-o result")
    if format_name in DATA_READERS:
        (record,) = read_records("result", format_name)
        assert list(record) == list(expected)
        assert float(record["accuracy"]) == expected["accuracy"]
    else:
        cells = REPORT_READERS[format_name](Path("result").read_bytes())
        assert any(f"{100 * expected['accuracy']:.1f}" in cell for cell in cells)


@pytest.mark.usefixtures("frame")
def test_trials_average_to_summary(fecli):
    result = fecli("evaluate data.csv --runs 3 --label-noise 40% --jobs 1 --trials trials.csv")
    accuracies = [float(record["accuracy"]) for record in read_records("trials.csv", "csv")]
    assert len(accuracies) == 3
    assert np.mean(accuracies) == pytest.approx(float(result.get_column("accuracy")[0]))


@pytest.mark.usefixtures("frame")
def test_loadings_of_pca_are_orthonormal(fecli):
    fecli("extract data.csv --fe pca:components=2 --loadings loadings.csv")
    loadings = pd.DataFrame(read_records("loadings.csv", "csv")).set_index("column").astype(float)
    assert list(loadings.index) == NUMERIC_COLUMNS
    np.testing.assert_allclose(loadings.T @ loadings, np.eye(2), atol=1e-9)


@pytest.mark.usefixtures("frame")
@pytest.mark.parametrize("command", ["extract", "classify", "classify --classifier boost"])
def test_model_is_standard_json(fecli, command):
    fecli(command, "data.csv --jobs 1 --save model.json")
    assert parse_json(Path("model.json").read_bytes())["format"] == MODEL_FORMAT_NAME


@pytest.mark.usefixtures("frame")
def test_sidecar_identifies_its_table(fecli):
    fecli("sample data.csv --size 50% --sampler herding -o sample.csv")
    sidecar = parse_json(Path("sample.csv-metadata.json").read_bytes())
    assert sidecar["url"] == "sample.csv"
    assert sidecar["fecli:sha256"] == hashlib.sha256(Path("sample.csv").read_bytes()).hexdigest()


@pytest.mark.usefixtures("frame")
@pytest.mark.parametrize("format_name", PLOT_FORMATS)
def test_plot_is_image_of_its_format(fecli, format_name):
    fecli(f"extract data.csv --fe pca:components=2 --plot plot.{format_name}")
    assert min(PLOT_READERS[format_name](Path(f"plot.{format_name}").read_bytes())) > 100
