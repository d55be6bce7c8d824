# Copy to .github/workflows/. The job fails when a group's exposure is more than a point from its target.
name: Fairness
on: [push, pull_request]
permissions:
  contents: read

jobs:
  exposure:
    runs-on: ubuntu-latest
    env:
      LISTS: lists.csv
      PROVIDERS: providers.csv
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # Set the repository variable PROVFAIR to a wheel's path, or to git+ and the URL of your copy.
      - name: Install provfair
        run: pip install "$PROVFAIR"
        env:
          PROVFAIR: ${{ vars.PROVFAIR }}

      # Here, run your recommender so that it writes $LISTS.

      - name: Gate on exposure
        run: |
          provfair evaluate "$LISTS" --providers "$PROVIDERS" --by gender --max-delta-e 0.01 \
            --report report.html --format markdown >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: fairness-report
          path: report.html
