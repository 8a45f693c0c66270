"""Slow, direct implementations of the published formulas. They share no code with fecli."""

import math

import numpy as np
import scipy.linalg


def find_neighbors(query, rows, k, excluded_index=None):
    """Return the indices of the `k` nearest rows. Distances equal to ten digits are ordered by row index."""
    ranked = sorted(
        (float(f"{np.sum((query - row) ** 2):.9e}"), index) for index, row in enumerate(rows) if index != excluded_index
    )
    return [index for _, index in ranked[:k]]


def compute_scatter_matrices(X, y):
    """Return the within-class and between-class scatter matrices, divided by the row count."""
    within = sum(np.outer(x - X[y == c].mean(0), x - X[y == c].mean(0)) for x, c in zip(X, y, strict=True))
    between = sum(
        np.sum(y == c) * np.outer(X[y == c].mean(0) - X.mean(0), X[y == c].mean(0) - X.mean(0)) for c in set(y)
    )
    return within / len(X), between / len(X)


def shrink_scatter(scatter, shrinkage):
    return (1 - shrinkage) * scatter + shrinkage * np.trace(scatter) / len(scatter) * np.eye(len(scatter))


def solve_eigenproblem(matrix, metric=None):
    """Return the (generalized) eigenvalues and eigenvectors, in descending order of eigenvalue."""
    eigenvalues, eigenvectors = scipy.linalg.eigh(matrix, metric)
    return eigenvalues[::-1], eigenvectors[:, ::-1]


def count_components(eigenvalues, variance_fraction):
    """Return the smallest number of leading eigenvalues that sum to `variance_fraction` of the total."""
    counts = range(1, len(eigenvalues) + 1)
    return next(count for count in counts if eigenvalues[:count].sum() / eigenvalues.sum() >= variance_fraction)


def fit_pca(X, y):
    eigenvalues, eigenvectors = solve_eigenproblem(sum(np.outer(x - X.mean(0), x - X.mean(0)) for x in X))
    return eigenvectors[:, : count_components(eigenvalues, 0.85)]


def fit_par(X, y, shrinkage=0.05):
    within, between = compute_scatter_matrices(X, y)
    return solve_eigenproblem(between, shrink_scatter(within, shrinkage))[1][:, : len(set(y)) - 1]


def fit_npar(X, y, shrinkage=0.05, k=15, beta=3):
    eigenvalues, eigenvectors = solve_eigenproblem(shrink_scatter(compute_scatter_matrices(X, y)[0], shrinkage))
    whitener = eigenvectors / np.sqrt(eigenvalues)
    U, scatter = X @ whitener, 0
    for i, u in enumerate(U):
        class_rows = U[y == y[i]]
        neighbor_indices = find_neighbors(u, class_rows, k, excluded_index=int(np.sum(y[:i] == y[i])))
        class_radius = np.linalg.norm(u - class_rows[neighbor_indices[-1]]) if neighbor_indices else 0
        for c in set(y) - {y[i]}:
            neighbors = U[y == c][find_neighbors(u, U[y == c], k)]
            radius = np.linalg.norm(u - neighbors[-1])
            weight = min(radius**beta, class_radius**beta) / (radius**beta + class_radius**beta)
            difference = u - neighbors.mean(0)
            scatter += np.sum(y == c) / np.sum(y != y[i]) * weight * np.outer(difference, difference)
    eigenvalues, eigenvectors = solve_eigenproblem(scatter / len(X))
    component_count = count_components(eigenvalues, 0.85)
    return whitener @ eigenvectors[:, :component_count] * np.sqrt(eigenvalues[:component_count])


def fit_srda(X, y, ridge=0.1):
    basis = [np.ones(len(y)) / math.sqrt(len(y))]
    for c in sorted(set(y))[:-1]:
        response = (y == c) - sum(((y == c) @ vector) * vector for vector in basis)
        basis.append(response / np.linalg.norm(response))
    Y, centered = np.column_stack(basis[1:]), X - X.mean(0)
    if X.shape[1] > len(X):
        return centered.T @ np.linalg.inv(centered @ centered.T + ridge * np.eye(len(X))) @ Y
    return np.linalg.inv(centered.T @ centered + ridge * np.eye(X.shape[1])) @ centered.T @ Y


def fit_reda(X, y, ridge=0.1, iteration_count=6):
    augmented, T = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)[y]
    G, Q = np.diag([1.0] * X.shape[1] + [0.0]), np.eye(len(X))
    for _ in range(iteration_count):
        solution = np.linalg.inv(augmented.T @ Q @ augmented + ridge * G) @ augmented.T @ Q @ T
        residuals = np.array([np.sum((x @ solution - t) ** 2) for x, t in zip(augmented, T, strict=True)])
        Q = np.diag(np.exp(-residuals / (3 * residuals.mean())))
    return solution[:-1]


