# Save as .github/workflows/model-review.yml, and list topiclens in requirements.txt.
name: Model review
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  review:
    runs-on: ubuntu-latest
    env:
      DATA: data/test.csv
      OLD: models/released
      NEW: models/candidate
      PULL_REQUEST: ${{ github.event.pull_request.number }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - run: pip install --requirement requirements.txt
      - name: Compare the models
        run: >
          topiclens compare "$DATA" --model "old=$OLD" --model "new=$NEW"
          --truth-column label --fail-above 0.02 --attribution none
          --report terminal --report markdown --report html --report csv
      # The steps below run when the gate fails too.
      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('topiclens-report/report.md') != '' }}
        run: cat topiclens-report/report.md >> "$GITHUB_STEP_SUMMARY"
      # A pull request from a fork gets no token that can comment.
      - name: Comment on the pull request
        if: ${{ !cancelled() && hashFiles('topiclens-report/report.md') != '' && !github.event.pull_request.head.repo.fork }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh pr comment "$PULL_REQUEST" --edit-last --create-if-none --body-file topiclens-report/report.md
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: topiclens-report
          path: topiclens-report
