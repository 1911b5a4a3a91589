# Searches every night, going on from where the last night ended. Copy it to .github/workflows/,
# and set the repository variable RACEFUZZ_GIT to the address of racefuzz's repository.
name: racefuzz
on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
concurrency: racefuzz
permissions:
  contents: read
  security-events: write

jobs:
  search:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - name: Install racefuzz
        env:
          RACEFUZZ_GIT: ${{ vars.RACEFUZZ_GIT }}
        run: |
          git clone --depth 1 "$RACEFUZZ_GIT" "$RUNNER_TEMP/racefuzz"
          "$RUNNER_TEMP/racefuzz/dev" build
          sudo cmake --install "$RUNNER_TEMP/racefuzz/build"
      - name: Build the test, with -g
        run: make my_test
      # A cache entry never changes, so each run saves a new one and restores the latest.
      - uses: actions/cache/restore@v4
        with:
          path: racefuzz.db
          key: racefuzz-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: racefuzz-
      - name: Try the known findings
        if: hashFiles('racefuzz.db') != ''
        run: racefuzz regress --time 10m --junit regress.xml
      - name: Search
        if: ${{ !cancelled() }}
        run: racefuzz run --time 5h --keep-going --junit run.xml --sarif run.sarif --html run.html ./my_test
      - uses: actions/cache/save@v4
        if: always() && hashFiles('racefuzz.db') != ''
        with:
          path: racefuzz.db
          key: racefuzz-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Leave out the ignored findings, which code scanning would show all the same
        if: always() && hashFiles('run.sarif') != ''
        run: jq '.runs[].results |= map(select(.suppressions | length == 0))' run.sarif > alerts.sarif
      - uses: github/codeql-action/upload-sarif@v4
        if: always() && hashFiles('run.sarif') != ''
        with:
          sarif_file: alerts.sarif
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: racefuzz
          path: |
            racefuzz.db
            regress.xml
            run.*
