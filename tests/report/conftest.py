import pytest

from tests.report.pages import Page


@pytest.fixture
def render_report(tmp_path):
    """A function that writes a model's report and returns it parsed."""

    def render(model, **options):
        path = tmp_path / "bins.html"
        model.report(path, **options)
        return Page(path.read_text("utf-8"))

    return render
