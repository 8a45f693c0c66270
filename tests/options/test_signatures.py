"""The signatures and docstrings of the public functions match the option declarations."""

import inspect
import re
from dataclasses import fields

import pytest

import fecli as api
from fecli.api import LoadedModel
from fecli.errors import UsageError
from fecli.options.definitions import OPTION_GROUPS, get_command_options
from fecli.options.signatures import parse_keywords

COMMAND_BY_FUNCTION_NAME = {"load": "info", "predict": "classify", "sweep_alpha": "sweep-alpha"}
FUNCTION_CASES = [
    pytest.param(getattr(api, name), COMMAND_BY_FUNCTION_NAME.get(name, name), id=name)
    for name in api.__all__
    if name not in ("load_model", "export")
] + [
    pytest.param(getattr(LoadedModel, name), "info", id=f"LoadedModel.{name}")
    for name in ("predict", "predict_proba", "transform")
]


def get_keyword_defaults(function):
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


def test_every_keyword_is_an_option_field_or_alias():
    known_names = {field.name for group in OPTION_GROUPS for field in fields(group)} | {"learner"}
    for name in api.__all__:
        assert get_keyword_defaults(getattr(api, name)).keys() <= known_names


@pytest.mark.parametrize(("function", "command"), FUNCTION_CASES)
def test_signature_lists_command_options_with_defaults(function, command):
    options = get_command_options(command)
    expected = {name: option.default for name, option in options.items() if command not in option.cli_only_in}
    if "classifier" in expected:
        expected["learner"] = None
    assert expected
    assert get_keyword_defaults(function) == expected


@pytest.mark.parametrize("function", [*(case.values[0] for case in FUNCTION_CASES), api.load_model])
def test_docstring_describes_every_parameter(function):
    section = inspect.getdoc(function).split("Parameters\n----------\n")[1].split("Returns\n-------\n")[0]
    documented_names = re.findall(r"^(\w+) : .+\n    \S", section, re.MULTILINE)
    assert documented_names == [name for name in inspect.signature(function).parameters if name != "self"]


def test_keyword_beside_its_alias_is_rejected():
    with pytest.raises(UsageError, match="'learner' is an alias of 'classifier'"):
        parse_keywords("classify", {"classifier": "nb", "learner": "knn"})
    assert parse_keywords("classify", {"classifier": None, "learner": "knn"}).pipeline_options.classifier == ("knn",)
