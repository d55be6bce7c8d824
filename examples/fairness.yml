# Copy to .github/workflows/. The job fails when a group's exposure is over a point from its target, or under 80% of it.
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
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      # Variables are under Settings > Secrets and variables > Actions.
      - name: Install provfair
        run: |
          if [ -z "$PROVFAIR" ]; then
            echo "::error::Set the repository variable PROVFAIR to a wheel's path, or to git+ and the URL of your copy."
            exit 2
          fi
          pip install "$PROVFAIR"
        env:
          PROVFAIR: ${{ vars.PROVFAIR }}

      # Here, run your recommender so that it writes $LISTS.

      - name: Gate on exposure
        run: |
          provfair evaluate "$LISTS" --providers "$PROVIDERS" --by gender --max-delta-e 0.01 \
            --require 'exposure_ratio>=0.8' --report report.html --format markdown >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: fairness-report
          path: report.html
