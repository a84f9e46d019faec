# tests/ holds the own tests of the analysis image's larger packages, to lay over its site-packages.
title="the tests of the analysis image's packages"
sources=(matplotlib pillow)
needs=(package-scipy package-scikit-learn package-statsmodels)

build() {
    local name
    mkdir "$out/tests"
    for name in "${needs[@]}"; do cp -r "$(folder_of "$name")/tests" "$out"; done
    unpack matplotlib
    unpack pillow
    (cd matplotlib/lib && cp -r --parents matplotlib/tests "$out/tests")
    cp -r pillow/Tests "$out/tests"
}
