"""Parsing and formatting of ARFF headers and rows, as WEKA reads them, with the extensions of the KEEL format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

lazy from arff import encode_string

from fecli.data.table_schema import ColumnKind
from fecli.messages import quote_value
from fecli.tables.metadata import is_metadata_text
from fecli.tables.table_reader import Column

type ArffValue = str | None
"""None is a missing value."""

_TOKEN = re.compile(
    r"""[\s,]*(?:
        '(?P<single_quoted>(?:[^'\\]|\\.)*)'
        | "(?P<double_quoted>(?:[^"\\]|\\.)*)"
        | (?P<brace>[{}])
        | (?P<unquoted>[^\s,'"{}%]+)
        | %.*
        | (?P<unclosed_quote>['"])
        | $
    )""",
    re.ASCII | re.VERBOSE,
)
_NEEDS_TOKENIZER = re.compile(r"""['"{}%<]|[^\t -~]""")
_UNQUOTED_CHARACTER = r"""[^ \t\n\f\v\x1a,'"{}%\\]"""
_PLAIN_VALUE = (
    rf"(?:(?:[{_UNQUOTED_CHARACTER}--<]|<[{_UNQUOTED_CHARACTER}--n]){_UNQUOTED_CHARACTER}*|'[^?'\\\n][^'\\\n]*')"
)
"""A value without escapes that is neither <null> nor a quoted question mark, in the regex syntax of polars."""
PLAIN_ROW_PATTERN = rf"{_PLAIN_VALUE}(?:, *{_PLAIN_VALUE})*"
"""Matches a row that can be parsed as CSV with single quotes."""
_NEEDS_QUOTING = re.compile(r"""[\s,'"{}%\\\x00-\x1f]|^\??$|^<null>$""")
NEEDS_QUOTING_PATTERN = _NEEDS_QUOTING.pattern
_ESCAPED_CHARACTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_KIND_BY_ATTRIBUTE_TYPE = {
    "numeric": ColumnKind.NUMERIC,
    "real": ColumnKind.NUMERIC,
    "integer": ColumnKind.NUMERIC,
    "string": ColumnKind.TEXT,
    "date": ColumnKind.DATE,
}
_TARGET_COMMENT_PREFIX = "% fecli class: "
"""Precedes the name of the target column in files written by fecli 0.1.0."""


class _BraceToken(str):
    """An unquoted brace, as opposed to a quoted value with the same text."""


class _NullToken(str):
    """An unquoted <null>, as opposed to a quoted value with the same text."""


_OPEN_BRACE = _BraceToken("{")
_CLOSE_BRACE = _BraceToken("}")
KEEL_NULL_TOKEN = _NullToken("<null>")
"""KEEL's missing value, except in a column that declares it as a category."""
_SPECIAL_TOKENS = {"?": None, "<null>": KEEL_NULL_TOKEN, "{": _OPEN_BRACE, "}": _CLOSE_BRACE}


class ArffSyntaxError(Exception):
    """Invalid ARFF. The caller adds the file name and the line number to the message."""


def _decode_escape(match: re.Match[str]) -> str:
    """Decode a matched backslash escape, as an `re.sub` callback.

    Group 1 of `match` is the text after the backslash: an octal character code, or one character such as n (newline).
    """
    code = match[1]
    return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPED_CHARACTERS.get(code, code)


def _tokenize_line(line: str) -> list[ArffValue]:
    """Split an ARFF line at commas and whitespace, removing quotes, escapes and any comment.

    An unquoted ? (missing) becomes None. An unquoted <null> or brace becomes a sentinel string, which an identity check
    distinguishes from the same text in quotes.
    """
    tokens: list[ArffValue] = []
    for match in _TOKEN.finditer(line):
        token_type = match.lastgroup
        text = match[token_type or 0]
        if token_type in ("unquoted", "brace"):
            tokens.append(_SPECIAL_TOKENS.get(text, text))
        elif token_type == "unclosed_quote":
            raise ArffSyntaxError(f"a quote ({text}) is not closed.")
        elif token_type:
            tokens.append(re.sub(r"\\([0-3]?[0-7]{1,2}|.)", _decode_escape, text) if "\\" in text else text)
    return tokens


@dataclass(frozen=True)
class ArffRow:
    """One data row, dense or sparse."""

    column_indices: Sequence[int]
    """The column of each of `values`."""
    values: list[ArffValue]
    is_sparse: bool
    weight: str | None
    """The text of the sample weight, if the row has one."""

    def to_dense_values(self, default_values: Sequence[ArffValue]) -> list[ArffValue]:
        """Return one value per column, taking those that a sparse row omits from `default_values`."""
        if not self.is_sparse:
            return self.values
        dense_values = list(default_values)
        for column_index, value in zip(self.column_indices, self.values, strict=True):
            dense_values[column_index] = value
        return dense_values


def parse_arff_row(line: str) -> ArffRow:
    """Parse a dense row such as `1,a,?` or a sparse row such as `{0 1, 1 a}`, with an optional weight `{2}`."""
    is_sparse = line.startswith("{") and line.endswith("}")
    content = line[1:-1] if is_sparse else line
    weight = None
    if _NEEDS_TOKENIZER.search(content):
        tokens = _tokenize_line(line)
        if len(tokens) > 3 and _has_trailing_weight(tokens):
            weight = tokens[-2]
            del tokens[-3:]
        is_sparse = len(tokens) > 1 and tokens[0] is _OPEN_BRACE and tokens[-1] is _CLOSE_BRACE
        tokens = tokens[1:-1] if is_sparse else tokens
        if any(isinstance(token, _BraceToken) for token in tokens):
            raise ArffSyntaxError("a brace is misplaced or not closed. The row may be truncated.")
    else:
        tokens = [None if token == "?" else token for token in content.replace(",", " ").split()]
    if not is_sparse:
        return ArffRow(range(len(tokens)), tokens, is_sparse, weight)
    if len(tokens) % 2 or not all(index and index.isdecimal() and len(index) < 10 for index in tokens[::2]):
        raise ArffSyntaxError("a sparse row must list pairs of a column index and a value.")
    return ArffRow([int(index or 0) for index in tokens[::2]], tokens[1::2], is_sparse, weight)


def _has_trailing_weight(tokens: Sequence[ArffValue]) -> bool:
    """Return whether `tokens` end with a number in braces, such as {2}: ARFF's syntax for a row or attribute weight."""
    return (
        tokens[-3] is _OPEN_BRACE
        and tokens[-1] is _CLOSE_BRACE
        and bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", tokens[-2] or ""))
    )


def format_extended_row(row: ArffRow, added_values: Sequence[str], column_count: int) -> str:
    """Format `row` as an ARFF data line, with `added_values` appended as the values of new columns.

    `column_count` is the original number of columns, which in a sparse row is the index of the first new column.
    """
    texts = map(format_arff_value, [*row.values, *added_values])
    weight = "" if row.weight is None else f",{{{row.weight}}}"
    if not row.is_sparse:
        return ",".join(texts) + weight
    column_indices = [*row.column_indices, *range(column_count, column_count + len(added_values))]
    return "{" + ",".join(f"{index} {text}" for index, text in zip(column_indices, texts, strict=True)) + "}" + weight


@dataclass
class ArffHeader:
    """The declarations in an ARFF or KEEL header, accumulated by `parse_line`."""

    columns: list[Column] = field(default_factory=list)
    input_names: list[str] | None = None
    """The feature columns that KEEL's @inputs lists."""
    target_name: str | None = None
    metadata_text: str | None = None
    """The serialized `TableMetadata`, which is stored in a comment."""

    def parse_line(self, line: str) -> bool:
        """Parse one ARFF header line, and store the column definition, feature names, target name or metadata in it.

        Returns True for the @data line, which ends the header. Raises ArffSyntaxError if `line` is invalid.
        """
        if line.startswith(_TARGET_COMMENT_PREFIX):
            self.target_name = next(iter(_tokenize_line(line.removeprefix(_TARGET_COMMENT_PREFIX))), None)
        if is_metadata_text(line.removeprefix("% ")):
            self.metadata_text = line.removeprefix("% ")
        if line.lstrip().lower().startswith("@relation") or not (tokens := _tokenize_line(line)):
            return False
        keyword, *arguments = ["?" if token is None else token for token in tokens]
        keyword = keyword.lower()
        if keyword == "@attribute":
            self.columns.append(_parse_attribute(arguments))
        elif keyword in ("@inputs", "@input"):
            self.input_names = arguments
        elif keyword in ("@outputs", "@output"):
            self.target_name = arguments[0] if len(arguments) == 1 else None
        elif keyword != "@data":
            raise ArffSyntaxError(f"expected @relation, @attribute or @data, but found {quote_value(line.strip())}.")
        elif arguments or not self.columns:
            raise ArffSyntaxError("@data must be alone on its line, after the @attribute lines.")
        return keyword == "@data"


def _parse_attribute(tokens: list[str]) -> Column:
    """Build a column from the tokens after @attribute: a name, then a type or a list of categories in braces."""
    if len(tokens) < 2 or isinstance(tokens[0], _BraceToken):
        raise ArffSyntaxError("an @attribute needs a name and a type.")
    if len(tokens) > 4 and _has_trailing_weight(tokens):  # no method uses attribute weights
        tokens = tokens[:-3]
    name, attribute_type, *arguments = tokens
    if attribute_type is _OPEN_BRACE:
        categories = arguments[:-1]
        if tokens[-1] is not _CLOSE_BRACE or any(isinstance(category, _BraceToken) for category in categories):
            raise ArffSyntaxError(f"the values of column {quote_value(name)} must end the line with one closing brace.")
        return Column(name, ColumnKind.CATEGORICAL, tuple(dict.fromkeys(categories)))
    attribute_type = re.split(r"[\[(]", attribute_type)[0].lower()  # a value range may follow the type
    if attribute_type == "relational":
        raise ArffSyntaxError(f"column {quote_value(name)} is relational, and relational columns are not supported.")
    if attribute_type not in _KIND_BY_ATTRIBUTE_TYPE:
        raise ArffSyntaxError(
            f"column {quote_value(name)} has the unknown type {quote_value(attribute_type)}. "
            "Use numeric, string, date or {a list of values}."
        )
    return Column(name, _KIND_BY_ATTRIBUTE_TYPE[attribute_type])


def format_arff_value(value: ArffValue) -> str:
    """Quote and escape `value` so that both WEKA and liac-arff read it back unchanged. None becomes ?."""
    if value is None:
        return "?"
    if not _NEEDS_QUOTING.search(value):
        return value
    # liac-arff does not quote braces, ? or the empty string, so a temporary leading space forces the quotes.
    quoted = "'" + str(encode_string(f" {value}"))[2:]
    # In a header, liac-arff takes the last quote that precedes whitespace for the end of the column name.
    return re.sub(r"""(?<=['"])\s|[\x1a-\x1f]""", _encode_octal_escape, quoted)


def _encode_octal_escape(match: re.Match[str]) -> str:
    """Return the matched character as a backslash and three octal digits, or unchanged if its code exceeds 255."""
    return f"\\{ord(match[0]):03o}" if ord(match[0]) < 256 else match[0]


def _format_name(name: str) -> str:
    """Quote a relation or column name without escapes if possible, since liac-arff does not decode them in names."""
    if _NEEDS_QUOTING.search(name) and name.isprintable() and "\\" not in name:
        for quote in "'\"":
            if quote not in name:
                return f"{quote}{name}{quote}"
    return format_arff_value(name)


def format_arff_header(relation: str, columns: Sequence[Column], metadata_text: str | None) -> str:
    """Format an ARFF header for the table named `relation`, up to and including the @data line.

    `metadata_text` is the serialized table metadata (such as which column is the target, and the processing steps
    applied so far), or None. It is written as a leading comment. Date columns get the string type, since the liac-arff
    library rejects the date type.
    """
    lines = [f"@relation {_format_name(relation)}", ""]
    if metadata_text is not None:
        lines.insert(0, f"% {metadata_text}")
    for column in columns:
        attribute_type = "numeric" if column.kind == ColumnKind.NUMERIC else "string"
        if column.categories:
            attribute_type = "{" + ",".join(map(format_arff_value, column.categories)) + "}"
        lines.append(f"@attribute {_format_name(column.name)} {attribute_type}")
    return "\n".join([*lines, "", "@data", ""])
