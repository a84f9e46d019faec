"""SciPy, scikit-learn and statsmodels, where the guest differs from the machines that they are made for."""

import math

import pytest

import isolet


@pytest.mark.parametrize("kind", "fdFD")
def test_blas_agrees_with_plain_sums_at_every_edge_of_a_tile(evaluate, kind):
    source = """
    from scipy.linalg import blas, solve_triangular
    random, worst = np.random.default_rng(1), 0
    def matrix(*shape):
        return (random.random(shape) + (1j * random.random(shape) if kind in "FD" else 0)).astype(kind)
    for rows in (*range(1, 10), 131):
        for columns in (*range(1, 10), 250):
            a, b, c, square = matrix(rows, 245), matrix(245, columns), matrix(rows, columns), matrix(rows, rows)
            lower = np.tril(square) + rows * np.eye(rows, dtype=kind)
            gemm, trmm = blas.get_blas_funcs(["gemm", "trmm"], [a])
            for found, expected in [
                (gemm(2, a, b, 3, c), 2 * np.einsum("ik,kj", a, b) + 3 * c),
                (trmm(1, lower, c, lower=True), np.einsum("ik,kj", lower, c)),
                (np.einsum("ik,kj", lower, solve_triangular(lower, c, lower=True)), c),
            ]:
                worst = max(worst, abs(found - expected).max() / abs(expected).max())
    float(worst / np.finfo(kind).eps)
    """
    assert evaluate(source, inputs={"kind": kind}) < 30


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("stats.ttest_ind([1, 2, 3], [4, 5, 6]).statistic", -math.sqrt(13.5)),
        # Two means: the range is Student's t, times the root of two. It integrates a callback with data.
        ("stats.studentized_range.sf(2 * 2**0.5, 2, 10) / stats.t.sf(2, 10)", 2),
        ("integrate.quad(np.sin, 0, np.pi)[0]", 2),
        (
            "integrate.solve_ivp(lambda t, y: -y, (0, 1), [1], 'LSODA', rtol=1e-9, atol=1e-9).y[0, -1]",
            1 / math.e,
        ),
        ("optimize.curve_fit(lambda x, a: a * x, [1, 2, 3], [2, 4, 6.1])[0][0]", 28.3 / 14),
        ("optimize.milp([-1, -1], integrality=1, constraints=([[2, 3]], 0, 7.5)).fun", -3),
        ("linalg.schur([[0, 2], [3, 1]], sort='lhp')[0][0, 0]", -2),
        ("sparse.linalg.eigsh(sparse.diags_array(np.arange(30.0)), 1)[0][0]", 29),
        ("sparse.linalg.spsolve(sparse.csc_array([[2.0, 1], [1, 3]]), [3, 4])[0]", 1),
        ("spatial.ConvexHull([[0, 0], [2, 0], [0, 2], [2, 2], [1, 1]]).volume", 4),
        ("fft.fft(np.ones(12), workers=-1)[0].real", 12),
        ("optimize.brute(lambda x: (x - 1) ** 2, [(-1, 3)], Ns=5, finish=None, workers=-1)", 1),
        ("stats.qmc.discrepancy([[0.5]], workers=8)", 1 / 12),
        ("signal.peak_prominences([0, 1, 0, 2, 0], [1, 3])[0][1]", 2),
        ("special.eval_hermite(3, 2.0)", 40),
        # These would wrap at 2**31.
        ("(tree := spatial.cKDTree(np.random.rand(50000, 1))).count_neighbors(tree, 2)", 50000**2),
        ("neighbors.KDTree(x := np.random.rand(70000, 1)).two_point_correlation(x, 2, True)[0]", 70000**2),
        # These vectors are longer than BLAS's workspace.
        ("linalg.lstsq(np.eye(2, 2_200_000) + 1, [1, 1])[0].sum()", 1),
        ("linalg.blas.dtbsv(0, np.full((1, 2_300_000), 2.0), np.ones(4_600_000), incx=2)[-2]", 0.5),
        ("stats.qmc.Sobol(2, scramble=False).random(2)[1, 0]", 0.5),
    ],
)
def test_scipy(evaluate, expression, expected):
    imports = "from scipy import fft, integrate, linalg, optimize, signal, sparse, spatial, special, stats\n"
    imports += "from sklearn import neighbors\n"
    assert evaluate(f"{imports}float({expression})") == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "source",
    [
        "scipy.spatial.distance.pdist(np.ones((66000, 1)))",
        "plt.figure(figsize=(327.68, 327.68)).savefig('a.png')",
        # Its cache does not check for NULL.
        "sklearn.svm.SVC().fit(np.random.rand(8000, 2), np.arange(8000) % 2)",
    ],
)
def test_too_little_memory_is_neither_a_crash_nor_a_wrong_answer(analysis, run, source):
    limits = isolet.Limits(memory=analysis.info.initial_memory + (32 << 20))
    assert run(f"import scipy, sklearn\n{source}", limits=limits).error.kind == "memory"


