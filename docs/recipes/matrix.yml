# Searches on four runners at once, and merges their corpora for the next time. Copy it to
# .github/workflows/, and set the repository variable RACEFUZZ_GIT as for nightly.yml.
name: racefuzz shards
on:
  workflow_dispatch:
concurrency: racefuzz
permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    steps:
      - env:
          RACEFUZZ_GIT: ${{ vars.RACEFUZZ_GIT }}
        run: git clone --depth 1 "$RACEFUZZ_GIT" racefuzz && racefuzz/dev package
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: racefuzz/build/racefuzz_*.deb

  search:
    needs: package
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: package
      - run: sudo apt-get update && sudo apt-get install -y ./racefuzz_*.deb && make my_test
      - uses: actions/cache/restore@v4
        with:
          path: racefuzz.db
          key: racefuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: racefuzz-
      - run: racefuzz run --time 1h --keep-going --shard ${{ matrix.shard }}/${{ strategy.job-total }} ./my_test
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: racefuzz.db

  merge:
    needs: search
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
      - run: sudo apt-get update && sudo apt-get install -y ./package/racefuzz_*.deb
      - run: racefuzz merge racefuzz.db shard-*/racefuzz.db && racefuzz list
      - uses: actions/cache/save@v4
        with:
          path: racefuzz.db
          key: racefuzz-${{ github.run_id }}-${{ github.run_attempt }}
