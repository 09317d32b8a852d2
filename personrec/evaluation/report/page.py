"""One HTML file that needs nothing else, runs no script and fetches nothing."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from personrec.evaluation.figures import Results
from personrec.evaluation.report.pictures import crop, plots
from personrec.evaluation.report.tables import breakdown_tables, evaluation_tables, person_table


def to_html(results: Results, root: Path) -> str:
    """`root` is the folder that the results' files are below."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    return template.render(
        results=results,
        tables=list(evaluation_tables(results)),
        plots=list(plots(results)),
        breakdowns=list(breakdown_tables(results)),
        people=person_table(results),
        mistakes=results.get("open_world", {}).get("mistakes", []),
        crop=cache(lambda file, xyxy: crop(root / file, xyxy)),
    )
