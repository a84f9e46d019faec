# site/ holds the analysis image's pure-Python packages, compiled.
source "$root/deps/analysis/site.sh"
title="the pure-Python packages of the analysis image"
wheels=(cycler fonttools packaging pyparsing seaborn
    cloudpickle formulaic interface_meta joblib narwhals patsy wrapt
    beautifulsoup4 defusedxml et_xmlfile html5lib jinja2 mpmath networkx openpyxl pypdf python_docx pytz six soupsieve
    sympy tabulate typing_extensions webencodings xlrd xlsxwriter)
wheels+=(annotated_types pydantic typing_inspection)
sources=("${wheels[@]}" markupsafe pyyaml)
needs=(native-python)
files=(deps/analysis/site.sh)

# Usage: without_extension NAME PATH   For a package whose C is optional, but which has no wheel without it.
without_extension() {
    local about
    unpack "$1"
    about=$out/site/$1-$(grep -m1 -oP '^Version: \K\S*' "$1/PKG-INFO").dist-info
    install -D -m644 -t "$about/licenses" "$1"/LICENSE*
    cp "$1/PKG-INFO" "$about/METADATA"
    cp -r "$1/$2" "$out/site"
}

build() {
    local name
    for name in "${wheels[@]}"; do unpack_wheel "$name" "$out/site"; done
    without_extension markupsafe src/markupsafe
    without_extension pyyaml lib/yaml
    cd "$out/site"
    rm -r ./*.data
    find joblib networkx sympy mpmath \( -name tests -o -name test \) -prune -exec rm -r {} +
    # The guest cannot map files, and has no ctypes.
    sed -i 's/use_mmap=True/use_mmap=False/' xlrd/__init__.py
    sed -i "s/^from ctypes import c_long, sizeof/from struct import calcsize as sizeof; c_long = 'l'/" sympy/external/gmpy.py
    compile_site
}