def test_a_statistic_of_many_ties(run):
    result = run(
        "from scipy import stats\nfloat(stats.anderson_ksamp([np.arange(60000) % n for n in (2, 3)], variant='midrank').statistic)"
    )
    assert result.value == pytest.approx(15008.668)  # from native SciPy


@pytest.mark.parametrize(
    "fit",
    [
        "svm.LinearSVC(dual=True, random_state=seed).fit(rows, labels).coef_[0, 0]",
        "svm.SVC(probability=True, random_state=seed).fit(rows, labels)._probA[0]",
        "svm.SVC(probability=True, random_state=seed).fit(sparse.csr_array(rows), labels)._probA[0]",
    ],
)
def test_a_seed_reaches_the_generator_of_each_kind_of_svm(run, fit):
    source = f"""
    from scipy import sparse
    from sklearn import svm
    rows, labels = np.random.rand(60, 2), np.arange(60) % 2
    [float({fit}) for seed in (1, 1, 2)]
    """
    first, again, other = run(source).value
    assert first == again != other


def test_matrix_market_needs_no_threads(evaluate):
    source = """
    import scipy.io
    scipy.io.mmwrite("a.mtx", np.array([[1.0, 2], [3, 4]]))
    scipy.io.mmread("a.mtx").tolist()
    """
    assert evaluate(source) == [[1, 2], [3, 4]]


def test_a_search_with_all_processors_runs_serially(evaluate):
    source = """
    from sklearn import datasets, ensemble, model_selection
    forest = ensemble.RandomForestClassifier(10, n_jobs=-1, random_state=0)
    search = model_selection.RandomizedSearchCV(forest, {"max_depth": range(2, 500)}, n_iter=2, n_jobs=-1, random_state=0)
    float(search.fit(*datasets.load_iris(return_X_y=True)).best_score_)
    """
    assert evaluate(source) > 0.9


def test_an_int64_array_serves_as_indices_only_if_its_values_fit(run):
    source = """
    from sklearn.cluster._hierarchical_fast import _get_parents
    _get_parents([0], heads := [], np.array([parent, 1]), np.ones(2, np.uint8))
    heads
    """
    assert run(source, inputs={"parent": 1}).value == [1]
    assert "same_value" in run(source, inputs={"parent": 2**32 + 1}).error.message


def test_a_formula(evaluate):
    source = """
    import statsmodels.formula.api as smf
    table = pd.DataFrame({"x": [0, 1, 2, 3], "shop": list("abab"), "y": [1, 8, 5, 12]})
    smf.ols("y ~ x + shop", table).fit().params.round(9).to_dict()
    """
    assert evaluate(source) == {"Intercept": 1, "shop[T.b]": 5, "x": 2}


def test_the_main_packages_are_imported_already(evaluate):
    source = """
    import sys
    before = set(sys.modules)
    import statsmodels.api, statsmodels.formula.api
    from scipy import integrate, interpolate, linalg, optimize, signal, sparse, spatial, stats
    from sklearn import cluster, ensemble, linear_model, metrics, model_selection, preprocessing, svm, tree
    sorted(set(sys.modules) - before)
    """
    assert evaluate(source) == []