def fit_lpp(X, y, k=5, component_count=3):
    X = X - X.mean(0)
    distances = np.array([[np.linalg.norm(a - b) for b in X] for a in X])
    K = np.zeros_like(distances)
    for i, x in enumerate(X):
        for j in find_neighbors(x, X, k, excluded_index=i):
            K[i, j] = K[j, i] = math.exp(-(distances[i, j] ** 2) / (2 * distances.mean() ** 2))
    D = np.diag(K.sum(1))
    components = scipy.linalg.eigh(X.T @ (D - K) @ X, X.T @ D @ X)[1][:, :component_count]
    return components / np.linalg.norm(components, axis=0)


def fit_lfda(X, y, shrinkage=0.05, k=7):
    n, local_scales = len(X), []
    for i, x in enumerate(X):
        class_rows = X[y == y[i]]
        neighbor_indices = find_neighbors(x, class_rows, k, excluded_index=int(np.sum(y[:i] == y[i])))
        local_scales.append(np.linalg.norm(x - class_rows[neighbor_indices[-1]]))
    within = between = 0
    for i in range(n):
        for j in range(n):
            outer, class_size = np.outer(X[i] - X[j], X[i] - X[j]) / 2, np.sum(y == y[i])
            affinity = math.exp(-np.sum((X[i] - X[j]) ** 2) / (local_scales[i] * local_scales[j]))
            within += outer * affinity / class_size if y[i] == y[j] else 0
            between += outer * (affinity * (1 / n - 1 / class_size) if y[i] == y[j] else 1 / n)
    eigenvalues, eigenvectors = solve_eigenproblem(between / n, shrink_scatter(within / n, shrinkage))
    component_count = count_components(eigenvalues, 0.85)
    return eigenvectors[:, :component_count] * np.sqrt(eigenvalues[:component_count])


def compute_nca_objective(A, X, y):
    total = 0
    for i in range(len(X)):
        weights = [0 if j == i else math.exp(-np.sum(((X[i] - X[j]) @ A) ** 2)) for j in range(len(X))]
        total += sum(weight for weight, c in zip(weights, y, strict=True) if c == y[i]) / sum(weights)
    return total / len(X)


def predict_weka_naive_bayes(X, y, category_counts, row):
    """Return the class probabilities of `row`. A category count of 0 marks a numeric column."""

    def compute_normal_cdf(z):
        return 0.5 * math.erfc(-z / math.sqrt(2))

    joint_probabilities = []
    for c in sorted(set(y)):
        p = (np.sum(y == c) + 1) / (len(y) + len(set(y)))
        for column, value in enumerate(row):
            is_present = ~np.isnan(X[:, column])
            class_values = X[is_present & (y == c), column]
            if math.isnan(value):
                continue
            if category_counts[column]:
                p *= (np.sum(class_values == value) + 1) / (len(class_values) + category_counts[column])
                continue
            distinct_values = sorted(set(X[is_present, column]))
            h = (distinct_values[-1] - distinct_values[0]) / (len(distinct_values) - 1)
            class_values, x = h * np.rint(class_values / h), h * np.rint(value / h)
            sigma, deviation = max(class_values.std(), h / 6), x - class_values.mean()
            upper, lower = (deviation + h / 2) / sigma, (deviation - h / 2) / sigma
            p *= max(1e-75, compute_normal_cdf(upper) - compute_normal_cdf(lower))
        joint_probabilities.append(p)
    return np.array(joint_probabilities) / sum(joint_probabilities)


def predict_blended_naive_bayes(X, y, rows):
    """Return the class probabilities of `rows`. All columns must be numeric, without missing values."""

    def compute_posterior(row, blend):
        pooled_variance = sum(np.mean(y == c) * X[y == c].var(0) for c in set(y))
        joint_densities = []
        for c in sorted(set(y)):
            class_rows = X[y == c]
            class_variance = (len(class_rows) * class_rows.var(0) + pooled_variance) / (len(class_rows) + 1)
            variance = (1 - blend) * class_variance + blend * pooled_variance
            density = np.exp(-((row - class_rows.mean(0)) ** 2) / (2 * variance)) / np.sqrt(2 * math.pi * variance)
            joint_densities.append((len(class_rows) + 1) * density.prod())
        return np.array(joint_densities) / sum(joint_densities)

    def count_correct(blend):
        return sum(compute_posterior(x, blend).argmax() == c for x, c in zip(X, y, strict=True))

    best_blend = max([0, 0.1, 0.25, 0.5, 1], key=count_correct)
    return np.array([compute_posterior(row, best_blend) for row in rows])


def build_kdtree_leaves(X, row_indices, leaf_size):
    if len(row_indices) <= leaf_size or (X[row_indices] == X[row_indices[0]]).all():
        return [row_indices]
    values = X[row_indices, np.argmax(X[row_indices].var(0).round(12))]
    is_left = values <= np.median(values)
    is_left = values < np.median(values) if is_left.all() else is_left
    left_leaves = build_kdtree_leaves(X, row_indices[is_left], leaf_size)
    return left_leaves + build_kdtree_leaves(X, row_indices[~is_left], leaf_size)


def compute_energy_distance(sample, rows):
    def compute_mean_distance(A, B):
        return np.mean([np.linalg.norm(a - b) for a in A for b in B])

    return (
        2 * compute_mean_distance(sample, rows)
        - compute_mean_distance(sample, sample)
        - compute_mean_distance(rows, rows)
    )
