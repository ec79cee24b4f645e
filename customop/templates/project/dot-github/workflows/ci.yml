name: CI
on: [push, pull_request]

env:
  # As "customop @ URL". A package of that name on PyPI is someone else's.
  CUSTOMOP: '$requirement'

jobs:
  build:
    # A wheel runs on systems as new as the one that built it, so this one is old.
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Builds are checked by content, so an old cache is never wrong.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/customop
          key: ops-${{ hashFiles('csrc/**') }}
          restore-keys: ops-
      - run: pip install "$CUSTOMOP" auditwheel build patchelf pytest
      - run: python -m pytest
      - run: python -m build --no-isolation
      - run: auditwheel repair dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: wheelhouse

  test-wheel:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: wheelhouse
      - run: pip install "$CUSTOMOP" pytest wheelhouse/*.whl
      - run: pytest --installed
