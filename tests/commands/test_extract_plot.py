import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fecli.reports import plots


@pytest.fixture(params=["gene", "x"])
def rendered_plots(fecli, monkeypatch, request):
    """Write noise.csv, and return the list to which each plot is appended instead of being rendered."""
    X = np.random.default_rng(0).normal(size=(150, 200))
    table = pd.DataFrame(X).add_prefix(request.param).assign(last=["a", "b"] * 75)
    table.to_csv("noise.csv", index=False)
    table[:90].to_csv("train.csv", index=False)
    rendered = []
    monkeypatch.setattr(plots, "_draw_scatter_plot", lambda figure, plot: rendered.append(plot))
    return rendered


def compute_separation(plot):
    """Return the accuracy of a linear classifier on the plotted points."""
    return LinearDiscriminantAnalysis().fit(plot.points, plot.labels).score(plot.points, plot.labels)


@pytest.mark.parametrize(
    ("options", "title", "row_count"),
    [
        ("--fe npar:components=2", "Held-out rows", 50),
        ("--fe pca:components=2 --alpha 5", "Held-out rows", 50),
        ("--fe sklearn.cross_decomposition.PLSSVD:n_components=1", "Held-out rows", 50),
        ("--fe npar:components=2 --holdout 40%", "Test rows", 60),
        ("--fe pca:components=2", "noise", 150),
    ],
)
def test_plot_of_noise_does_not_separate_classes(fecli, rendered_plots, options, title, row_count):
    assert len(fecli("extract noise.csv --plot p.svg", options).rows) == 150
    (plot,) = rendered_plots
    assert plot.title.startswith(title)
    assert len(plot.points) == row_count
    assert compute_separation(plot) < 0.75


def test_plot_of_saved_model_excludes_training_rows(fecli, rendered_plots):
    fecli("extract train.csv --fe npar:components=2 --save m.json -o features.csv")
    fecli("extract noise.csv --model m.json --plot p.svg")
    assert len(rendered_plots[0].points) == 60
    assert compute_separation(rendered_plots[0]) < 0.75
    assert "--holdout" in fecli("extract train.csv --model m.json --plot p.svg", code=1).err
    assert "--holdout" in fecli("extract features.csv --fe pca --plot p.svg", code=2).err
