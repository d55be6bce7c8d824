"""What a stage that reads tables will tell its user, gathered as the work goes."""

from dataclasses import dataclass, field

from provfair.io.ids.match import Match
from provfair.io.tables.columns import TableReport


@dataclass
class ReadReport:
    """`summary` tells everything. `brief` has a line for each file, and for what was left out."""

    summary: list[str] = field(default_factory=list)
    brief: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reports: list[TableReport] = field(default_factory=list)

    def add(self, *reports: TableReport) -> None:
        for report in reports:
            self.reports.append(report)
            self.summary += report.summary
            self.brief.append(str(report.brief))
            self.notes += report.notes

    def say(self, line: str) -> None:
        """Add a line to both the summary and its brief form."""
        self.summary.append(line)
        self.brief.append(line)

    def check(self, match: Match, failed: bool) -> None:
        """Stop if two files' ids do not match, and else say how far they do."""
        if failed or match.is_misspelled:
            raise match.refusal()
        self.summary.append(match.summary())
        self.notes += match.notes()
