from trapnet.core.learning.report import Report
from trapnet.core.learning.scores import score


def test_report_is_one_page_in_which_names_stay_text(tmp_path):
    name = r"<script>$\nonsense$"
    report = Report(name)
    report.heading(name)
    report.note(name)
    report.warning(name)
    report.scores(score([name, "b"], [name, name], ["", ""], [0.9, 0.6]))
    report.write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert page.count("&lt;script&gt;") == 6
    assert page.count('src="data:image/png') == page.count("src=") == 3
