# Copy to .github/workflows/. Each morning, the job fails if a market or a day of the log is surely unfair.
name: Fairness in production
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  exposure:
    runs-on: ubuntu-latest
    env:
      LOG: log.csv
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

      # Here, fetch the last few weeks of impressions to $LOG, which may be a file or a folder of parts.

      - name: Monitor exposure
        run: |
          provfair evaluate "$LOG" --providers "$PROVIDERS" --by gender --slice market --slice surface --over day \
            --max-delta-e 0.03 --require 'exposure_ratio>=0.8' \
            --report report.html --format markdown >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: monitoring-report
          path: report.html
